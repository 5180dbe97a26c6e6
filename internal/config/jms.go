package config

import (
	"crypto/x509"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/jms"
)

// BitRepository is the one profile beside the general mapping.
const BitRepository = "bitrepository"

// Bus is a JMS broker.
type Bus struct {
	Name, URL   string
	Profile     string
	Credentials *Credentials
	TLS         *ClientTLS
	// Signers may sign the profile's messages, beside a consumer's partner.
	Signers   []*x509.Certificate
	Consumers []*Consumer
}

// Consumer feeds a route from a destination.
type Consumer struct {
	Destination, Selector string
	Route, Partner        string
	Durable               bool
	Collections           []string
	AllowDestinations     Destinations
}

// JMSTarget is a route's queue or topic.
type JMSTarget struct {
	Broker, Destination string
	AllowDestinations   Destinations
	ReplyTo             string
	Replies             string // first or all
	ReplyTimeout        time.Duration
}

// Destinations are patterns in which a trailing * matches any rest.
type Destinations []string

// Allow reports whether a message may choose the destination.
func (d Destinations) Allow(destination string) bool {
	return jms.IsDestination(destination) && slices.ContainsFunc(d, func(pattern string) bool { return Matches(pattern, destination) })
}

// Matches applies a pattern in which a trailing * matches any rest. An empty one
// matches everything.
func Matches(pattern, value string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(value, prefix)
	}
	return pattern == "" || pattern == value
}

func destination(v value, s string) (string, bool) {
	return s, jms.IsDestination(s) || v.reject("is not a destination", "write queue://NAME or topic://NAME")
}

func destinations(into *Destinations) key {
	return list("allow_destinations", (*[]string)(into), func(v value, s string) (string, bool) {
		return s, jms.IsDestination(strings.TrimSuffix(s, "*")+"x") || v.reject("is not a pattern of destinations", "write it like queue://pillar.*")
	})
}

func (b *Bus) keys() []key {
	return []key{
		scalar("name", &b.Name, routeName),
		scalar("url", &b.URL, func(v value, s string) (string, bool) {
			u, err := url.Parse(s)
			return s, err == nil && (u.Scheme == "amqp" || u.Scheme == "amqps") && u.Host != "" && u.User == nil ||
				v.reject("is not a broker's address", "write amqp://HOST:PORT or amqps://HOST:PORT, and put a password under credentials")
		}),
		scalar("profile", &b.Profile, enum(BitRepository)),
		credentials(&b.Credentials, false),
		clientTLS(&b.TLS),
		certificates("signers", &b.Signers),
		sections("consume", &b.Consumers, func() *Consumer { return &Consumer{Durable: true} }, (*Consumer).keys),
	}
}

func (c *Consumer) keys() []key {
	return []key{
		scalar("destination", &c.Destination, destination),
		scalar("selector", &c.Selector, anyText),
		scalar("route", &c.Route, routeName),
		scalar("partner", &c.Partner, partnerName),
		scalar("durable", &c.Durable, boolean),
		list("collections", &c.Collections, anyText),
		destinations(&c.AllowDestinations),
	}
}

func (t *JMSTarget) keys() []key {
	return []key{
		scalar("broker", &t.Broker, routeName),
		scalar("destination", &t.Destination, destination),
		destinations(&t.AllowDestinations),
		scalar("reply_to", &t.ReplyTo, destination),
		scalar("replies", &t.Replies, enum("first", "all")),
		scalar("reply_timeout", &t.ReplyTimeout, duration),
	}
}

// checkJMSTarget comes before the route's other checks, since it sets its default assurance.
func (c *Config) checkJMSTarget(r declared) {
	t, v := r.Target.JMS, r.value.at("target", "jms")
	if t == nil || v.failed() {
		return
	}
	v.require("broker", "name one of those under `jms`")
	v.require("destination", "say where messages go, such as `destination: queue://archive`")
	if v.at("broker").valid() && !slices.ContainsFunc(c.Buses, func(b *Bus) bool { return b.Name == t.Broker }) {
		v.at("broker").reject("is no broker's name", "add it under `jms` at the top level")
	}
	if assurance := r.value.at("assurance"); !assurance.present() {
		r.Assurance = AtLeastOnce
	} else if assurance.valid() && !r.Assurance.Durable() {
		assurance.reject("does not go with a JMS target, whose messages wait for the broker", "choose a durable level, or remove the key")
	}
	for _, k := range []value{v.at("replies"), v.at("reply_timeout")} {
		if k.valid() && !v.at("reply_to").present() {
			k.fail("has no effect without reply_to", "add reply_to, or remove the key")
		}
	}
	if r.Exchange == RequestReply && !v.at("reply_to").present() {
		v.at("reply_to").fail("is missing", "name the destination to which replies come")
	}
	for _, k := range []value{r.value.at("forward_headers"), r.value.at("retry", "faults")} {
		if k.valid() {
			k.fail("has no effect with a JMS target", "remove it")
		}
	}
}

func (c *Config) checkBuses(root value) {
	for i, v := range root.at("jms").items() {
		b := c.Buses[i]
		if v.node.kind != mappingNode {
			continue
		}
		v.require("name", "give the broker one, such as `name: bus`")
		v.require("url", "give its address, such as `url: amqp://127.0.0.1:5672`")
		if b.Name != "" && slices.ContainsFunc(c.Buses[:i], func(other *Bus) bool { return other.Name == b.Name }) {
			v.at("name").reject("is another broker's", "give each its own name")
		}
		if v.at("tls").valid() && strings.HasPrefix(b.URL, "amqp:") {
			v.at("tls").fail("has no effect with an amqp URL", "write amqps in the URL, or remove the key")
		}
		profiled := []value{v.at("signers")}
		for j, item := range v.at("consume").items() {
			if profiled = append(profiled, item.at("collections")); item.node.kind == mappingNode {
				c.checkConsumer(item, b.Consumers[j])
			}
		}
		for _, k := range profiled {
			if k.valid() && !v.at("profile").present() {
				k.fail("has no effect without a profile", "add `profile: bitrepository`, or remove the key")
			}
		}
	}
}

func (c *Config) checkConsumer(v value, consumer *Consumer) {
	v.require("destination", "say what to consume, such as `destination: queue://orders`")
	v.require("route", "name the route that it feeds")
	p := slices.IndexFunc(c.Partners, func(p *Partner) bool { return p.Name == consumer.Partner })
	if v.at("partner").valid() && p < 0 {
		v.at("partner").reject("is no partner's name", "add it under `partners`, or remove the key")
		return
	}
	if v.at("durable").valid() && !strings.HasPrefix(consumer.Destination, "topic:") {
		v.at("durable").fail("has no effect on a queue", "remove it")
	}
	switch r := slices.IndexFunc(c.Routes, func(r *Route) bool { return r.Name == consumer.Route }); {
	case !v.at("route").valid():
	case r < 0:
		v.at("route").reject("is no route's name", "name one of those under `routes`")
	case !c.Routes[r].Assurance.Durable() && c.Routes[r].Target.Topic.IsZero():
		v.at("route").reject("stores nothing, so it cannot acknowledge to the broker", "give that route a durable assurance")
	case c.Routes[r].Security != nil && (p < 0 || !c.Routes[r].Security.Admits(c.Partners[p])):
		v.at("partner").fail("must be one that route "+consumer.Route+" admits", "name the partner that the bus stands for")
	}
}
