// Package interop drives other people's SOAP stacks for tests: Apache CXF, the
// JAX-WS reference implementation, Metro, gSOAP, zeep, PHP and Node's soap.
// Their stubs are generated at test time; testdata holds one small driver each.
//
// The tests run only with SOAPGATE_TEST_INTEROP=1. .ci/install installs what
// they need.
package interop

import (
	"embed"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/soapgate/soapgate/test/harness"
)

//go:embed testdata
var testdata embed.FS

const (
	typesNamespace = "urn:example:orders:types"
	actionPrefix   = "urn:example:orders/"
)

// A Port is a port of the contract.
type Port string

// The contract has one port for each version of SOAP.
const (
	Soap11 Port = "Soap11"
	Soap12 Port = "Soap12"
)

// Envelope returns the namespace of the port's envelopes.
func (p Port) Envelope() string {
	if p == Soap11 {
		return harness.SOAP11
	}
	return harness.SOAP12
}

// A Contract is a variant of the orders WSDL. Place is one-way; Quote has a
// reply and a declared fault; Attach carries bytes both ways.
type Contract struct {
	Address string // of every port
	Only    Port   // default: both
	RM      string // the WS-RM that its policy demands: "1.1", "1.0" or none
}

// Files returns orders.wsdl and the schema that it imports, by name.
func (c Contract) Files(t testing.TB) map[string]string {
	t.Helper()
	data := struct {
		Contract
		Versions []string
	}{c, []string{"11", "12"}}
	if c.Only != "" {
		data.Versions = []string{strings.TrimPrefix(string(c.Only), "Soap")}
	}
	var wsdl strings.Builder
	if err := template.Must(template.New("").Parse(source(t, "contract/orders.wsdl.tmpl"))).Execute(&wsdl, data); err != nil {
		t.Fatal(err)
	}
	return map[string]string{"orders.wsdl": wsdl.String(), "orders.xsd": source(t, "contract/orders.xsd")}
}

// Write writes the files to a new folder, and returns the WSDL's path.
func (c Contract) Write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range c.Files(t) {
		writeFile(t, filepath.Join(dir, name), content)
	}
	return filepath.Join(dir, "orders.wsdl")
}

// Serve serves the files until the test ends, and returns the WSDL's URL.
func (c Contract) Serve(t testing.TB) string {
	t.Helper()
	files := c.Files(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := files[strings.TrimPrefix(r.URL.Path, "/")]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/xml; charset=utf-8")
		_, _ = io.WriteString(w, content)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/orders.wsdl"
}

// A Call is an operation as a service saw it.
type Call struct {
	Operation string // Place, Quote or Attach
	Number    string
	Note      string // for Attach, the drawing's length
}

// CallOf reads the Call in a Place or Quote request.
func CallOf(r harness.Request) Call {
	payload := r.Payload()
	if payload == nil || payload.NamespaceURI() != typesNamespace {
		return Call{Operation: "not of the contract", Note: r.Body}
	}
	call := Call{Operation: payload.Tag}
	if number := payload.SelectElement("Number"); number != nil {
		call.Number = number.Text()
	}
	if note := payload.SelectElement("Note"); note != nil {
		call.Note = note.Text()
	}
	return call
}

// Message returns a Place or Quote as a raw message with a new MessageID.
func (c Call) Message() harness.Message {
	return harness.Message{
		Action: actionPrefix + c.Operation, MessageID: harness.NewMessageID(),
		Body: payload(c.Operation, "Number", c.Number, "Note", c.Note),
	}
}

// payload returns an element of the contract, from its children's names and texts.
func payload(name string, children ...string) string {
	content := ""
	for i := 0; i < len(children); i += 2 {
		content += "<" + children[i] + ">" + harness.Escape(children[i+1]) + "</" + children[i] + ">"
	}
	return "<" + name + ` xmlns="` + typesNamespace + `">` + content + "</" + name + ">"
}

// Offer returns what every service answers to a Quote.
func Offer(note string) string { return "offer for " + note }

// Refusal returns the fault for a Quote whose note begins with "unknown".
func Refusal(note string) *Fault { return &Fault{Reason: "no such part: " + note, Part: note} }

// PlainService implements Place and Quote for a harness.Backend. It knows
// nothing of WS-RM.
func PlainService(r harness.Request) harness.Reply {
	switch call := CallOf(r); {
	case call.Operation == "Place":
		return harness.Reply{}
	case call.Operation != "Quote":
		return r.Fault(harness.Fault{Sender: true, Reason: "unknown operation"})
	case strings.HasPrefix(call.Note, "unknown"):
		return r.Fault(harness.Fault{
			Reason: Refusal(call.Note).Reason, Action: actionPrefix + "UnknownPart",
			Detail: payload("UnknownPart", "Part", call.Note),
		})
	default:
		return r.Reply(payload("QuoteResponse", "Number", call.Number, "Offer", Offer(call.Note)))
	}
}

// source returns a file of testdata.
func source(t testing.TB, name string) string {
	t.Helper()
	content, err := testdata.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
