package wsaddr

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// maxEntries limits an endpoint reference's parameters and its metadata. Each
// is copied with its namespace context, so their number multiplies the size.
const maxEntries = 64

// EndpointReference says where to send messages, and with which header blocks.
// This package never changes the elements, so one value may be shared.
type EndpointReference struct {
	Address string
	// Parameters are the reference parameters, after the reference properties
	// of 2004/08.
	Parameters []*etree.Element
	// Metadata is the content of wsa:Metadata or, in 2004/08, whatever follows
	// the parameters.
	Metadata []*etree.Element
}

// IsAnonymous reports whether r stands for the HTTP response. A nil reference
// does, since that is what an absent ReplyTo means.
func (r *EndpointReference) IsAnonymous() bool { return r == nil || normalize(r.Address) == Anonymous }

// IsNone reports whether messages to r are to be discarded. It is false for nil.
func (r *EndpointReference) IsNone() bool { return r != nil && normalize(r.Address) == None }

// ParseEndpointReference reads an element of the type EndpointReferenceType. A
// zero v takes either version. The result shares nothing with el. An error is a
// *soap.Fault.
//
// A reference parameter that is unqualified, or that would pose as a header of
// SOAP, addressing, reliable messaging or security, is refused: whoever sends to
// the reference would otherwise vouch for it.
func ParseEndpointReference(el *etree.Element, v Version) (*EndpointReference, error) {
	if el == nil {
		return nil, v.InvalidHeader("EndpointReference", InvalidEPR, "an endpoint reference is missing")
	}
	if v == 0 && xmlscan.Child(el, namespace200408, "Address") != nil {
		v = V200408
	}
	r, fault := parseEndpoint(el, cmp.Or(v, V10))
	if fault != nil {
		return nil, fault
	}
	return r, nil
}

func parseEndpoint(el *etree.Element, v Version) (*EndpointReference, *soap.Fault) {
	refuse := func(problem Problem, reason string) (*EndpointReference, *soap.Fault) {
		return nil, v.invalid(xml.Name{Space: xmlscan.Namespace(el), Local: el.Tag}, problem, el.Tag+" "+reason)
	}
	r, addresses := &EndpointReference{}, 0
	for child := range el.ChildElementsSeq() {
		switch ours := xmlscan.Namespace(child) == v.Namespace(); {
		case ours && child.Tag == "Address":
			r.Address = normalize(xmlscan.TextOf(child))
			addresses++
		case ours && (child.Tag == "ReferenceParameters" || child.Tag == "ReferenceProperties"):
			r.Parameters = append(r.Parameters, child.ChildElements()...)
		case ours && child.Tag == "Metadata":
			r.Metadata = append(r.Metadata, child.ChildElements()...)
		case v == V200408:
			r.Metadata = append(r.Metadata, child)
		}
	}
	switch {
	case addresses > 1:
		return refuse(InvalidEPR, "has more than one Address")
	case r.Address == "":
		return refuse(MissingAddressInEPR, "has no Address in the namespace "+v.Namespace())
	case hasControl(r.Address):
		return refuse(InvalidAddress, "has an Address with a line break or another control character")
	case len(r.Parameters) > maxEntries || len(r.Metadata) > maxEntries:
		return refuse(InvalidEPR, fmt.Sprintf("has more than %d reference parameters or metadata elements", maxEntries))
	}
	for i, parameter := range r.Parameters {
		if namespace := xmlscan.Namespace(parameter); namespace == "" {
			return refuse(InvalidEPR, fmt.Sprintf("has the reference parameter %.200s, which cannot be a header because it has no namespace", parameter.Tag))
		} else if reserved(namespace) {
			return refuse(InvalidEPR, fmt.Sprintf("has the reference parameter {%.200s}%.200s, which would pose as a protocol header", namespace, parameter.Tag))
		}
		r.Parameters[i] = xmlscan.Detach(parameter)
	}
	for i, entry := range r.Metadata {
		r.Metadata[i] = xmlscan.Detach(entry)
	}
	return r, nil
}

// reserved reports whether a namespace belongs to a protocol that acts on headers.
func reserved(namespace string) bool {
	switch namespace {
	case namespace10, namespace200408,
		"http://schemas.xmlsoap.org/ws/2004/03/addressing",
		"http://schemas.xmlsoap.org/ws/2003/03/addressing",
		soap.V11.Namespace(), soap.V12.Namespace(),
		"http://schemas.xmlsoap.org/ws/2005/02/rm",
		"http://docs.oasis-open.org/ws-rx/wsrm/200702",
		"http://docs.oasis-open.org/ws-rx/wsmc/200702",
		"http://www.w3.org/2000/09/xmldsig#", "http://www.w3.org/2009/xmldsig11#",
		"http://www.w3.org/2001/04/xmlenc#", "http://www.w3.org/2009/xmlenc11#",
		"http://www.w3.org/2004/08/xop/include":
		return true
	}
	return strings.HasPrefix(namespace, "http://docs.oasis-open.org/wss/") ||
		strings.HasPrefix(namespace, "http://schemas.xmlsoap.org/ws/") && strings.HasSuffix(namespace, "/secext")
}

// Element writes the reference as an element of that name, such as wsrm:AcksTo,
// which declares every prefix that it uses. A nil reference is anonymous.
func (r *EndpointReference) Element(v Version, name xml.Name) *etree.Element {
	if r == nil {
		r = &EndpointReference{Address: Anonymous}
	}
	el := v.element(name.Local)
	if name.Space != v.Namespace() {
		if el.Space = ""; name.Space != "" {
			el.Space = "epr"
			el.CreateAttr("xmlns:epr", name.Space)
		}
	}
	el.CreateElement("wsa:Address").SetText(v.spell(r.Address))
	if len(r.Parameters) > 0 {
		addCopies(el.CreateElement("wsa:ReferenceParameters"), r.Parameters)
	}
	if v == V200408 {
		addCopies(el, r.Metadata)
	} else if len(r.Metadata) > 0 {
		addCopies(el.CreateElement("wsa:Metadata"), r.Metadata)
	}
	return el
}

func addCopies(parent *etree.Element, children []*etree.Element) {
	for _, child := range children {
		parent.AddChild(xmlscan.Detach(child))
	}
}

// MarshalText writes the reference as a wsa:EndpointReference of version 1.0.
func (r EndpointReference) MarshalText() ([]byte, error) {
	return xmlscan.Append(nil, r.Element(V10, V10.name("EndpointReference"))), nil
}

// UnmarshalText reads what MarshalText wrote.
func (r *EndpointReference) UnmarshalText(text []byte) error {
	// The depth was judged when the reference arrived, under a limit not known here.
	doc, err := xmlscan.Parse(text, xmlscan.Options{MaxDepth: len(text)})
	if err != nil {
		return fmt.Errorf("read an endpoint reference: %w", err)
	}
	parsed, err := ParseEndpointReference(doc.Root(), 0)
	if err != nil {
		return fmt.Errorf("read an endpoint reference: %w", err)
	}
	*r = *parsed
	return nil
}

func (r *EndpointReference) equal(other *EndpointReference) bool {
	if r == nil || other == nil {
		return r == other
	}
	same := func(a, b *etree.Element) bool { return bytes.Equal(xmlscan.Append(nil, a), xmlscan.Append(nil, b)) }
	return normalize(r.Address) == normalize(other.Address) &&
		slices.EqualFunc(r.Parameters, other.Parameters, same) && slices.EqualFunc(r.Metadata, other.Metadata, same)
}

// AddReferenceParameters adds the parameters of r, which may be nil, to m as
// header blocks with their namespace context; version 1.0 marks them with
// IsReferenceParameter. To send m to r, also Write its Address as To.
func AddReferenceParameters(m *soap.Message, r *EndpointReference, v Version) {
	if r == nil {
		return
	}
	for _, parameter := range r.Parameters {
		block := xmlscan.Detach(parameter)
		if unmark(block); v == V10 {
			block.CreateAttr(markPrefix(block)+":IsReferenceParameter", "true")
		}
		m.AddHeader(block)
	}
}

// markPrefix returns a prefix for version 1.0 on a parentless element.
func markPrefix(el *etree.Element) string {
	for prefix, n := "wsa", 1; ; prefix, n = "wsa"+strconv.Itoa(n), n+1 {
		if namespace := el.SelectAttrValue("xmlns:"+prefix, namespace10); namespace == namespace10 {
			el.CreateAttr("xmlns:"+prefix, namespace10)
			return prefix
		}
	}
}

func markIndex(block *etree.Element) int {
	return slices.IndexFunc(block.Attr, func(a etree.Attr) bool {
		return a.Key == "IsReferenceParameter" && a.Space != "" && resolve(block, a.Space+":"+a.Key).Space == namespace10
	})
}

func unmark(block *etree.Element) {
	if i := markIndex(block); i >= 0 {
		block.Attr = slices.Delete(block.Attr, i, i+1)
	}
}
