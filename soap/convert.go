package soap

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
)

// Convert changes the message's version in place: the envelope, the SOAP
// attributes of header blocks, a fault, and the MIME labels. Any other payload
// keeps its bytes and its namespace context. A zero v changes nothing.
//
// SOAP 1.1 has no relay, and SOAP 1.2 allows no encodingStyle on the Envelope,
// Header or Body; these are dropped.
//
// If converting would break a signature in the message, Convert returns a
// *Fault and changes nothing.
func (m *Message) Convert(v Version) error {
	old := m.Version
	if v == 0 || v.orDefault() == old {
		return nil
	}
	v = v.orDefault()
	if el := m.signedAndVersioned(); el != nil {
		return &Fault{Code: Sender, Version: old, Reason: fmt.Sprintf(
			"the message cannot be converted from SOAP %s to %s without breaking the signature on %s", old, v, describe(nameOf(el)))}
	}
	fault := m.Fault()
	if fault != nil && fault.Cause != nil {
		return fault.Cause
	}

	prefix := m.freePrefix()
	m.envelope.CreateAttr("xmlns:"+prefix, v.Namespace())
	for _, block := range m.Headers() {
		m.convertBlock(block, v)
	}
	for _, el := range [...]*etree.Element{m.envelope, m.header, m.body} {
		if el != nil {
			el.Space = prefix
			removeAttr(el, v.Namespace(), "encodingStyle")
			removeAttr(el, old.Namespace(), "encodingStyle")
		}
	}
	m.Version, m.received = v, nil

	p := pruner{namespace: old.Namespace(), scope: map[string]*bool{}}
	if fault == nil {
		p.opaque = m
		p.prune(m.envelope)
		return nil
	}
	m.setFault(fault)
	p.prune(m.envelope)
	m.writeBody()
	return nil
}

// signedAndVersioned returns a signed element that names the SOAP version.
func (m *Message) signedAndVersioned() *etree.Element {
	ids := m.signedIDs()
	if len(ids) == 0 {
		return nil
	}
	if hasID(m.body, ids) {
		return m.body
	}
	for _, block := range m.Headers() {
		if hasID(block, ids) && slices.ContainsFunc(block.Attr, func(a etree.Attr) bool {
			return a.Space != "" && lookup(block, a.Space) == m.Version.Namespace()
		}) {
			return block
		}
	}
	return nil
}

// freePrefix returns a prefix that none of the envelope's own elements declares.
func (m *Message) freePrefix() string {
	prefix := envelopePrefix
	for n := 1; lookup(m.body, prefix) != "" || lookup(m.header, prefix) != ""; n++ {
		prefix = envelopePrefix + strconv.Itoa(n)
	}
	return prefix
}

func (m *Message) convertBlock(block *etree.Element, v Version) {
	role, mandatory := m.Role(block), m.IsMandatory(block)
	style, _ := qualifiedAttr(block, m.Version.Namespace(), "encodingStyle")
	// Attributes of the new version meant nothing so far, and must not come to life.
	for _, local := range [...]string{"mustUnderstand", "role", "actor", "relay", "encodingStyle"} {
		removeAttr(block, namespace11, local)
		removeAttr(block, namespace12, local)
	}
	v.SetRole(block, role)
	v.SetMustUnderstand(block, mandatory)
	// SOAP 1.1 lists styles, most specific first; SOAP 1.2 takes one.
	if styles := strings.Fields(style); len(styles) > 0 {
		v.setAttr(block, "encodingStyle", styles[0])
	}
}

// pruner removes the declarations of a namespace that nothing uses: gSOAP takes
// the SOAP version from what is declared. Text that looks like a QName is a use.
type pruner struct {
	namespace string
	opaque    *Message         // if set, its Body is bytes
	scope     map[string]*bool // whether the declaration in scope for a prefix is used
}

func (p *pruner) prune(el *etree.Element) {
	shadowed := map[string]*bool{}
	for _, a := range el.Attr {
		if prefix, ok := xmlscan.DeclaredPrefix(&a); ok {
			shadowed[prefix] = p.scope[prefix]
			if p.scope[prefix] = nil; a.Value == p.namespace {
				p.scope[prefix] = new(bool)
			}
		}
	}

	p.use(el.Space)
	for _, a := range el.Attr {
		if _, ok := xmlscan.DeclaredPrefix(&a); !ok {
			if a.Space != "" {
				p.use(a.Space)
			}
			p.useText([]byte(a.Value))
		}
	}
	if p.opaque != nil && el == p.opaque.body {
		p.useBody()
	} else {
		for _, child := range el.Child {
			switch t := child.(type) {
			case *etree.Element:
				p.prune(t)
			case *etree.CharData:
				p.useText([]byte(t.Data))
			}
		}
	}

	el.Attr = slices.DeleteFunc(el.Attr, func(a etree.Attr) bool {
		prefix, ok := xmlscan.DeclaredPrefix(&a)
		if !ok || a.Value != p.namespace || *p.scope[prefix] {
			return false
		}
		// An outer default namespace must not show through.
		return prefix != "" || lookup(el.Parent(), "") == "" || lookup(el.Parent(), "") == p.namespace
	})
	for prefix, used := range shadowed {
		p.scope[prefix] = used
	}
}

func (p *pruner) use(prefix string) {
	if used := p.scope[prefix]; used != nil {
		*used = true
	}
}

// useText counts the name before each colon as a prefix.
func (p *pruner) useText(text []byte) {
	for {
		colon := bytes.IndexByte(text, ':')
		if colon < 0 {
			return
		}
		start := colon
		for start > 0 && isNameByte(text[start-1]) {
			start--
		}
		if used := p.scope[string(text[start:colon])]; used != nil && start < colon {
			*used = true
		}
		text = text[colon+1:]
	}
}

func isNameByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '-' || c == '.' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (p *pruner) useBody() {
	p.useText(p.opaque.content)
	if p.scope[""] == nil {
		return
	}
	for s := p.opaque.bodyScanner(); ; {
		kind, err := s.Next()
		if err != nil || kind == xmlscan.StartElement && len(s.Prefix()) == 0 && s.Namespace() == p.namespace {
			p.use("")
			return
		}
		if kind == xmlscan.EOF {
			return
		}
	}
}
