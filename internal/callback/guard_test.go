package callback

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

// newGuard returns a guard whose resolver knows only names, and whose machine
// has the further address 192.0.2.1.
func newGuard(t *testing.T, allow, forbidden []string, names map[string]string) *Guard {
	t.Helper()
	var patterns []Pattern
	for _, s := range allow {
		p, err := ParsePattern(s)
		if err != nil {
			t.Fatalf("%s: %v", s, err)
		}
		patterns = append(patterns, p)
	}
	g := NewGuard(patterns, forbidden)
	g.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if names[host] == "" || names[host] == "timeout" {
			return nil, &net.DNSError{Err: "no answer", Name: host, IsNotFound: names[host] == ""}
		}
		var ips []netip.Addr
		for s := range strings.FieldsSeq(names[host]) {
			ips = append(ips, netip.MustParseAddr(s))
		}
		return ips, nil
	}
	g.interfaces = func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.1")}}, nil }
	return g
}

func TestParsePatternRefuses(t *testing.T) {
	for pattern, want := range map[string]string{
		"":                            "must begin with http",
		"*":                           "must begin with http",
		"ftp://a.example/":            "must begin with http",
		"https:///x":                  "no host",
		"https://me:pw@a.example/":    "user name",
		"https://a.example/x?y":       "query",
		"https://a.example/*":         "prefix already",
		"https://a*.example/":         "whole label",
		"https://a..example/":         "neither a name",
		"https://bücher.example/":     "xn--",
		"https://a.example:0/":        "port",
		"https://a.example:8*/":       "port",
		"https://::1:80/":             "square brackets",
		"https://a.example/x/../y":    "dot segment",
		"https://192.0.2.300/replies": "numeric",
	} {
		if _, err := ParsePattern(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	g := newGuard(t, []string{
		"https://*.dealer.example/soap/", " HTTPS://ERP.example/soap ", "http://127.0.0.1:*/", "http://[::1]:*",
		"http://localhost:*/", "http://192.0.2.*:8080/", "http://*:7000/", "http://*.*.*.*:7001/", "http://sp.example/a b/",
	}, []string{":8081", "http://127.0.0.1:9000/orders", "https://hq.dealer.example/orders"}, nil)

	for address, want := range map[string]string{
		"https://a.dealer.example/soap/":            "",
		"HTTPS://A.Dealer.Example.:443/soap/in?x=1": "",
		"https://a.dealer.example/%73oap/in":        "",
		"https://erp.example/soap":                  "",
		"https://erp.example/soap/v1.2/.well":       "",
		"http://127.0.0.1:9990":                     "",
		"http://[0:0:0:0:0:0:0:1]:9990/x":           "",
		"http://192.0.2.9:8080/":                    "",
		"http://client:7000/":                       "",
		"http://sp.example/a%20b/c":                 "",

		"http://a.dealer.example/soap/":                 reasonUncovered,
		"https://a.dealer.example:8443/soap/":           reasonUncovered,
		"https://dealer.example/soap/":                  reasonUncovered,
		"https://a.b.dealer.example/soap/":              reasonUncovered,
		"https://a.dealer.example.other.example/soap/":  reasonUncovered,
		"https://other.example#a.dealer.example/soap/":  reasonUncovered,
		"https://a.dealer.example/soap":                 reasonUncovered,
		"https://a.dealer.example/SOAP/":                reasonUncovered,
		"https://erp.example/soapbox":                   reasonUncovered,
		"http://192.0.2.example:8080/":                  reasonUncovered,
		"http://192.0.2.9:7001/":                        reasonUncovered,
		"https://me:hunter2@a.dealer.example/soap/":     "user name",
		"https://a.dealer.example/soap/../admin":        "dot segment",
		"https://a.dealer.example/soap/%2e%2E/admin":    "dot segment",
		"https://a.dealer.example/soap/..;x/admin":      "dot segment",
		"https://a.dealer.example/soap/..%20/admin":     "dot segment",
		"https://a.dealer.example/soap/x%2f..%2fadmin":  "hides",
		"https://a.dealer.example/soap/x\\..\\admin":    "hides",
		"https://a.dealer.example/soap/%252e%252e/":     "hides",
		"https://a.dealer.example/soap/%c0%ae%c0%ae/":   "hides",
		"https://a.dealer.example/soap/%0d%0a?hunter2=": "hides",
		"https://.dealer.example/soap/":                 "neither a name",
		"http://2130706433:7000/":                       "numeric",
		"http://0x7f000001:7000/":                       "numeric",
		"http://127.0.0.1:99999/":                       "port",
		"urn:example:reply":                             "not an http",
		"http://a b/":                                   "not a URL",

		"http://127.0.0.1:8081/":           reasonForbidden,
		"http://localhost:8081/":           reasonForbidden,
		"http://[::1]:9000/other":          reasonForbidden,
		"http://[::ffff:127.0.0.1]:9000/":  reasonForbidden,
		"http://127.0.0.1:09000/":          reasonForbidden,
		"https://hq.dealer.example/soap/x": reasonForbidden,
		"http://a.b.c.localhost:7001/":     reasonInternal,
	} {
		switch err := g.Check(address); {
		case want == "" && err == nil:
		case want == "" || !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), "callbacks.allow") || strings.Contains(err.Error(), "hunter2"):
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
	if err := NewGuard(nil, nil).Check("https://a.dealer.example/"); !errors.Is(err, ErrRefused) {
		t.Errorf("with no patterns: %v", err)
	}
}

// TestResolvedAddresses asks for the decision alone, and dials nothing.
func TestResolvedAddresses(t *testing.T) {
	g := newGuard(t, []string{"http://*.example:*/"},
		[]string{"0.0.0.0:8081", "http://erp.test:9000/", "http://gone.test:9001/", "http://flaky.test:9002/"},
		map[string]string{
			"far.example": "198.51.100.7", "private.example": "10.0.0.7", "self.example": "192.0.2.1",
			"loop.example": "198.51.100.7 127.0.0.1", "mapped.example": "::ffff:127.0.0.1", "zero.example": "0.0.0.0",
			"link.example": "169.254.7.7", "link6.example": "fe80::7",
			"erp.test": "198.51.100.9", "alias.example": "::ffff:198.51.100.9", "flaky.test": "timeout",
		})
	for _, c := range []struct {
		endpoint
		want    string
		refused bool
	}{
		{endpoint{"far.example", 8081}, "", false},
		{endpoint{"private.example", 80}, "", false},
		{endpoint{"self.example", 80}, "", false},
		{endpoint{"alias.example", 80}, "", false},
		{endpoint{"far.example", 9001}, "", false},
		{endpoint{"self.example", 8081}, reasonForbidden, true},
		{endpoint{"alias.example", 9000}, reasonForbidden, true},
		{endpoint{"loop.example", 80}, reasonInternal, true},
		{endpoint{"mapped.example", 80}, reasonInternal, true},
		{endpoint{"zero.example", 80}, reasonInternal, true},
		{endpoint{"link.example", 80}, reasonInternal, true},
		{endpoint{"link6.example", 80}, reasonInternal, true},
		{endpoint{"unknown.example", 80}, "no answer", false},
		{endpoint{"far.example", 9002}, "cannot tell", false},
	} {
		_, err := g.permitted(t.Context(), c.host, c.endpoint)
		if (err == nil) != (c.want == "") || errors.Is(err, ErrRefused) != c.refused || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.endpoint, err, c.want)
		}
	}
}

func TestTransport(t *testing.T) {
	start := func(connections *atomic.Int32) (server *httptest.Server, port string) {
		server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		t.Cleanup(server.Close)
		_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
		return server, port
	}
	var toAllowed, toOther atomic.Int32
	allowed, allowedPort := start(&toAllowed)
	other, otherPort := start(&toOther)
	names := map[string]string{"client.test": "127.0.0.1", "a.dealer.test": "127.0.0.1", "localhost": "127.0.0.1"}

	for _, c := range []struct {
		name, allow, forbid, url, want string
	}{
		{"allowed", allowed.URL, other.URL, allowed.URL, ""},
		{"named outright", "http://client.test:*/", other.URL, "http://client.test:" + allowedPort, ""},
		{"another port", allowed.URL, "", other.URL, reasonUncovered},
		{"a target", "http://127.0.0.1:*/", other.URL, other.URL, reasonForbidden},
		{"a target by another name", "http://client.test:*/", "localhost:" + otherPort, "http://client.test:" + otherPort, reasonForbidden},
		{"a listener on every interface", "http://client.test:*/", ":" + otherPort, "http://client.test:" + otherPort, reasonForbidden},
		{"a wildcard that leads home", "http://*.dealer.test:*/", "", "http://a.dealer.test:" + otherPort, reasonInternal},
	} {
		g := newGuard(t, []string{c.allow}, strings.Fields(c.forbid), names)
		client := &http.Client{Transport: &http.Transport{DialContext: g.DialContext, DisableKeepAlives: true}}
		resp, err := client.Post(c.url, "text/xml", http.NoBody)
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
		if c.want == "" && err != nil || c.want != "" && (!errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
	if toAllowed.Load() != 2 || toOther.Load() != 0 {
		t.Errorf("%d connections to the allowed server and %d to the other, want 2 and 0", toAllowed.Load(), toOther.Load())
	}
}
