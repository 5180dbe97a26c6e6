package e2e

import (
	"compress/gzip"
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/soapgate/soapgate/test/harness"
)

func utf16In(order binary.AppendByteOrder, s string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func utf16LE(s string) string { return utf16In(binary.LittleEndian, s) }

func latin1(s string) string { return strings.ReplaceAll(s, "ë", "\xeb") }

func gzipped(s string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, s) // a strings.Builder does not fail
	_ = w.Close()
	return out.String()
}

func TestCharsetsAreReadAndLabelledTrulyInBothDirections(t *testing.T) {
	begin(t)
	declared := func(charset, s string) string { return `<?xml version="1.0" encoding="` + charset + `"?>` + s }
	cases := map[string]struct {
		label string
		save  func(string) string
	}{
		"a byte-order mark":        {"; charset=utf-8", func(s string) string { return "\ufeff" + declared("UTF-8", s) }},
		"no label":                 {"", func(s string) string { return s }},
		"a quoted label":           {`;CHARSET="UTF-8"`, func(s string) string { return s }},
		"stray spaces and CRLF":    {"", func(s string) string { return "\r\n " + declared("UTF-8", "\r\n"+s+"\r\n") }},
		"UTF-16LE":                 {"; charset=utf-16", func(s string) string { return utf16LE("\ufeff" + declared("UTF-16", s)) }},
		"UTF-16BE without a mark":  {"; charset=utf-16be", func(s string) string { return utf16In(binary.BigEndian, s) }},
		"UTF-16 by its mark":       {"", func(s string) string { return utf16LE("\ufeff" + s) }},
		"Latin-1 by the label":     {"; charset=ISO-8859-1", latin1},
		"1252 by the declaration":  {"", func(s string) string { return declared("windows-1252", latin1(s)) }},
		"UTF-8 declared as UTF-16": {"; charset=utf-8", func(s string) string { return declared("utf-16", s) }},
	}
	wantUTF8 := func(t *testing.T, c harness.Content) {
		t.Helper()
		wantContains(t, "the label", c.Header.Get("Content-Type"), "charset=utf-8")
		wantContains(t, "the body", c.Body, ">Zoë<")
		for _, other := range []string{"utf-16", "1252"} {
			wantLacks(t, "the body", strings.ToLower(c.Body), `"`+other)
		}
	}
	backend := harness.StartBackend(t, nil)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				body := c.save(harness.Message{Body: placeBody("Zoë")}.Envelope())
				backend.Handle(func(harness.Request) harness.Reply {
					return harness.Reply{Header: headerOf("Content-Type", "application/soap+xml"+c.label), Body: body}
				})
				response := harness.PostRaw(t, url, "application/soap+xml"+c.label, body)
				wantEqual(t, "the reply", response.Text("//Place"), "Zoë")
				wantUTF8(t, response.Content)
				wantUTF8(t, lastRequest(t, backend).Content)
			})
		}
	})
}

func TestGzipWorksInBothDirections(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		reply := confirmOrder(r)
		reply.Header.Set("Content-Encoding", "gzip")
		reply.Body = gzipped(reply.Body)
		return reply
	})
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for accept, encoding := range map[string]string{"deflate, gzip": "gzip", "identity": "", "gzip;q=0": ""} {
			m := placeOrder("1")
			response := postBytes(t, url, gzipped(m.Envelope()), "Content-Type", m.ContentType(), "Content-Encoding", "gzip", "Accept-Encoding", accept)
			wantConfirmed(t, response, "1")
			wantEqual(t, "Content-Encoding for "+accept, response.Header.Get("Content-Encoding"), encoding)
			for _, c := range []harness.Content{response.Content, lastRequest(t, backend).Content} {
				wantEqual(t, "Content-Length", c.Header.Get("Content-Length"), strconv.Itoa(len(c.Body)))
			}
		}
	})
}

func TestAChunkedRequestIsForwardedWithALength(t *testing.T) {
	begin(t)
	backend := harness.StartBackend(t, nil)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for _, size := range []int{1, 400_000} {
			m := placeOrder(strings.Repeat("x", size))
			request, err := m.Request(t.Context(), url)
			if err != nil {
				t.Fatal(err)
			}
			request.ContentLength = -1
			request.Header.Set("Expect", "100-continue")
			wantAccepted(t, harness.Do(t, request))
			got := lastRequest(t, backend)
			wantContains(t, "the request", got.Body, m.Body)
			wantEqual(t, "Content-Length", got.Header.Get("Content-Length"), strconv.Itoa(len(got.Body)))
		}
	})
}

func TestActionsAreReadLooselyAndWrittenStrictly(t *testing.T) {
	begin(t)
	const action, media12, media11 = "http://orders.example/Place?v=1", "application/soap+xml; charset=utf-8", "text/xml; charset=utf-8"
	const quoted = `"` + action + `"`
	backend := harness.StartBackend(t, confirmOrder)
	eachPath(t, "", backend, func(t *testing.T, url string) {
		for name, c := range map[string]struct {
			soap       string
			sent, want http.Header
		}{
			"action unquoted":      {harness.SOAP12, headerOf("Content-Type", "application/soap+xml;action="+action), headerOf("Content-Type", media12+"; action="+quoted)},
			"SOAPAction with 1.2":  {harness.SOAP12, headerOf("Content-Type", media12, "SOAPAction", quoted), headerOf("Content-Type", media12+"; action="+quoted)},
			"SOAPAction unquoted":  {harness.SOAP11, headerOf("Content-Type", media11, "SOAPAction", action), headerOf("Content-Type", media11, "SOAPAction", quoted)},
			"SOAPAction empty":     {harness.SOAP11, headerOf("Content-Type", media11, "SOAPAction", `""`), headerOf("Content-Type", media11, "SOAPAction", `""`)},
			"no SOAPAction at all": {harness.SOAP11, headerOf("Content-Type", media11), headerOf("Content-Type", media11, "SOAPAction", `""`)},
		} {
			wantConfirmed(t, harness.Post(t, url, harness.Message{SOAP: c.soap, Body: placeBody(name), HTTPHeader: c.sent}), name)
			got := lastRequest(t, backend).Header
			for _, field := range []string{"Content-Type", "SOAPAction"} {
				wantEqual(t, name+": "+field, strings.Join(got.Values(field), "|"), c.want.Get(field))
			}
		}
	})
}
