package wsaddr

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

func TestWriteLeavesAMessageThatSaysTheSame(t *testing.T) {
	for _, v := range versions {
		for _, header := range []string{"<h:Other/>", actionAndID, actionAndID + "<a:To> " + v.Anonymous() + " </a:To>" + endpoint("ReplyTo", None, ticket)} {
			m := message(t, v, header)
			if Write(m, mustRead(t, m)); m.Modified() {
				t.Errorf("got %s", m.Encode().Bytes())
			}
		}
	}
}

func TestWriteReplaces(t *testing.T) {
	m := message(t, V10, actionAndID+`<a:To>urn:old</a:To><a:To>urn:older</a:To><a:To s:role="urn:other">urn:theirs</a:To>`+endpoint("ReplyTo", "urn:back", ""))
	m.Action = "urn:act"
	Write(m, Headers{Version: V10, Action: "urn:new", MessageID: "urn:id", To: "http://b/?a=1&b=2"})
	m = resend(t, m)
	if h := mustRead(t, m); tags(m) != "To Action MessageID To" || h.To != "http://b/?a=1&b=2" || m.Action != "urn:new" {
		t.Errorf("got %s", m.Encode().Bytes())
	}

	m = message(t, V10, actionAndID+`<h:Other s:mustUnderstand="1"/>`)
	h := mustRead(t, m)
	h.To = "urn:new"
	Write(m, h)
	for _, el := range resend(t, m).Headers() {
		if m.IsMandatory(el) != (el.Tag == "Other") {
			t.Errorf("got %s", m.Encode().Bytes())
		}
	}
}

func TestWriteRemoves(t *testing.T) {
	m := message(t, V10, actionAndID+`<h:P a:IsReferenceParameter="true"/>`)
	if Write(m, Headers{}); tags(m) != "P" || len(m.Headers()[0].Attr) != 0 || m.Action != "urn:act" {
		t.Errorf("got %q and %s", m.Action, m.Encode().Bytes())
	}
}

func TestWriteConverts(t *testing.T) {
	var envelopes [][]byte
	for _, c := range []struct {
		from, to     Version
		header, tags string
		has, lacks   string
	}{
		{V10, V200408, actionAndID, "Action MessageID To ReplyTo", ">" + anonymous200408 + "</wsa:Address>", Anonymous},
		{V10, V200408, actionAndID + endpoint("ReplyTo", None, "") + endpoint("FaultTo", None, ""), "Action MessageID To", ">" + anonymous200408 + "</wsa:To>", None},
		{V10, V200408, "<a:Action>urn:act</a:Action>" + endpoint("FaultTo", "urn:f", ticket), "Action MessageID To FaultTo", "urn:uuid:", Anonymous},
		{V10, V200408, actionAndID + `<h:P a:IsReferenceParameter="true"/><a:RelatesTo RelationshipType="urn:x:Follows">urn:1</a:RelatesTo>`,
			"P Action MessageID RelatesTo To", `xmlns:rel="urn:x:" RelationshipType="rel:Follows"`, "IsReferenceParameter"},
		{V10, V200408, "<a:Action>" + soapFaultAction10 + `</a:Action><a:RelatesTo RelationshipType="` + namespace10 + `/reply">urn:1</a:RelatesTo>`,
			"Action RelatesTo To", faultAction200408, "RelationshipType"},
		{V200408, V10, actionAndID + `<a:RelatesTo RelationshipType="a:Reply">urn:1</a:RelatesTo>` + endpoint("ReplyTo", anonymous200408, ""),
			"Action MessageID RelatesTo ReplyTo", Anonymous, "RelationshipType"},
		{V200408, V10, actionAndID + `<a:RelatesTo RelationshipType="h:Follows">urn:1</a:RelatesTo><a:To>` + anonymous200408 + `</a:To>`,
			"Action MessageID RelatesTo To", `RelationshipType="urn:h/Follows"`, anonymous200408},
	} {
		m := message(t, c.from, c.header)
		h := mustRead(t, m)
		h.Version = c.to
		Write(m, h)
		m = resend(t, m)
		data := m.Encode().Bytes()
		if mustRead(t, m).Version != c.to || tags(m) != c.tags || !bytes.Contains(data, []byte(c.has)) || bytes.Contains(data, []byte(c.lacks)) {
			t.Errorf("%s\ngot %s", c.header, data)
		}
		envelopes = append(envelopes, data)
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func TestWriteSparesSignedBlocks(t *testing.T) {
	const (
		signedTo = `<a:To h:Id="to" s:mustUnderstand="1">urn:signed</a:To>`
		security = `<Security xmlns="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd">` +
			`<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"><SignedInfo><Reference URI="#to"/></SignedInfo></Signature></Security>`
	)
	for _, v := range []Version{0, V10, V200408} {
		m := message(t, V10, actionAndID+signedTo+security)
		Write(m, Headers{Version: v, Action: "urn:act", To: "urn:new", MessageID: "urn:new"})
		m = resend(t, m)
		h := mustRead(t, m)
		if h.Version != V10 || (h.MessageID == "urn:new") != (v != 0) || h.MessageID == "urn:id" || string(xmlscan.Append(nil, m.Header(namespace10, "To"))) != signedTo {
			t.Errorf("%v: got %s", v, m.Encode().Bytes())
		}
	}
}

// BenchmarkForward is what a route does to a message whose To it replaces.
func BenchmarkForward(b *testing.B) {
	const line = `<h:Line number="1"><h:Part>PX-20481</h:Part><h:Quantity>12</h:Quantity><h:Note>Zoë &amp; co</h:Note></h:Line>`
	header := actionAndID + `<a:To s:mustUnderstand="1">http://gateway.example/orders</a:To>` + endpoint("ReplyTo", Anonymous, "")
	for _, kilobytes := range []int{1, 100} {
		data := envelope(V10, header, "<h:Order>"+strings.Repeat(line, (kilobytes*1024-450)/len(line))+"</h:Order>")
		b.Run(fmt.Sprint(kilobytes, "KB"), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				m, err := soap.Parse(data, soap.ParseOptions{ContentType: `application/soap+xml; charset=utf-8; action="urn:act"`, MaxHeaderBytes: 64 << 10})
				if err != nil {
					b.Fatal(err)
				}
				h, err := Read(m)
				if err != nil {
					b.Fatal(err)
				}
				h.To = "http://service.example/orders"
				Write(m, h)
				if _, err := m.Encode().WriteTo(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
