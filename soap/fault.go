package soap

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// Code is a fault code, under its SOAP 1.2 name.
type Code string

// The fault codes (SOAP 1.2 Part 1, 5.4.6). Any other value is written as Receiver.
const (
	Sender              Code = "Sender"
	Receiver            Code = "Receiver"
	MustUnderstand      Code = "MustUnderstand"
	VersionMismatch     Code = "VersionMismatch"
	DataEncodingUnknown Code = "DataEncodingUnknown"
)

// in returns the code's local name in a version.
func (c Code) in(v Version) string {
	switch {
	case c == MustUnderstand || c == VersionMismatch:
		return string(c)
	case c == Sender || c == DataEncodingUnknown:
		if v == V11 {
			return "Client"
		}
		return string(c)
	case v == V11:
		return "Server"
	}
	return string(Receiver)
}

// Fault is a SOAP fault in the terms of SOAP 1.2, and an error.
type Fault struct {
	Code Code
	// Subcodes refine Code, outermost first. In SOAP 1.1 the innermost becomes
	// the faultcode; one without a namespace is a dotted code, such as
	// Client.Authentication.
	Subcodes []xml.Name
	Reason   string
	// Node is the node that failed (the faultactor of SOAP 1.1), and Role the
	// role that it played.
	Node, Role string
	Detail     []*etree.Element
	// Headers are header blocks for the fault's message.
	Headers []*etree.Element
	// SOAP11, if set, replaces Subcodes and Detail in SOAP 1.1.
	SOAP11 *Fault11
	// Action is the fault's action, if the standard that defines it names one.
	Action string
	// Status is the HTTP status. Zero means the binding's default.
	Status int
	// Version is that of the message that caused or carried the fault, if known.
	Version Version
	// Cause is for the log. It is never written to a message.
	Cause error

	language   string // of a parsed Reason
	detailText string // PHP puts bare text in a detail
}

// Fault11 states the SOAP 1.1 form of a fault whose standard defines its own.
type Fault11 struct {
	// Code is the faultcode. If zero, it is Client or Server, after Fault.Code.
	Code xml.Name
	// Headers follow Fault.Headers.
	Headers []*etree.Element
	Detail  []*etree.Element
}

// Error returns the codes, the reason and any cause. It is meant for a log.
func (f *Fault) Error() string {
	var b strings.Builder
	b.WriteString("SOAP fault " + f.Code.in(V12))
	for _, subcode := range f.Subcodes {
		b.WriteString("/" + subcode.Local)
	}
	b.WriteString(": " + f.Reason)
	if f.Cause != nil && !strings.HasSuffix(f.Reason, f.Cause.Error()) {
		b.WriteString(": " + f.Cause.Error())
	}
	return b.String()
}

// Unwrap returns Cause.
func (f *Fault) Unwrap() error { return f.Cause }

// HTTPStatus returns Status, or else what the HTTP binding of v prescribes. A
// zero v means f.Version.
func (f *Fault) HTTPStatus(v Version) int {
	switch {
	case f.Status != 0:
		return f.Status
	case f.Code == Sender && cmp.Or(v, f.Version) != V11:
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// Message returns a new message that carries the fault, and leaves f as it is.
// A zero v means f.Version.
func (f *Fault) Message(v Version) *Message {
	m := New(cmp.Or(v, f.Version))
	m.Action = f.Action
	m.setFault(f)
	m.writeBody()
	headers := [2][]*etree.Element{f.Headers}
	if m.Version == V11 && f.SOAP11 != nil {
		headers[1] = f.SOAP11.Headers
	}
	for _, blocks := range headers {
		for _, block := range blocks {
			m.AddHeader(xmlscan.Detach(block))
		}
	}
	return m
}

// setFault makes the fault the only child of the Body's tree.
func (m *Message) setFault(f *Fault) {
	el := etree.NewElement(m.body.Space + ":Fault")
	adopt(m.body, el)
	if m.Version == V11 {
		f.render11(el)
	} else {
		f.render12(el)
	}
	// Only now, since the detail may have come from here with its namespace context.
	removeChildren(m.body)
	m.body.AddChild(el)
	m.payloadName, m.bodyBuilt = xml.Name{Space: m.Version.Namespace(), Local: "Fault"}, true
}

// writeBody makes the Body's bytes agree with the tree that setFault made.
func (m *Message) writeBody() { m.content = xmlscan.AppendContent(nil, m.body) }

func (f *Fault) render12(el *etree.Element) {
	prefix := el.Space + ":"
	code := el.CreateElement(prefix + "Code")
	code.CreateElement(prefix + "Value").SetText(prefix + f.Code.in(V12))
	for _, subcode := range f.Subcodes {
		code = code.CreateElement(prefix + "Subcode")
		value := code.CreateElement(prefix + "Value")
		value.SetText(qualify(value, subcode))
	}
	text := el.CreateElement(prefix + "Reason").CreateElement(prefix + "Text")
	text.CreateAttr("xml:lang", cmp.Or(f.language, "en"))
	text.SetText(f.Reason)
	if f.Node != "" {
		el.CreateElement(prefix + "Node").SetText(f.Node)
	}
	if f.Role != "" {
		el.CreateElement(prefix + "Role").SetText(f.Role)
	}
	f.renderDetail(el, prefix+"Detail", f.Detail)
}

func (f *Fault) render11(el *etree.Element) {
	name, detail := xml.Name{Space: namespace11, Local: f.Code.in(V11)}, f.Detail
	if f.SOAP11 != nil {
		name, detail = cmp.Or(f.SOAP11.Code, name), f.SOAP11.Detail
	} else if len(f.Subcodes) > 0 {
		switch inner := f.Subcodes[len(f.Subcodes)-1]; {
		case inner.Space != "":
			name = inner
		case strings.HasPrefix(inner.Local, name.Local+"."):
			name.Local = inner.Local
		default:
			name.Local += "." + inner.Local
		}
	}
	code := el.CreateElement("faultcode")
	code.SetText(qualify(code, name))
	el.CreateElement("faultstring").SetText(f.Reason)
	if f.Node != "" {
		el.CreateElement("faultactor").SetText(f.Node)
	}
	f.renderDetail(el, "detail", detail)
}

func (f *Fault) renderDetail(fault *etree.Element, tag string, entries []*etree.Element) {
	if len(entries) == 0 && f.detailText == "" {
		return
	}
	detail := fault.CreateElement(tag)
	if f.detailText != "" {
		detail.SetText(f.detailText)
	}
	for _, entry := range entries {
		detail.AddChild(xmlscan.Detach(entry))
	}
}

// qualify returns name as a QName for use in el, where no default namespace is
// in scope, and declares its prefix if need be.
func qualify(el *etree.Element, name xml.Name) string {
	switch local := asNCName(name.Local); name.Space {
	case "":
		return local
	case xmlscan.NamespaceXML: // no other prefix may be bound to it
		return "xml:" + local
	default:
		return bind(el, "q", name.Space) + ":" + local
	}
}

// asNCName repairs a code such as "500", which services send and a QName cannot hold.
func asNCName(s string) string {
	if xmlscan.IsNCName(s) {
		return s
	}
	s = strings.Map(func(r rune) rune {
		if xmlscan.IsNCName("_" + string(r)) {
			return r
		}
		return '_'
	}, s)
	if !xmlscan.IsNCName(s) {
		return "_" + s
	}
	return s
}
