// Package callback decides whether the gateway may call an address that came in
// a message, such as a ReplyTo or an AcksTo. The address is checked when the
// message arrives, and again on the IP address that is dialled.
package callback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// ErrRefused is in the chain of every refusal, and of no failure of the network.
var ErrRefused = errors.New("refused by callbacks.allow")

const (
	reasonUncovered = "no entry covers it"
	reasonForbidden = "the admin listener and the routes' targets are never called back"
	reasonInternal  = "a host matched by * may not be a loopback, link-local or unspecified address"

	// connectTimeout limits the attempt to connect to one IP address, so that the next gets its turn.
	connectTimeout = 10 * time.Second
)

// Guard enforces callbacks.allow. It is safe for concurrent use.
type Guard struct {
	patterns   []Pattern
	forbidden  []endpoint
	lookup     func(ctx context.Context, network, host string) ([]netip.Addr, error)
	interfaces func() ([]net.Addr, error)
	approvals  approvals
}

// NewGuard returns a guard that allows what patterns cover, except the hosts and
// ports in forbidden: the admin listener and the routes' targets, each a URL or
// a host:port. An entry that cannot be dialled, such as port 0, forbids nothing,
// so pass a listener's address once it is bound.
func NewGuard(patterns []Pattern, forbidden []string) *Guard {
	g := &Guard{patterns: slices.Clone(patterns), lookup: net.DefaultResolver.LookupNetIP, interfaces: net.InterfaceAddrs}
	for _, s := range forbidden {
		if e, err := parseForbidden(s); err == nil && !slices.Contains(g.forbidden, e) {
			g.forbidden = append(g.forbidden, e)
		}
	}
	return g
}

func parseForbidden(s string) (endpoint, error) {
	if !strings.Contains(s, "://") {
		s = "http://" + s
	}
	u, err := url.Parse(s)
	if err != nil {
		return endpoint{}, err
	}
	e := endpoint{host: u.Hostname(), port: defaultPort(u.Scheme)}
	if e.host == "" {
		e.host = "0.0.0.0"
	}
	// A host that no callback may spell is kept: another name may lead to it.
	if host, err := canonicalHost(e.host); err == nil {
		e.host = host
	}
	if u.Port() != "" {
		e.port, err = parsePort(u.Port())
	}
	return e, err
}

// Check reports why an address may not be called. It asks no resolver. The error
// names callbacks.allow, and is fit to show to the sender of the address.
func (g *Guard) Check(address string) error {
	a, err := parseAddress(address)
	if err != nil {
		return refusal(shown(address), err.Error())
	}
	covered, explicit := g.covers(func(p Pattern) bool {
		return p.scheme == a.scheme && p.coversEndpoint(a.endpoint) && p.coversPath(a.path)
	})
	ip := knownIP(a.host)
	switch {
	case !covered:
		return refusal(shown(address), reasonUncovered)
	case !explicit && internal(ip):
		return refusal(shown(address), reasonInternal)
	}
	for _, f := range g.forbidden {
		if f.port == a.port && (f.host == a.host || loopback(ip) && loopback(knownIP(f.host))) {
			return refusal(shown(address), reasonForbidden)
		}
	}
	return nil
}

// DialContext makes the connections that go through no proxy. It resolves the host
// once, checks every IP address, and dials those very addresses, so that DNS
// cannot answer differently in between. It sees neither scheme nor path: call
// Check on the URL too, and follow no redirect.
func (g *Guard) DialContext(ctx context.Context, network, hostPort string) (net.Conn, error) {
	e, err := parseEndpoint(hostPort)
	if err != nil {
		return nil, err
	}
	ips, err := g.permitted(ctx, hostPort, e)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: connectTimeout}
	var first error
	for _, ip := range ips {
		conn, err := dialer.DialContext(ctx, network, netip.AddrPortFrom(ip, uint16(e.port)).String())
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

func parseEndpoint(hostPort string) (endpoint, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return endpoint{}, refusal(hostPort, "it is not a host and port")
	}
	e, err := newEndpoint(host, port)
	if err != nil {
		return endpoint{}, refusal(hostPort, err.Error())
	}
	return e, nil
}

// permitted returns the IP addresses of e, at least one, if all may be dialled.
func (g *Guard) permitted(ctx context.Context, name string, e endpoint) ([]netip.Addr, error) {
	covered, explicit := g.covers(func(p Pattern) bool { return p.coversEndpoint(e) })
	if !covered {
		return nil, refusal(name, reasonUncovered)
	}
	ips, err := g.resolve(ctx, e.host)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &unresolvedError{err}}
	}
	if !explicit && slices.ContainsFunc(ips, internal) {
		return nil, refusal(name, reasonInternal)
	}
	for _, f := range g.forbidden {
		if f.port != e.port {
			continue
		}
		same, err := g.sameHost(ctx, f.host, e.host, ips)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("cannot tell %s from a route's target: %w", name, err)}
		}
		if same {
			return nil, refusal(name, reasonForbidden)
		}
	}
	return ips, nil
}

// sameHost reports whether host, with the addresses ips, is the forbidden one.
// All of this machine's addresses count as one, since a listener may be bound
// to all of them.
func (g *Guard) sameHost(ctx context.Context, forbidden, host string, ips []netip.Addr) (bool, error) {
	if forbidden == host {
		return true, nil
	}
	theirs, err := g.resolve(ctx, forbidden)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(ips, func(ip netip.Addr) bool { return slices.Contains(theirs, ip) }) {
		return true, nil
	}
	own, err := g.interfaces()
	if err != nil {
		return false, err
	}
	local := func(ip netip.Addr) bool {
		return loopback(ip) || slices.ContainsFunc(own, func(a net.Addr) bool {
			n, ok := a.(*net.IPNet)
			return ok && n.IP.Equal(ip.AsSlice())
		})
	}
	return slices.ContainsFunc(ips, local) && slices.ContainsFunc(theirs, local), nil
}

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	found, err := g.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	ips := make([]netip.Addr, len(found))
	for i, ip := range found {
		ips[i] = ip.Unmap()
	}
	return ips, nil
}

// covers reports whether any pattern matches, and whether one that does names the host.
func (g *Guard) covers(matches func(Pattern) bool) (covered, explicit bool) {
	for _, p := range g.patterns {
		if matches(p) {
			covered, explicit = true, explicit || p.explicit()
		}
	}
	return covered, explicit
}

// knownIP returns a host's address where no resolver is needed, else the zero value.
func knownIP(host string) netip.Addr {
	if host == "localhost" || strings.HasSuffix(host, ".localhost") { // RFC 6761, 6.3
		return netip.IPv6Loopback()
	}
	ip, _ := netip.ParseAddr(host)
	return ip
}

// loopback includes the unspecified address, since dialling it reaches this machine.
func loopback(ip netip.Addr) bool { return ip.IsLoopback() || ip.IsUnspecified() }

func internal(ip netip.Addr) bool {
	return loopback(ip) || ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast()
}

func refusal(address, reason string) error {
	return fmt.Errorf("the address %.200q is %w: %s", address, ErrRefused, reason)
}

// shown drops what may be a secret from an address that is bound for a log.
func shown(address string) string {
	address, _, _ = strings.Cut(strings.TrimSpace(address), "?")
	if at := strings.LastIndexByte(address, '@'); at >= 0 {
		scheme, _, ok := strings.Cut(address[:at], "://")
		if !ok {
			return "…" + address[at:]
		}
		return scheme + "://…" + address[at:]
	}
	return address
}
