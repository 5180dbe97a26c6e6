package config

import (
	"strings"
	"time"

	"github.com/soapgate/soapgate/notification"
)

// BrokerRoute is the name under which the broker's messages are recorded.
const BrokerRoute = "notification"

// Notification is the broker.
type Notification struct {
	// Route is the broker's place in the pipeline.
	Route              *Route
	MaxQueue           int
	MaxSubscriptions   int // per partner, with pull points and registrations
	Batch              int
	Retry              Retry // of pushes
	TTL                time.Duration
	DefaultTermination time.Duration // zero: never
	RequireMessageID   bool          // of pulls
	Rights             []*Right
	Restricted         bool // what Rights do not allow is denied
}

func newNotification() *Notification {
	r := newRoute()
	r.Name, r.Path, r.Assurance, r.Ordered = BrokerRoute, "/notification", ExactlyOnce, true
	r.Target.Concurrency = 256 // a pull in a sequence waits in a slot
	return &Notification{Route: r, MaxQueue: 100_000, MaxSubscriptions: 100_000, Batch: 100, Retry: newRetry(), TTL: 7 * day}
}

// BrokerAlone returns the configuration that stands in for a missing file.
func BrokerAlone() *Config {
	c, _ := Parse([]byte(`{notification: {}, callbacks: {allow: ["http://127.0.0.1:*/", "http://localhost:*/", "http://[::1]:*/"]}}`), "")
	return c
}

func (n *Notification) keys() []key {
	r := n.Route
	return []key{
		scalar("path", &r.Path, routePath),
		scalar("max_queue", &n.MaxQueue, integer(1, 1_000_000)),
		scalar("max_subscriptions", &n.MaxSubscriptions, integer(1, maxCount)),
		scalar("batch", &n.Batch, integer(1, 10_000)),
		n.Retry.key(),
		scalar("ttl", &n.TTL, duration),
		scalar("default_termination", &n.DefaultTermination, func(v value, s string) (time.Duration, bool) {
			if strings.EqualFold(s, "never") {
				return 0, true
			}
			return duration(v, s)
		}),
		section("pull", []key{scalar("require_message_id", &n.RequireMessageID, boolean)}),
		scalar("sender_fault_status", &r.SenderFaultStatus, faultStatus),
		{"reliable_messaging", r.ReliableMessaging.decode, r.ReliableMessaging.keys()},
		optional("security", &r.Security, newSecurity, (*Security).keys),
		sections("rights", &n.Rights, func() *Right { return &Right{} }, (*Right).keys),
	}
}

func (c *Config) decodeNotification(v value) {
	c.Notification = newNotification()
	r := c.Notification.Route
	if v.mapping(c.Notification.keys()); r.Path != "/" {
		r.Path = strings.TrimSuffix(r.Path, "/")
	}
	r.Position = v.position()
}

func topic(v value, s string) (notification.Topic, bool) {
	t, err := notification.ParseTopic(s)
	switch {
	case err != nil:
		return t, v.reject("is not a topic: "+err.Error(), `write it in quotes, like "{urn:example:recalls}recall/new"`)
	case t.Reserved():
		return t, v.reject("is the broker's own", "choose another topic")
	}
	return t, true
}

// checkBeside compares a route with the broker.
func (c *Config) checkBeside(r declared) {
	v, n := r.value, c.Notification
	for _, t := range []value{v.at("target", "topic"), v.at("broadcast_topic")} {
		if t.valid() && n == nil {
			t.fail("needs the broker", "add `notification: {}` at the top level")
		} else if t.valid() && r.Security != nil && n.Route.Security == nil {
			t.fail("would show a secured route's messages to anyone, since the broker is open", "add notification.security")
		}
	}
	if v.at("target", "topic").valid() {
		for _, k := range []value{v.at("retry"), v.at("on_failure"), v.at("on_timeout"), v.at("reply_wait"), v.at("forward_headers")} {
			if k.valid() {
				k.fail("has no effect on a route to a topic", "remove it; notification.retry governs pushes")
			}
		}
		if r.Exchange == RequestReply {
			v.at("exchange").reject("does not go with a topic, which never replies", "remove the key")
		}
	}
	switch {
	case n == nil:
	case r.Name == BrokerRoute:
		v.at("name").reject("is the broker's", "give the route another name")
	case r.Path == n.Route.Path:
		v.at("path").reject("is the broker's", "give the route another path, or set notification.path")
	}
}

func (c *Config) checkBroker(root value) {
	n, v := c.Notification, root.at("notification")
	if n == nil {
		return
	}
	c.checkSecurity(root, declared{n.Route, v})
	if n.Restricted = v.at("rights").present(); n.Restricted && n.Route.Security == nil {
		v.at("rights").fail("has no effect while callers are not authenticated", "add notification.security")
	}
	for _, right := range v.at("rights").items() {
		if c.checkNames(right.at("partners")); right.node.kind == mappingNode {
			right.require("partners", "say whose right it is")
		}
	}
}
