package soap

import (
	"bytes"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/internal/xmlscan"
)

func TestFaultIsWrittenAndReadWhole(t *testing.T) {
	cause := errors.New("password=secret")
	outer, inner := xml.Name{Space: "urn:a", Local: "Outer"}, xml.Name{Space: "urn:b", Local: "Inner"}
	f := &Fault{
		Code: Sender, Subcodes: []xml.Name{outer, inner}, Reason: "a < b & \x00", Node: "urn:node", Role: RoleNext, Action: "urn:fault", Cause: cause,
		Detail: []*etree.Element{element(t, order)}, Headers: []*etree.Element{element(t, `<A xmlns="urn:h"/>`)},
	}
	if !errors.Is(f, cause) || f.HTTPStatus(V12) != 400 || f.HTTPStatus(V11) != 500 {
		t.Errorf("got %v with %d and %d", f, f.HTTPStatus(V12), f.HTTPStatus(V11))
	}
	for v, subcodes := range map[Version][]xml.Name{V11: {inner}, V12: {outer, inner}} {
		m := resend(t, f.Message(v))
		got := m.Fault()
		if !slices.Equal(got.Subcodes, subcodes) || got.Reason != "a < b & \ufffd" || got.Node != f.Node || got.Action != f.Action ||
			len(got.Detail) != 1 || nameOf(got.Detail[0]) != orderName || tags(m.Headers()) != "A" ||
			v == V12 && (got.Code != Sender || got.Role != RoleNext) || bytes.Contains(m.Encode().Bytes(), []byte("secret")) {
			t.Errorf("got %s", m.Encode().Bytes())
		}
	}
	if f.Detail[0].Parent() != nil || f.Headers[0].Parent() != nil {
		t.Error("writing took the fault's own elements")
	}
	envelopes := bothForms(f)

	f.SOAP11 = &Fault11{Headers: []*etree.Element{element(t, `<B xmlns="urn:h"/>`)}}
	m := resend(t, f.Message(V11))
	if got := m.Fault(); got.Code != Sender || got.Subcodes != nil || got.Detail != nil || tags(m.Headers()) != "A B" || tags(f.Message(V12).Headers()) != "A" {
		t.Errorf("got %s", m.Encode().Bytes())
	}
	envelopes = append(envelopes, bothForms(f)...)
	for _, code := range []Code{"", Receiver, MustUnderstand, VersionMismatch, DataEncodingUnknown} {
		envelopes = append(envelopes, bothForms(&Fault{Code: code, Subcodes: []xml.Name{{Local: "4 0 4"}}})...)
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func convert(t testing.TB, m *Message, v Version) *Message {
	t.Helper()
	if err := m.Convert(v); err != nil {
		t.Fatal(err)
	}
	if m = resend(t, m); m.Version != v {
		t.Fatalf("got version %v", m.Version)
	}
	return m
}

func TestConvertFaults(t *testing.T) {
	var envelopes [][]byte
	for _, c := range []struct {
		faultcode string
		code      Code
		subcode   string
		back      string
	}{
		{"s:Client", Sender, "", "Client"},
		{"Server", Receiver, "", "Server"},
		{" s:MustUnderstand ", MustUnderstand, "", "MustUnderstand"},
		{"s:Client.Auth.404", Sender, "Client.Auth.404", "Client.Auth.404"},
		{"h:Custom", Receiver, "{urn:h}Custom", "Custom"},
		{"undeclared:Busy", Receiver, "Busy", "Server.Busy"},
		{"500", Receiver, "_500", "Server._500"},
	} {
		m := parseXML(t, envelope(V11, "<h:A/>", `<s:Fault xmlns:t="urn:t"><faultcode>`+c.faultcode+`</faultcode><faultstring>no</faultstring>`+
			`<faultactor>urn:node</faultactor><detail><h:Why><plain>t:Kind</plain></h:Why></detail></s:Fault>`))
		for _, v := range []Version{V12, V11} {
			m = convert(t, m, v)
			data := m.Encode().Bytes()
			envelopes = append(envelopes, data)
			f, subcode := m.Fault(), ""
			for _, name := range f.Subcodes {
				subcode += describe(name)
			}
			if f.Code != c.code || f.Reason != "no" || f.Node != "urn:node" || tags(m.Headers()) != "A" ||
				v == V12 && (subcode != c.subcode || bytes.Contains(data, []byte(namespace11))) ||
				v == V11 && (!bytes.Contains(data, []byte(":"+c.back+"</faultcode>")) || bytes.Contains(data, []byte(namespace12))) ||
				!xmlscan.Is(f.Detail[0], "urn:h", "Why") || qnameIn(xmlscan.Child(f.Detail[0], "", "plain")).Space != "urn:t" {
				t.Errorf("%s: got %s", c.faultcode, data)
			}
		}
	}

	m := convert(t, parseXML(t, `<Envelope xmlns="`+namespace12+`"><Body><Fault><Code><Value>Sender</Value></Code><Reason>`+
		`<Text xml:lang="de">nein</Text><Text xml:lang="en-GB">no</Text></Reason><Detail>`+order+`</Detail></Fault></Body></Envelope>`), V11)
	if f := m.Fault(); f.Code != Sender || f.Reason != "no" || tags(f.Detail) != "Order" || bytes.Contains(m.Encode().Bytes(), []byte(namespace12)) {
		t.Errorf("got %s", m.Encode().Bytes())
	}
	envelopes = append(envelopes, m.Encode().Bytes())

	m = convert(t, parseXML(t, envelope(V11, "", `<s:Fault><faultcode>s:Server</faultcode><faultstring/><detail>bare text</detail></s:Fault>`)), V12)
	if !bytes.Contains(m.Body(), []byte("Detail>bare text<")) {
		t.Errorf("got %s", m.Body())
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func TestConvertHeaders(t *testing.T) {
	m := parseXML(t, envelope(V12, `<h:A s:role="`+RoleNext+`" s:mustUnderstand="true" s:relay="true"/>`+
		`<h:B s:role="`+RoleUltimateReceiver+`" s:mustUnderstand="false" s:encodingStyle="urn:style"/><h:C s:role="`+RoleNone+`"/>`+
		`<soap:D xmlns:soap="urn:h" s:role="urn:r" xmlns:o="`+namespace11+`" o:mustUnderstand="1"/>`, order))
	var envelopes [][]byte
	for _, v := range []Version{V11, V12} {
		m = convert(t, m, v)
		data := m.Encode().Bytes()
		envelopes = append(envelopes, data)
		for i, role := range []string{RoleNext, RoleUltimateReceiver, RoleNone, "urn:r"} {
			block := m.Headers()[i]
			style, _ := xmlscan.Attr(block, v.Namespace(), "encodingStyle")
			if m.Role(block) != role || m.IsMandatory(block) != (i == 0) || (style == "urn:style") != (i == 1) || xmlscan.Namespace(block) != "urn:h" {
				t.Errorf("%s is wrong in %s", block.Tag, data)
			}
		}
		if bytes.Contains(data, []byte("relay")) || bytes.Contains(data, []byte(actorNext)) != (v == V11) {
			t.Errorf("got %s", data)
		}
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func TestConvertKeepsTheOldNamespaceOnlyIfUsed(t *testing.T) {
	prefixed := `<s:Envelope xmlns:s="` + namespace11 + `" xmlns:h="urn:h" s:encodingStyle="urn:e"><s:Body s:encodingStyle="urn:e">BODY</s:Body></s:Envelope>`
	unprefixed := `<Envelope xmlns="` + namespace11 + `"><Body>BODY</Body></Envelope>`
	var envelopes [][]byte
	for _, c := range []struct {
		envelope, body string
		used           bool
	}{
		{prefixed, `<h:O  xmlns:xs="urn:x">https://a xs:int</h:O>`, false},
		{prefixed, `<h:O s:encodingStyle="urn:e"/>`, true},
		{prefixed, `<h:O>s:Client</h:O>`, true},
		{unprefixed, `<O xmlns="urn:o"><Item/></O>`, false},
		{unprefixed, `<o:O xmlns:o="urn:o"><Item/></o:O>`, true},
	} {
		m := parseXML(t, strings.Replace(c.envelope, "BODY", c.body, 1))
		name := m.PayloadName()
		m = convert(t, m, V12)
		data := m.Encode().Bytes()
		if string(m.Body()) != c.body || m.PayloadName() != name || bytes.Contains(data, []byte(namespace11)) != c.used {
			t.Errorf("got %s", data)
		}
		envelopes = append(envelopes, data)
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func TestConvertNeverBreaksASignature(t *testing.T) {
	data := strings.Replace(envelope(V11, `<h:A Id="a" s:mustUnderstand="1"/><h:B Id="b"/>SECURITY`, order), "<s:Body", `<s:Body Id="body"`, 1)
	for id, refused := range map[string]bool{"#body": true, "#a": true, "#b": false} {
		m := parseXML(t, strings.Replace(data, "SECURITY", security(id), 1))
		if err := m.Convert(V12); (err != nil) != refused || m.Modified() == refused {
			t.Errorf("%s: got %v, modified %v", id, err, m.Modified())
		}
	}
}
