package soap

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

const order = `<o:Order xmlns:o="urn:o">Zoë</o:Order>`

var (
	versions  = []Version{V11, V12}
	orderName = xml.Name{Space: "urn:o", Local: "Order"}
)

// envelope declares the prefixes s for SOAP and h for header blocks.
func envelope(v Version, header, body string) string {
	if header != "" {
		header = "<s:Header>" + header + "</s:Header>"
	}
	return `<s:Envelope xmlns:s="` + v.Namespace() + `" xmlns:h="urn:h">` + header + `<s:Body>` + body + `</s:Body></s:Envelope>`
}

func parseAs(t testing.TB, contentType, data string) *Message {
	t.Helper()
	m, err := Parse([]byte(data), ParseOptions{ContentType: contentType})
	if err != nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return m
}

func parseXML(t testing.TB, data string) *Message {
	t.Helper()
	return parseAs(t, "application/xml", data)
}

// resend returns the message as its next receiver reads it.
func resend(t testing.TB, m *Message) *Message {
	t.Helper()
	e := m.Encode()
	next, err := Parse(e.Bytes(), ParseOptions{ContentType: e.ContentType, SOAPAction: e.SOAPAction})
	if err != nil {
		t.Fatalf("what Encode wrote is refused: %v\n%s\n%s", err, e.ContentType, e.Bytes())
	}
	return next
}

func asFault(t testing.TB, err error) *Fault {
	t.Helper()
	var fault *Fault
	if !errors.As(err, &fault) {
		t.Fatalf("got %v, want a fault", err)
	}
	return fault
}

func element(t testing.TB, text string) *etree.Element {
	t.Helper()
	doc, err := xmlscan.Parse([]byte(text), xmlscan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return doc.Root().Copy()
}

func tags(elements []*etree.Element) string {
	var names []string
	for _, el := range elements {
		names = append(names, el.Tag)
	}
	return strings.Join(names, " ")
}

func bothForms(f *Fault) [][]byte {
	return [][]byte{f.Message(V11).Encode().Bytes(), f.Message(V12).Encode().Bytes()}
}
