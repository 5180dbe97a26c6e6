package wsaddr

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/soapgate/soapgate/internal/testenv"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

const (
	actionAndID = `<a:Action s:mustUnderstand="1">urn:act</a:Action><a:MessageID>urn:id</a:MessageID>`
	// ticket uses a prefix in its text alone, and takes the prefix wsa for itself.
	ticket = `<wsa:Ticket xmlns:wsa="urn:ticket">h:Gold</wsa:Ticket>`
)

var versions = []Version{V10, V200408}

// envelope declares the prefixes s for SOAP, a for addressing and h for the rest.
func envelope(v Version, header, body string) []byte {
	return fmt.Appendf(nil, `<s:Envelope xmlns:s=%q xmlns:a=%q xmlns:h="urn:h"><s:Header>%s</s:Header><s:Body>%s</s:Body></s:Envelope>`,
		soap.V12.Namespace(), v.Namespace(), header, body)
}

func parse(t testing.TB, data []byte) *soap.Message {
	t.Helper()
	m, err := soap.Parse(data, soap.ParseOptions{ContentType: "application/soap+xml"})
	if err != nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return m
}

func message(t testing.TB, v Version, header string) *soap.Message {
	t.Helper()
	return parse(t, envelope(v, header, "<h:Order/>"))
}

func mustRead(t testing.TB, m *soap.Message) Headers {
	t.Helper()
	h, err := Read(m)
	if err != nil {
		t.Fatalf("%v\n%s", err, m.Encode().Bytes())
	}
	return h
}

// resend returns the message as its next receiver reads it.
func resend(t testing.TB, m *soap.Message) *soap.Message {
	t.Helper()
	next := parse(t, m.Encode().Bytes())
	next.Action = m.Action
	return next
}

func endpoint(name, address, parameters string) string {
	if parameters != "" {
		parameters = "<a:ReferenceParameters>" + parameters + "</a:ReferenceParameters>"
	}
	return "<a:" + name + "><a:Address>" + address + "</a:Address>" + parameters + "</a:" + name + ">"
}

func tags(m *soap.Message) string {
	var names []string
	for _, el := range m.Headers() {
		names = append(names, el.Tag)
	}
	return strings.Join(names, " ")
}

func TestRead(t *testing.T) {
	for _, v := range versions {
		h := mustRead(t, message(t, v, actionAndID+"<a:To>\n  urn:to\n</a:To>"+`<a:To s:role="urn:other">urn:theirs</a:To>`+
			`<a:RelatesTo>urn:1</a:RelatesTo><a:RelatesTo RelationshipType="h:Follows">urn:2</a:RelatesTo>`+
			endpoint("ReplyTo", v.Anonymous(), ticket)+endpoint("FaultTo", None, "")+endpoint("From", "urn:from", "")))
		follows := map[Version]string{V10: "h:Follows", V200408: "{urn:h}Follows"}[v]
		if h.Version != v || h.To != "urn:to" || h.Action != "urn:act" || h.MessageID != "urn:id" ||
			fmt.Sprint(h.RelatesTo) != "[{urn:1 } {urn:2 "+follows+"}]" || h.ReplyTo.Address != Anonymous || len(h.ReplyTo.Parameters) != 1 ||
			!h.ReplyTo.IsAnonymous() || !h.FaultTo.IsNone() || h.From.IsAnonymous() || h.From.IsNone() {
			t.Errorf("%v: got %+v", v, h)
		}
	}
	h := mustRead(t, message(t, V10, `<h:Action/><a:To s:role="`+soap.RoleNone+`"/>`))
	if h.Version != 0 || !h.ReplyTo.IsAnonymous() || h.ReplyTo.IsNone() {
		t.Errorf("got %+v", h)
	}
}

func TestReadRefusals(t *testing.T) {
	type refusal struct{ header, httpAction, subcode, reason string }
	cases := []refusal{
		{actionAndID + actionAndID, "", "InvalidCardinality", "more than one wsa:Action header; the likely cause is a client that adds addressing twice, as zeep"},
		{actionAndID + endpoint("ReplyTo", "urn:a", "") + endpoint("ReplyTo", "urn:a", ""), "", "InvalidCardinality", "wsa:ReplyTo"},
		{actionAndID + strings.Repeat("<a:RelatesTo>urn:r</a:RelatesTo>", maxEntries+1), "", "InvalidCardinality", "wsa:RelatesTo"},
		{"<a:MessageID>urn:id</a:MessageID>", "urn:act", "MessageAddressingHeaderRequired", "wsa:Action"},
		{actionAndID, "urn:other", "ActionMismatch", "urn:other"},
		{actionAndID + "<a:To>urn:a&#10;b</a:To>", "", "InvalidAddressingHeader", "line break"},
		{actionAndID + `<To xmlns="http://schemas.xmlsoap.org/ws/2004/08/addressing">urn:a</To>`, "", "InvalidAddressingHeader", "mixes"},
		{"<a:ReplyTo/>" + actionAndID, "", "MissingAddressInEPR", "ReplyTo has no Address"},
		{actionAndID + endpoint("ReplyTo", "urn:a</a:Address><a:Address>urn:b", ""), "", "InvalidEPR", "more than one Address"},
		{actionAndID + endpoint("ReplyTo", "urn:a&#13;b", ""), "", "InvalidAddress", "line break"},
		{actionAndID + endpoint("ReplyTo", "urn:a", "<Plain/>"), "", "InvalidEPR", "no namespace"},
		{actionAndID + endpoint("ReplyTo", "urn:a", strings.Repeat("<h:P/>", maxEntries+1)), "", "InvalidEPR", "more than 64"},
	}
	for _, namespace := range []string{
		namespace10, namespace200408, soap.V11.Namespace(), soap.V12.Namespace(),
		"http://schemas.xmlsoap.org/ws/2005/02/rm", "http://docs.oasis-open.org/ws-rx/wsrm/200702", "http://docs.oasis-open.org/ws-rx/wsmc/200702",
		"http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd", "http://docs.oasis-open.org/wss/oasis-wss-wssecurity-secext-1.1.xsd",
		"http://www.w3.org/2000/09/xmldsig#", "http://www.w3.org/2001/04/xmlenc#",
	} {
		cases = append(cases, refusal{actionAndID + endpoint("ReplyTo", "urn:a", `<P xmlns="`+namespace+`"/>`), "", "InvalidEPR", "would pose"})
	}
	var faults []*soap.Fault
	for _, c := range cases {
		m := message(t, V10, c.header)
		m.Action = c.httpAction
		h, err := Read(m)
		var f *soap.Fault
		if !errors.As(err, &f) {
			t.Fatalf("%s: got %v", c.header, err)
		}
		if f.Subcodes[len(f.Subcodes)-1] != V10.name(c.subcode) || !strings.Contains(f.Reason, c.reason) || f.Version != soap.V12 || h.MessageID != "urn:id" {
			t.Errorf("%.300s: got %v and %+v", c.header, f, h)
		}
		if c.subcode == "InvalidEPR" && h.ReplyTo != nil {
			t.Errorf("%s: the refused reference is returned", c.header)
		}
		faults = append(faults, f)
	}
	t.Run("schemas", func(t *testing.T) { validateFaults(t, V10, faults) })
}

func validateFaults(t *testing.T, v Version, faults []*soap.Fault) {
	var envelopes [][]byte
	for _, f := range faults {
		for _, soapVersion := range []soap.Version{soap.V11, soap.V12} {
			m := f.Message(soapVersion)
			Write(m, Headers{Version: v, Action: v.FaultAction(f), RelatesTo: []Relationship{{ID: "urn:id"}}})
			envelopes = append(envelopes, m.Encode().Bytes())
		}
	}
	testenv.ValidateEnvelopes(t, envelopes...)
}

func TestFaults(t *testing.T) {
	for v, want := range map[Version][]string{
		0:       {"DuplicateMessageID ProblemHeaderQName", "MessageAddressingHeaderRequired ProblemHeaderQName", "DestinationUnreachable ProblemIRI", "ActionNotSupported ProblemAction", "EndpointUnavailable RetryAfter", "ActionNotSupported"},
		V200408: {"InvalidMessageInformationHeader", "MessageInformationHeaderRequired", "DestinationUnreachable", "ActionNotSupported Action", "EndpointUnavailable RetryAfter", "ActionNotSupported"},
	} {
		faults := []*soap.Fault{
			v.InvalidHeader("MessageID", DuplicateMessageID, "why"), v.HeaderRequired("MessageID", "why"), v.DestinationUnreachable("urn:to", "why"),
			v.ActionNotSupported("urn:act", "why"), v.EndpointUnavailable(2*time.Second, "why"), v.ActionNotSupported("%zz", "why"),
		}
		for i, f := range faults {
			subcode, detail, _ := strings.Cut(want[i], " ")
			for _, soapVersion := range []soap.Version{soap.V11, soap.V12} {
				m := resend(t, f.Message(soapVersion))
				got := m.Fault()
				entries, wantDetail := got.Detail, detail
				if header := m.Header(namespace10, "FaultDetail"); header != nil && soapVersion == soap.V11 && entries == nil {
					entries = header.ChildElements()
				} else if soapVersion == soap.V11 && v == V200408 {
					wantDetail = ""
				}
				gotDetail := ""
				for _, entry := range entries {
					gotDetail += entry.Tag
				}
				if got.Subcodes[len(got.Subcodes)-1] != v.name(subcode) || gotDetail != wantDetail || soapVersion == soap.V11 && got.Detail != nil || v.FaultAction(f) != v.Namespace()+"/fault" {
					t.Errorf("want %s, got %s", want[i], m.Encode().Bytes())
				}
			}
		}
		if f := faults[4]; f.Code != soap.Receiver || f.HTTPStatus(soap.V11) != 503 || f.Detail[0].Text() != "2000" {
			t.Errorf("got %+v", f)
		}
		t.Run("schemas", func(t *testing.T) { validateFaults(t, v, faults) })
	}
	for _, c := range [][2]string{
		{V10.FaultAction(&soap.Fault{}), namespace10 + "/soap/fault"},
		{V200408.FaultAction(&soap.Fault{}), namespace200408 + "/fault"},
		{V200408.FaultAction(V10.HeaderRequired("To", "")), namespace200408 + "/fault"},
		{V200408.FaultAction(&soap.Fault{Action: "urn:own"}), "urn:own"},
	} {
		if c[0] != c[1] {
			t.Errorf("got the action %s, want %s", c[0], c[1])
		}
	}
}

func TestStoredReferenceAddressesAMessage(t *testing.T) {
	source := mustRead(t, message(t, V200408, actionAndID+`<a:ReplyTo><a:Address>urn:back</a:Address><a:ReferenceProperties><h:Shard>7</h:Shard></a:ReferenceProperties>`+
		`<a:ReferenceParameters>`+ticket+`</a:ReferenceParameters><a:PortType>h:Port</a:PortType></a:ReplyTo>`))
	stored, err := json.Marshal(source)
	if err != nil {
		t.Fatal(err)
	}
	var h Headers
	if err := json.Unmarshal(stored, &h); err != nil || h.ReplyTo.Address != "urn:back" || len(h.ReplyTo.Metadata) != 1 || h.FaultTo != nil {
		t.Fatalf("got %+v, %v", h, err)
	}
	if err := new(EndpointReference).UnmarshalText([]byte("<a/>")); err == nil {
		t.Error("an element without an Address is accepted")
	}

	var envelopes [][]byte
	for _, v := range versions {
		m := soap.New(soap.V11, h.ReplyTo.Element(v, xml.Name{Space: "urn:h", Local: "AcksTo"}))
		Write(m, Headers{Version: v, Action: "urn:act", MessageID: NewMessageID(), To: h.ReplyTo.Address, ReplyTo: h.ReplyTo})
		AddReferenceParameters(m, h.ReplyTo, v)
		m = resend(t, m)
		envelopes = append(envelopes, m.Encode().Bytes())

		block := m.Header("urn:ticket", "Ticket")
		mark, _ := xmlscan.Attr(block, namespace10, "IsReferenceParameter")
		if tags(m) != "Action MessageID To ReplyTo Shard Ticket" || (mark == "true") != (v == V10) || resolve(block, block.Text()).Space != "urn:h" {
			t.Errorf("got %s", m.Encode().Bytes())
		}
		payload, _ := m.Payload()
		if r, err := ParseEndpointReference(payload, 0); err != nil || !xmlscan.Is(payload, "urn:h", "AcksTo") || len(r.Parameters) != 2 || len(r.Metadata) != 1 {
			t.Errorf("got %+v, %v", r, err)
		}
	}
	t.Run("schemas", func(t *testing.T) { testenv.ValidateEnvelopes(t, envelopes...) })
}

func TestUnderstands(t *testing.T) {
	for name, want := range map[xml.Name]bool{V10.name("To"): true, V200408.name("RelatesTo"): true, V10.name("Other"): false, {Space: "urn:h", Local: "To"}: false} {
		if Understands(name) != want {
			t.Errorf("%v: want %v", name, want)
		}
	}
}
