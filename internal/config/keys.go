package config

import (
	"math"
	"time"

	"github.com/soapgate/soapgate/internal/xpath"
)

const (
	maxCount       = math.MaxInt32
	maxConcurrency = 10_000
	// A message is one value in the database, and neither holds much over 10⁹ bytes.
	maxMessageSize = 900 << 20
	maxHeld        = 1 << 50
)

func (c *Config) keys() []key {
	return []key{
		scalar("listen", &c.Listen, listenAddress),
		scalar("public_url", &c.PublicURL, publicURL),
		list("trusted_proxies", &c.TrustedProxies, network),
		{"tls", c.decodeTLS, new(TLS).keys()},
		scalar("data_dir", &c.DataDir, directory),
		scalar("database", &c.Database, databaseURL),
		section("admin", []key{
			scalar("listen", &c.Admin.Listen, listenAddress),
			scalar("token", &c.Admin.Token, bearerToken),
		}),
		section("callbacks", []key{
			list("allow", &c.Callbacks.Allow, callbackPattern),
			c.Callbacks.Retry.key(),
			clientTLS(&c.Callbacks.TLS),
			scalar("concurrency", &c.Callbacks.Concurrency, integer(1, maxConcurrency)),
		}),
		section("limits", []key{
			scalar("max_message_size", &c.Limits.MaxMessageSize, size(1<<10, maxMessageSize)),
			scalar("max_depth", &c.Limits.MaxDepth, integer(4, 10_000)),
			scalar("read_timeout", &c.Limits.ReadTimeout, duration),
		}),
		section("retention", []key{
			scalar("duplicates", &c.Retention.Duplicates, durationOrZero),
			scalar("history", &c.Retention.History, durationOrZero),
		}),
		section("log", []key{
			scalar("level", &c.Log.Level, enum(LogDebug, LogInfo, LogWarn, LogError)),
			scalar("format", &c.Log.Format, enum(LogJSON, LogConsole)),
		}),
		scalar("drain_delay", &c.DrainDelay, durationOrZero),
		then(section("tracing", []key{
			scalar("endpoint", &c.Tracing.Endpoint, tracingEndpoint),
			scalar("sample_percent", &c.Tracing.SamplePercent, integer(0, 100)),
		}), func(v value) {
			v.require("endpoint", "give an OTLP collector's address, such as `endpoint: http://127.0.0.1:4318`")
		}),
		{"routes", c.decodeRoutes, new(Route).keys()},
		scalar("client_certificate_header", &c.ClientCertificateHeader, headerName),
		identity("identity", &c.Identity),
		sections("partners", &c.Partners, func() *Partner { return &Partner{} }, (*Partner).keys),
		{"notification", c.decodeNotification, newNotification().keys()},
		sections("jms", &c.Buses, func() *Bus { return &Bus{} }, (*Bus).keys),
	}
}

// decodeRoutes makes one route of each item, right or wrong, so that the two
// lists can be walked together.
func (c *Config) decodeRoutes(v value) {
	for _, item := range v.items() {
		r := newRoute()
		r.Position = item.position()
		c.Routes = append(c.Routes, r)
		if item.mapping(r.keys()) {
			item.require("name", "give the route one, such as `name: orders`")
			item.require("path", "say where callers reach the route, such as `path: /orders`")
			item.require("target", "say where the route delivers, such as `target: http://127.0.0.1:9000/orders`")
		}
	}
}

func (r *Route) keys() []key {
	return []key{
		scalar("name", &r.Name, routeName),
		scalar("path", &r.Path, routePath),
		{"match", r.Match.decode, r.Match.keys()},
		scalar("wsdl", &r.WSDL, wsdlLocation),
		scalar("exchange", &r.Exchange, enum(RequestReply, OneWay)),
		scalar("sender_fault_status", &r.SenderFaultStatus, faultStatus),
		scalar("assurance", &r.Assurance, enum(BestEffort, AtMostOnce, AtLeastOnce, ExactlyOnce)),
		{"message_id", r.MessageID.decode, r.MessageID.keys()},
		scalar("reply_wait", &r.ReplyWait, duration),
		scalar("on_timeout", &r.OnTimeout, enum(Withdraw, Keep)),
		list("forward_headers", &r.ForwardHeaders, forwardedHeader),
		scalar("ordered", &r.Ordered, boolean),
		scalar("ttl", &r.TTL, duration),
		scalar("max_backlog", &r.MaxBacklog, integer(1, maxCount)),
		r.Retry.key(),
		scalar("on_failure", &r.OnFailure, enum(Hold, DeadLetter)),
		{"reliable_messaging", r.ReliableMessaging.decode, r.ReliableMessaging.keys()},
		{"target", r.Target.decode, r.Target.keys()},
		optional("security", &r.Security, newSecurity, (*Security).keys),
		list("adopts", &r.Adopts, routeName),
		scalar("broadcast_topic", &r.BroadcastTopic, topic),
	}
}

func (m *Match) keys() []key {
	return []key{
		scalar("action", &m.Action, uriPattern),
		scalar("to", &m.To, uriPattern),
		scalar("xpath", &m.XPathText, anyText),
		namespaces(&m.Namespaces),
		scalar("type", &m.Type, anyText),
		{name: "properties", decode: func(v value) {
			if v.node.kind != mappingNode {
				v.fail("takes names with their values", "write it like {region: EU}")
			}
			m.Properties = map[string]string{}
			for _, e := range v.node.entries {
				m.Properties[e.key], _ = v.at(e.key).text()
			}
		}},
	}
}

func (m *Match) decode(v value) {
	v.mapping(m.keys())
	m.XPath = compileXPath(v, m.XPathText, m.Namespaces)
}

func (m *MessageID) keys() []key {
	return []key{
		scalar("xpath", &m.XPathText, anyText),
		namespaces(&m.Namespaces),
		scalar("http_header", &m.HTTPHeader, headerName),
	}
}

func (m *MessageID) decode(v value) {
	if !v.mapping(m.keys()) {
		return
	}
	switch {
	case v.at("xpath").present() && v.at("http_header").present():
		v.fail("has both xpath and http_header", "keep one")
	case len(v.node.entries) == 0:
		v.fail("is empty", "give it xpath or http_header, or remove it to use wsa:MessageID")
	}
	m.XPath = compileXPath(v, m.XPathText, m.Namespaces)
}

func namespaces(into *map[string]string) key {
	return key{name: "namespaces", decode: func(v value) {
		if v.node.kind == scalarNode || v.node.kind == listNode {
			v.fail("takes prefixes with their namespaces", `write it like {o: "urn:example:orders"}`)
			return
		}
		*into = map[string]string{}
		for _, e := range v.node.entries {
			if !isName(e.key) {
				v.fail("has a key that is not a prefix", `write it like {o: "urn:example:orders"}, with a space after the colon`)
				continue
			}
			uri, ok := v.at(e.key).text()
			(*into)[e.key] = uri
			v.node.failed = v.node.failed || !ok
		}
	}}
}

// compileXPath compiles the xpath key of the section v.
func compileXPath(v value, text string, prefixes map[string]string) *xpath.Expr {
	source, declared := v.at("xpath"), v.at("namespaces")
	if !source.present() && declared.valid() {
		declared.fail("has no effect without xpath", "add an xpath, or remove it")
	}
	if text == "" || declared.failed() {
		return nil
	}
	expr, err := xpath.Compile(text, prefixes)
	if err != nil {
		source.fail("does not compile: "+err.Error(), "write XPath 1.0, and declare each prefix in "+declared.path)
	}
	return expr
}

func (r *Retry) key() key {
	keys := []key{
		scalar("max", &r.Max, integer(0, maxCount)),
		scalar("interval", &r.Interval, duration),
		scalar("max_interval", &r.MaxInterval, duration),
		scalar("timeout", &r.Timeout, duration),
		list("faults", &r.Faults, faultCode),
	}
	return key{"retry", func(v value) {
		v.mapping(keys)
		// A default gives way to a value that was written.
		switch first, longest := v.at("interval"), v.at("max_interval"); {
		case r.Interval <= r.MaxInterval:
		case first.valid() && longest.valid():
			first.reject("is longer than max_interval", "shorten it, or lengthen max_interval")
		case first.valid():
			r.MaxInterval = r.Interval
		default:
			r.Interval = r.MaxInterval
		}
	}, keys}
}

func (m *ReliableMessaging) keys() []key {
	return []key{
		scalar("required", &m.Required, boolean),
		scalar("version", &m.Version, version(RM11, RM10)),
		scalar("window", &m.Window, integer(0, 1_000_000)),
		scalar("max_idle", &m.MaxIdle, duration),
		scalar("max_sequences", &m.MaxSequences, integer(1, maxCount)),
		scalar("max_held_per_sequence", &m.MaxHeldPerSequence, size(1, maxHeld)),
		scalar("max_held_per_partner", &m.MaxHeldPerPartner, size(1, maxHeld)),
	}
}

func (m *ReliableMessaging) decode(v value) {
	if v.node.kind == scalarNode {
		v.fail("takes keys, not a single value",
			"write `reliable_messaging: {}` to offer WS-RM to callers; to use it towards the target, move the key under target")
		return
	}
	m.Configured = v.mapping(m.keys())
	switch sequence, partner := v.at("max_held_per_sequence"), v.at("max_held_per_partner"); {
	case m.MaxHeldPerSequence <= m.MaxHeldPerPartner:
	case sequence.valid() && partner.valid():
		sequence.reject("is more than max_held_per_partner", "lower it, or raise max_held_per_partner")
	case sequence.valid():
		m.MaxHeldPerPartner = m.MaxHeldPerSequence
	default:
		m.MaxHeldPerSequence = m.MaxHeldPerPartner
	}
}

func (t *Target) keys() []key {
	return append([]key{
		scalar("url", &t.URL, targetURL),
		scalar("to", &t.To, absoluteURI),
		scalar("concurrency", &t.Concurrency, integer(1, maxConcurrency)),
		scalar("soap", &t.SOAP, version(SOAP12, SOAP11)),
		scalar("addressing", &t.Addressing, version(Addressing10, Addressing200408, AddressingNone)),
		scalar("reliable_messaging", &t.ReliableMessaging, version(RM11, RM10)),
		scalar("topic", &t.Topic, topic),
		optional("jms", &t.JMS, func() *JMSTarget { return &JMSTarget{Replies: "first", ReplyTimeout: 5 * time.Minute} }, (*JMSTarget).keys),
	}, t.securityKeys()...)
}

func (t *Target) decode(v value) {
	if v.node.kind == scalarNode {
		scalar("url", &t.URL, targetURL).decode(v)
		return
	}
	if v.mapping(t.keys()) && !v.at("topic").present() && !v.at("jms").present() {
		v.require("url", "give the back end's address, such as `url: http://127.0.0.1:9000/orders`")
	}
	if v.at("topic").present() {
		v.alone("topic")
	} else if v.at("jms").present() {
		v.alone("jms", "concurrency")
	}
	if t.ReliableMessaging != "" && t.Addressing == "" {
		t.Addressing = Addressing10
	}
}
