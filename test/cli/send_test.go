package cli_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/soapgate/soapgate/test/harness"
)

const order = `<PlaceOrder xmlns="urn:example:orders"><Item>Zürich</Item><Quantity>2</Quantity></PlaceOrder>`

func send(t *testing.T, input string, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Args: append([]string{"send"}, args...), Stdin: input}.Run(t)
}

func posts(b *harness.Backend) (requests []harness.Request) {
	for _, r := range b.Requests() {
		if r.Method == http.MethodPost {
			requests = append(requests, r)
		}
	}
	return requests
}

func TestSendComposes(t *testing.T) {
	t.Parallel()
	type seen struct{ SOAP, Addressing, Action, ID, To, ReplyTo, SOAPAction string }
	const fresh, ownURL = "urn:uuid:…", "the URL"
	envelope := harness.Message{SOAP: harness.SOAP11, Addressing: harness.WSA200408, Action: "urn:a", MessageID: "urn:id", To: "urn:to", Body: order}.Envelope()
	wsdl11 := strings.NewReplacer("wsdl/soap12/", "wsdl/soap/", "orders/PlaceOrder", "orders/Place").Replace(sampleWSDL(t))

	for name, c := range map[string]struct {
		input, flags, wsdl string
		want               seen
	}{
		"payload":              {order, "", "", seen{harness.SOAP12, harness.WSA10, "urn:example:orders/PlaceOrder", fresh, ownURL, "", ""}},
		"payload, with a WSDL": {order, "", wsdl11, seen{harness.SOAP11, harness.WSA10, "urn:example:orders/Place", fresh, ownURL, "", `"urn:example:orders/Place"`}},
		"flags": {
			order, "--soap 1.1 --addressing 2004/08 --action urn:b --to urn:c&d --message-id urn:e --reply-to urn:f", "",
			seen{harness.SOAP11, harness.WSA200408, "urn:b", "urn:e", "urn:c&d", "urn:f", `"urn:b"`},
		},
		"no addressing": {order, "--soap 1.1 --addressing none --action urn:b", "", seen{SOAP: harness.SOAP11, SOAPAction: `"urn:b"`}},
		"envelope":      {envelope, "", "", seen{harness.SOAP11, harness.WSA200408, "urn:a", "urn:id", "urn:to", "", `"urn:a"`}},
		"envelope, overridden": {
			envelope, "--soap 1.2 --addressing 1.0 --action urn:b --reply-to none", "",
			seen{harness.SOAP12, harness.WSA10, "urn:b", "urn:id", "urn:to", harness.None, ""},
		},
		"bare envelope": {harness.Message{Body: order}.Envelope(), "--action urn:b", "", seen{harness.SOAP12, harness.WSA10, "urn:b", fresh, ownURL, "", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			b := harness.StartBackend(t, func(r harness.Request) harness.Reply {
				if r.Method == http.MethodGet {
					return harness.Reply{Body: c.wsdl}
				}
				return r.Reply("<Done/>")
			})
			result := expect(t, send(t, c.input, append(strings.Fields(c.flags), b.URL+"/orders")...), 0, "200 OK")
			if reply := (harness.Content{Body: result.Stdout}); reply.Find("//Body/Done") == nil {
				t.Errorf("standard output is not the reply: %s", result.Stdout)
			}
			r := posts(b)[0]
			got := seen{r.SOAP(), r.Addressing(), r.Action(), r.MessageID(), r.Text("//Header/To"), r.Text("//ReplyTo/Address"), r.Header.Get("SOAPAction")}
			if got.To = strings.Replace(got.To, b.URL+"/orders", ownURL, 1); strings.HasPrefix(got.ID, "urn:uuid:") {
				got.ID = fresh
			}
			if diff := cmp.Diff(c.want, got); diff != "" || r.Text("//Item") != "Zürich" {
				t.Errorf("%s\n%s", diff, r.Body)
			}
		})
	}
}

func TestSendRepeats(t *testing.T) {
	t.Parallel()
	b := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		if r.MessageID() == "urn:n:3" {
			return r.Fault(harness.Fault{Reason: "full"})
		}
		return harness.Reply{}
	})
	expect(t, send(t, order, b.URL, "--count", "2", "-H", "X-Tenant: a"), 0)
	if r := posts(b); len(r) != 2 || r[0].MessageID() == r[1].MessageID() || r[1].Header.Get("X-Tenant") != "a" {
		t.Fatalf("got %v", r)
	}

	result := expect(t, send(t, order, b.URL, "--count", "5", "--message-id", "urn:n:{n}", "--json"), 3, "message 3 of 5")
	var got []string
	for line := range strings.Lines(result.Stdout) {
		item := decode[map[string]any](t, line)
		got = append(got, fmt.Sprint(item["message_id"], " ", item["status"], " ", item["fault"] != nil))
	}
	if diff := cmp.Diff([]string{"urn:n:1 202 false", "urn:n:2 202 false", "urn:n:3 500 true"}, got); diff != "" {
		t.Error(diff)
	}

	expect(t, send(t, order, b.URL, "--dry-run"), 0, order)
	if n := len(posts(b)); n != 5 {
		t.Errorf("%d messages arrived, want 5", n)
	}
}

func TestSendFailures(t *testing.T) {
	t.Parallel()
	b := harness.StartBackend(t, func(r harness.Request) harness.Reply {
		switch r.URI {
		case "/fault":
			return r.Fault(harness.Fault{Sender: true, Reason: "no\nway"})
		case "/busy":
			return harness.Reply{Status: 503}
		case "/page":
			return harness.Reply{Header: http.Header{"Content-Type": {"text/html"}}, Body: "<html>"}
		case "/moved":
			return harness.Reply{Status: 301, Header: http.Header{"Location": {"/new"}}}
		case "/slow":
			<-r.Gone()
		}
		return harness.Reply{Status: 404}
	})
	expect(t, send(t, order, b.URL+"/fault"), 3, `Sender: no\nway`, "<")
	expect(t, send(t, order, b.URL+"/busy"), 4, "HTTP 503")
	expect(t, send(t, order, b.URL+"/page"), 1, "not SOAP", "text/html")
	expect(t, send(t, order, b.URL+"/moved"), 3, `"/new"`)
	expect(t, send(t, order, b.URL+"/slow", "--timeout", "200ms"), 4, "may have arrived", "--timeout")
	expect(t, send(t, order, "http://"+harness.Address(t)), 4, "nothing was sent")

	unused := harness.StartBackend(t, nil)
	for input, want := range map[string]string{
		"":                             "it is empty",
		"<a>\n<b></a>":                 "line 2",
		"<!DOCTYPE a><a/>":             "DTD",
		"<Envelope><Body/></Envelope>": "Envelope",
	} {
		expect(t, send(t, input, unused.URL), 1, "standard input: ", want)
	}
	expect(t, send(t, "", unused.URL, "missing.xml"), 1, "missing.xml")
	for _, flags := range []string{"--count 0", "--soap 1.3", "-H NoColon", "-H SOAPAction:x", "--addressing none --to urn:a"} {
		expect(t, send(t, order, append(strings.Fields(flags), unused.URL)...), 2, "soapgate send --help")
	}
	if unused.Count() > 0 {
		t.Errorf("bad input was sent: %v", unused.Requests())
	}
}

func TestSendOverTLS(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f := newFolder(t)
	f.write("order.xml", order)
	f.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	expect(t, f.run("send", server.URL, "order.xml"), 1, "--tls-ca")
	expect(t, f.run("send", server.URL, "order.xml", "--tls-ca", "ca.pem"), 0, "202 Accepted")
}

// savedForms returns an XML document without a declaration as editors save it.
func savedForms(text string) map[string]string {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	return map[string]string{
		"bom-crlf": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"utf-16":   string(wide),
		"latin-1":  "\n <?xml version='1.0' encoding='ISO-8859-1'?>\n<!-- saved -->" + strings.ReplaceAll(text, "ü", "\xfc") + "\n\n",
	}
}

func TestSendReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	b := harness.StartBackend(t, nil)
	for _, clean := range []string{order, harness.Message{Body: order}.Envelope()} {
		if strings.HasPrefix(clean, "<?xml") {
			_, clean, _ = strings.Cut(clean, "?>")
		}
		for name, text := range savedForms(clean) {
			expect(t, send(t, text, b.URL), 0)
			if all := posts(b); !strings.Contains(all[len(all)-1].Body, order) {
				t.Errorf("%s arrived as %s", name, all[len(all)-1].Body)
			}
		}
	}
}
