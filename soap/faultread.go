package soap

import (
	"encoding/xml"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// Fault returns the fault that the Body holds, or nil. It reads leniently, since
// a malformed fault is still a fault. Detail belongs to the message's tree, and
// the header blocks stay with the message.
//
// SOAP 1.1 does not say whose fault a faultcode of another namespace is: it is
// read as Receiver with that subcode.
func (m *Message) Fault() *Fault {
	if m.payloadName != (xml.Name{Space: m.Version.Namespace(), Local: "Fault"}) {
		return nil
	}
	f := &Fault{Code: Receiver, Version: m.Version, Action: m.Action}
	el, err := m.Payload()
	if err != nil {
		f.Reason, f.Cause = "the fault cannot be read", err
		return f
	}
	// Names are matched without their namespace: some stacks qualify the children
	// of a SOAP 1.1 fault, or put them in a SOAP 1.2 envelope.
	for child := range el.ChildElementsSeq() {
		switch child.Tag {
		case "faultcode":
			f.readCode(child)
		case "Code":
			f.readCodes(child)
		case "faultstring":
			f.readReason(child)
		case "Reason":
			for text := range child.ChildElementsSeq() {
				if f.Reason == "" || !isEnglish(f.language) && isEnglish(text.SelectAttrValue("xml:lang", "")) {
					f.readReason(text)
				}
			}
		case "faultactor", "Node":
			f.Node = xmlscan.TextOf(child)
		case "Role":
			f.Role = xmlscan.TextOf(child)
		case "detail", "Detail":
			if f.Detail = child.ChildElements(); len(f.Detail) == 0 {
				f.detailText = xmlscan.TextOf(child)
			}
		}
	}
	return f
}

func isEnglish(language string) bool {
	primary, _, _ := strings.Cut(language, "-")
	return strings.EqualFold(primary, "en")
}

func (f *Fault) readReason(el *etree.Element) {
	f.Reason, f.language = xmlscan.TextOf(el), el.SelectAttrValue("xml:lang", "")
}

func (f *Fault) readCodes(code *etree.Element) {
	if value := code.SelectElement("Value"); value != nil {
		f.readCode(value)
	}
	for sub := code.SelectElement("Subcode"); sub != nil; sub = sub.SelectElement("Subcode") {
		if value := sub.SelectElement("Value"); value != nil {
			f.Subcodes = append(f.Subcodes, qnameIn(value))
		}
	}
}

func (f *Fault) readCode(el *etree.Element) {
	name := qnameIn(el)
	if name.Space == namespace11 || name.Space == namespace12 || name.Space == "" {
		name.Space = ""
		class, _, dotted := strings.Cut(name.Local, ".") // SOAP 1.1, 4.4.1
		switch code := Code(class); code {
		case "Client":
			f.Code = Sender
		case "Server":
			f.Code = Receiver
		case Sender, Receiver, MustUnderstand, VersionMismatch, DataEncodingUnknown:
			f.Code = code
		default:
			dotted = name.Local != ""
		}
		if !dotted {
			return
		}
	}
	f.Subcodes = append(f.Subcodes, name)
}

// qnameIn reads an element's text as a QName. An undeclared prefix gives no namespace.
func qnameIn(el *etree.Element) xml.Name {
	prefix, local, ok := strings.Cut(xmlscan.TextOf(el), ":")
	if !ok {
		prefix, local = "", prefix
	}
	return xml.Name{Space: lookup(el, prefix), Local: local}
}
