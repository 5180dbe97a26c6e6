package gateway

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// endToEnd copies the headers that a proxy passes on (RFC 9110, 7.6.1), less
// those that describe the body's bytes and those that only the gateway may set.
func endToEnd(to, from http.Header) {
	for name, values := range from {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Soapaction",
			"Content-Type", "Content-Length", "Content-Encoding", "Content-Md5", "Content-Digest", "Digest":
		default:
			// CGI and PHP read an underscore as a hyphen.
			if len(name) < 9 || !strings.EqualFold(name[:8], "Soapgate") || name[8] != '-' && name[8] != '_' {
				to[name] = values
			}
		}
	}
	for _, named := range from["Connection"] {
		for name := range strings.SplitSeq(named, ",") {
			to.Del(strings.TrimSpace(name))
		}
	}
}

// passedHeaders are the caller's HTTP headers that go on to the target: all
// that are end to end, or on a durable route only forward_headers.
func (c *call) passedHeaders() http.Header {
	durable := c.route.Assurance.Durable() || c.rm.Sequence != nil
	if durable && len(c.route.ForwardHeaders) == 0 && c.partner == "" {
		return nil
	}
	header := make(http.Header, len(c.r.Header)+2)
	endToEnd(header, c.r.Header)
	for name := range header {
		forwarding := name == "Forwarded" || strings.HasPrefix(name, "X-Forwarded-")
		if durable && !slices.Contains(c.route.ForwardHeaders, name) || forwarding && !c.fromTrustedProxy() {
			delete(header, name)
		}
	}
	if !c.fromTrustedProxy() {
		delete(header, c.config.ClientCertificateHeader)
	}
	if c.partner != "" {
		delete(header, "Authorization")
		header["Soapgate-Partner"] = []string{c.partner}
	}
	// The gateway has to read the answer.
	if acceptsGzip(header) {
		header["Accept-Encoding"] = []string{"gzip"}
	} else {
		delete(header, "Accept-Encoding")
	}
	return header
}

func acceptsGzip(header http.Header) bool {
	for _, list := range header["Accept-Encoding"] {
		for item := range strings.SplitSeq(strings.ToLower(list), ",") {
			if name, weight, _ := strings.Cut(item, ";"); strings.TrimSpace(name) == "gzip" {
				q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
				return err != nil || q > 0
			}
		}
	}
	return false
}

func (c *call) fromTrustedProxy() bool {
	peer, err := netip.ParseAddrPort(c.r.RemoteAddr)
	return err == nil && slices.ContainsFunc(c.config.TrustedProxies, func(p netip.Prefix) bool {
		return p.Contains(peer.Addr().Unmap().WithZone(""))
	})
}

// ownAddress is the URL by which the caller reaches this path.
func (c *call) ownAddress() string {
	own := url.URL{Scheme: "http", Host: c.r.Host, Path: "/"}
	if c.endpoint != nil {
		own.Path = c.endpoint.path
	}
	if c.config.PublicURL != "" {
		return c.config.PublicURL + own.EscapedPath()
	}
	if c.r.TLS != nil {
		own.Scheme = "https"
	}
	if own.Host == "" { // HTTP/1.0
		own.Host = c.config.Listen
	}
	if c.fromTrustedProxy() {
		applyForwarded(&own, c.r.Header)
	}
	return own.String()
}

// applyForwarded makes u what the first proxy was asked for (RFC 7239).
func applyForwarded(u *url.URL, header http.Header) {
	first := func(name string) string {
		value, _, _ := strings.Cut(header.Get(name), ",")
		return strings.TrimSpace(value)
	}
	scheme, host := first("X-Forwarded-Proto"), first("X-Forwarded-Host")
	for pair := range strings.SplitSeq(first("Forwarded"), ";") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.ToLower(key) {
		case "proto":
			scheme = strings.Trim(value, `"`)
		case "host":
			host = strings.Trim(value, `"`)
		}
	}
	if scheme = strings.ToLower(scheme); scheme == "http" || scheme == "https" {
		u.Scheme = scheme
	}
	if parsed, err := url.Parse("//" + host); err == nil && host != "" && parsed.Host == host {
		u.Host = host
	}
	port := first("X-Forwarded-Port")
	if _, err := strconv.ParseUint(port, 10, 16); err == nil && u.Port() == "" && port != map[string]string{"http": "80", "https": "443"}[u.Scheme] {
		u.Host += ":" + port
	}
	if prefix := strings.Trim(first("X-Forwarded-Prefix"), "/"); prefix != "" {
		u.Path = "/" + prefix + u.Path
	}
}
