package sender

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// escapeQuery writes the spaces in a URL's query as %20. An address that a message names may have some.
func escapeQuery(r *http.Request) *http.Request {
	if strings.Contains(r.URL.RawQuery, " ") {
		r = r.Clone(r.Context())
		r.URL.RawQuery = strings.ReplaceAll(r.URL.RawQuery, " ", "%20")
	}
	return r
}

// checkRequest refuses what HTTP cannot carry. No text of a request that passes can end its line or its header.
func checkRequest(r *http.Request) error {
	if r.URL.Scheme != "http" && r.URL.Scheme != "https" || r.URL.Host == "" {
		return fmt.Errorf("%.200q is not an http or https URL", r.URL.Redacted())
	}
	if strings.ContainsFunc(r.URL.RawQuery, func(c rune) bool { return c <= ' ' || c == 0x7f }) {
		return errors.New("the URL's query has a space or a control character")
	}
	for name, values := range r.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("the HTTP header %.100q has a character that HTTP does not allow", name)
			}
		}
	}
	return nil
}

// writeRequest writes and flushes a request that checkRequest has passed. It leaves all but the usual POST to
// http.Request.Write, which takes several times as long, and sends a long body's headers in a packet of their own.
func writeRequest(w *bufio.Writer, r *http.Request) error {
	host := cmp.Or(r.Host, r.URL.Host)
	if r.Method != http.MethodPost || r.ContentLength <= 0 || !httpguts.ValidHostHeader(host) || strings.Contains(host, "%") {
		return cmp.Or(r.Write(w), w.Flush())
	}
	defer func() { _ = r.Body.Close() }()
	line := func(pieces ...string) { // A bufio.Writer keeps its first error for Flush.
		for _, piece := range pieces {
			_, _ = w.WriteString(piece)
		}
		_, _ = w.WriteString("\r\n")
	}
	line("POST ", r.URL.RequestURI(), " HTTP/1.1")
	line("Host: ", host)
	line("Content-Length: ", strconv.FormatInt(r.ContentLength, 10))
	if r.Close {
		line("Connection: close")
	}
	for name, values := range r.Header {
		switch name {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
		default:
			for _, value := range values {
				line(name, ": ", value)
			}
		}
	}
	line()
	if _, err := io.CopyN(w, r.Body, r.ContentLength); err != nil {
		return err
	}
	return w.Flush()
}
