package config

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// declared is a route with its place in the file.
type declared struct {
	*Route
	value value
}

func (r declared) String() string { return fmt.Sprintf("route %q on line %d", r.Name, r.Position.Line) }

// check compares keys with each other, and fills in defaults that depend on others.
func (c *Config) check(root value) {
	c.checkListeners(root)
	c.checkBroker(root)
	if header := root.at("client_certificate_header"); header.valid() && !root.at("trusted_proxies").present() {
		header.fail("has no effect: it is believed only from trusted_proxies", "list the proxies' addresses there")
	}
	named := map[string]declared{}
	paths := map[string][]declared{}
	for i, item := range root.at("routes").items() {
		r := declared{c.Routes[i], item}
		if first, taken := named[r.Name]; taken {
			item.at("name").reject(fmt.Sprintf("is taken by the route on line %d", first.Position.Line), "give each route its own name")
		} else if r.Name != "" {
			named[r.Name] = r
		}
		if r.Path != "" {
			paths[r.Path] = append(paths[r.Path], r)
		}
		c.checkJMSTarget(r)
		r.checkDelivery()
		r.checkTarget()
		c.checkBeside(r)
		for _, name := range r.Adopts {
			if slices.ContainsFunc(c.AllRoutes(), func(other *Route) bool {
				return other.Name == name || other != r.Route && slices.Contains(other.Adopts, name)
			}) {
				item.at("adopts").fail("names "+name+", whose messages another route delivers", "name only routes that are gone, and each once")
			}
		}
		c.checkSecurity(root, r)
	}
	c.checkPartners(root)
	c.checkBuses(root)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		checkReachable(paths[path])
		shareWSDL(paths[path])
		shareSecurity(paths[path])
		shareReliableMessaging(paths[path])
	}
}

func (c *Config) checkListeners(root value) {
	public, admin := root.at("listen"), root.at("admin", "listen")
	if public.failed() || admin.failed() || !sameSocket(c.Listen, c.Admin.Listen) {
		return
	}
	if admin.present() {
		admin.reject("uses the same port as listen", "give the two listeners different ports")
	} else {
		public.reject("uses the same port as admin.listen, "+c.Admin.Listen+" by default", "give the two listeners different ports")
	}
}

func sameSocket(a, b string) bool {
	hostA, portA := socket(a)
	hostB, portB := socket(b)
	return portA == portB && portA != "0" && (hostA == hostB || hostA == "" || hostB == "")
}

// socket splits a valid listen address. The host is empty for every interface.
func socket(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(strings.ToLower(address))
	switch ip, err := netip.ParseAddr(host); {
	case host == "localhost":
		host = "127.0.0.1"
	case ip.IsUnspecified():
		host = ""
	case err == nil:
		host = ip.Unmap().String()
	}
	return host, port
}

// checkDelivery refuses keys that the route's assurance would ignore.
func (r declared) checkDelivery() {
	v := r.value
	if r.Ordered && !v.at("on_failure").present() {
		r.OnFailure = Hold
	}
	if v.at("assurance").failed() {
		return
	}
	if id := v.at("message_id"); id.valid() && !r.Assurance.EliminatesDuplicates() {
		id.fail("has no effect: with assurance "+string(r.Assurance)+", duplicates are passed on",
			"set assurance to exactly-once or at-most-once, or remove the key")
	}
	if r.Assurance.Durable() {
		if r.OnFailure == Hold && !r.Ordered && !v.at("ordered").failed() {
			v.at("on_failure").reject("has no effect: only an ordered lane can be held", "add `ordered: true`, or remove the key")
		}
		return
	}
	durableOnly := []value{
		v.at("on_timeout"), v.at("forward_headers"), v.at("ttl"), v.at("max_backlog"), v.at("on_failure"),
		v.at("retry", "max"), v.at("retry", "interval"), v.at("retry", "max_interval"), v.at("retry", "faults"),
		v.at("target", "reliable_messaging"),
	}
	if r.Ordered {
		durableOnly = append(durableOnly, v.at("ordered"))
	}
	for _, k := range durableOnly {
		if k.valid() {
			k.fail("has no effect on a best-effort route, which stores nothing and tries once",
				"set assurance to at-least-once, at-most-once or exactly-once, or remove the key")
		}
	}
}

func (r declared) checkTarget() {
	t, addressing := r.Target, r.value.at("target", "addressing")
	switch {
	case t.ReliableMessaging != "" && t.Addressing == AddressingNone:
		addressing.reject("rules out WS-RM, which needs addressing", "remove it or target.reliable_messaging")
	case t.ReliableMessaging == RM11 && t.Addressing == Addressing200408:
		addressing.reject("does not go with WS-RM 1.1", `write addressing: "1.0", or reliable_messaging: "1.0"`)
	}
	if t.To != "" && t.Addressing == AddressingNone {
		r.value.at("target", "to").fail("has no effect with `addressing: none`", "remove one of the two")
	}
}

// checkReachable refuses a route whose every message an earlier route takes.
func checkReachable(routes []declared) {
	for i, r := range routes {
		for _, earlier := range routes[:i] {
			if earlier.matchFailed() || r.matchFailed() || !earlier.Match.includes(r.Match) {
				continue
			}
			r.value.report(r.Position.Line,
				fmt.Sprintf("route %q is never taken: %s takes all its messages on %s", r.Name, earlier, r.Path),
				"give that route a narrower match, or move this one above it")
			break
		}
	}
}

// matchFailed reports whether a condition was written but not understood.
func (r declared) matchFailed() bool {
	match := r.value.at("match")
	if !match.present() {
		return slices.ContainsFunc(r.value.node.entries, func(e entry) bool { return closest(e.key, []string{"match"}) != "" })
	}
	return match.failed() || slices.ContainsFunc(match.node.entries, func(e entry) bool {
		return e.value.failed || !slices.Contains(names(new(Match).keys()), e.key)
	})
}

// includes reports whether m surely holds wherever other does.
func (m Match) includes(other Match) bool {
	covers := func(wide, narrow string) bool {
		prefix, wildcard := strings.CutSuffix(wide, "*")
		return wide == "" || wide == narrow || wildcard && narrow != "" && strings.HasPrefix(narrow, prefix)
	}
	for name, value := range m.Properties {
		if !covers(value, other.Properties[name]) {
			return false
		}
	}
	return covers(m.Type, other.Type) && covers(m.Action, other.Action) && covers(m.To, other.To) &&
		(m.XPathText == "" || m.XPathText == other.XPathText && maps.Equal(m.Namespaces, other.Namespaces))
}

// share finds the first route on a path that sets a key, and reports the others
// that set it differently.
func share(routes []declared, name string, same func(a, b *Route) bool) (first declared, found bool) {
	for _, r := range routes {
		switch v := r.value.at(name); {
		case !v.valid():
		case !found:
			first, found = r, true
		case !same(first.Route, r.Route):
			v.fail(fmt.Sprintf("differs from that of %s, which has the same path", first),
				"make them equal, or give it on one route only: the others on the path inherit it")
		}
	}
	return first, found
}

func shareWSDL(routes []declared) {
	first, found := share(routes, "wsdl", func(a, b *Route) bool { return a.WSDL.Location == b.WSDL.Location })
	for _, r := range routes {
		if found && r.WSDL.Location == "" {
			r.WSDL = first.WSDL
		}
	}
}

func shareReliableMessaging(routes []declared) {
	first, found := share(routes, "reliable_messaging", func(a, b *Route) bool { return a.ReliableMessaging == b.ReliableMessaging })
	if !found {
		return
	}
	if !slices.ContainsFunc(routes, func(r declared) bool { return r.Assurance.Durable() || r.value.at("assurance").failed() }) {
		first.value.at("reliable_messaging").fail("has no effect: no route on "+first.Path+" is durable, so WS-RM passes through",
			"set assurance to exactly-once, at-least-once or at-most-once, or remove the key")
	}
	for _, r := range routes {
		r.ReliableMessaging = first.ReliableMessaging
	}
}
