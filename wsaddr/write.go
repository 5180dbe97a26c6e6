package wsaddr

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/soap"
)

// Write makes the addressing headers of m say h, in h.Version; a zero Version
// removes them. It replaces what differs and leaves the rest, so a message that
// already says h keeps its bytes. Once it changes anything, no addressing header
// is left mustUnderstand: a plain service may not know them. An empty h.Action
// means m.Action, and m.Action ends up equal to the action written.
//
// A block for which m.Signed is true stays as it is, whatever h says. It also
// holds the other blocks to its version, and keeps Action from being removed.
//
// Writing 2004/08 adds what that version demands: To; an anonymous ReplyTo on a
// message that has a MessageID and is no reply, unless it was 2004/08 already;
// and a MessageID beside a ReplyTo or FaultTo. It leaves out a ReplyTo or
// FaultTo of None, which that version cannot express.
func Write(m *soap.Message, h Headers) {
	blocks := blocksOf(m)
	current, fault := read(blocks)
	h.Action = cmp.Or(h.Action, m.Action, current.Action)

	var signed [properties]bool
	for _, b := range blocks {
		if m.Signed(b.el) {
			if h.Version == 0 {
				h = Headers{Action: current.Action}
			}
			h.Version, signed[b.property] = b.version, true
		}
	}
	if signed[action] {
		h.Action = current.Action
	} else if h.Version != 0 && h.Version != current.Version {
		h.Action = h.Version.translate(h.Action)
	}
	m.Action = h.Action

	sameForm := fault == nil && current.Version == h.Version
	if sameForm && (h.Version == 0 || current.equal(&h)) {
		return
	}
	if h.Version == V200408 {
		h.complete200408(&current)
	}
	if sameForm && current.equal(&h) {
		return
	}

	var keep [properties]bool
	for p := range properties {
		keep[p] = signed[p] || sameForm && current.equalIn(&h, p)
	}
	for _, b := range slices.Backward(blocks) {
		switch {
		case signed[b.property] && m.Signed(b.el):
		case keep[b.property] && (!signed[b.property] || b.property == relatesTo && b.version == h.Version):
			m.Version.SetMustUnderstand(b.el, false)
		default:
			m.RemoveHeader(b.el)
		}
	}
	if h.Version != V10 {
		for _, el := range m.Headers() {
			if markIndex(el) >= 0 && !m.Signed(el) {
				unmark(el)
			}
		}
	}
	for p := range properties {
		if h.Version != 0 && !keep[p] {
			h.add(m, p)
		}
	}
}

func (h *Headers) complete200408(current *Headers) {
	h.To = cmp.Or(h.To, Anonymous)
	if h.FaultTo.IsNone() {
		h.FaultTo = nil
	}
	if h.ReplyTo.IsNone() {
		h.ReplyTo = nil
	} else if h.ReplyTo == nil && h.MessageID != "" && len(h.RelatesTo) == 0 && current.Version != V200408 {
		h.ReplyTo = &EndpointReference{Address: Anonymous}
	}
	if h.MessageID == "" && (h.ReplyTo != nil || h.FaultTo != nil) {
		if h.MessageID = current.MessageID; h.MessageID == "" {
			h.MessageID = NewMessageID()
		}
	}
}

func (h *Headers) equal(other *Headers) bool {
	for p := range properties {
		if !h.equalIn(other, p) {
			return false
		}
	}
	return true
}

func (h *Headers) equalIn(other *Headers, p property) bool {
	text, reference := h.fields(p)
	otherText, otherReference := other.fields(p)
	switch {
	case p == to:
		return normalize(h.To) == normalize(other.To)
	case text != nil:
		return *text == *otherText
	case reference != nil:
		return (*reference).equal(*otherReference)
	}
	return slices.Equal(h.RelatesTo, other.RelatesTo)
}

func (h *Headers) add(m *soap.Message, p property) {
	v := h.Version
	switch text, reference := h.fields(p); {
	case p == relatesTo:
		for _, r := range h.RelatesTo {
			if r.ID != "" {
				m.AddHeader(r.element(v))
			}
		}
	case p == to && h.To != "":
		m.AddHeader(v.textElement("To", v.spell(h.To)))
	case text != nil && *text != "":
		m.AddHeader(v.textElement(p.String(), *text))
	case reference != nil && *reference != nil:
		m.AddHeader((*reference).Element(v, v.name(p.String())))
	}
}

// element writes the type as the IRI of 1.0 or the QName of 2004/08. Neither
// standard maps one to the other; here an IRI is a namespace and then a name.
func (r Relationship) element(v Version) *etree.Element {
	el := v.textElement("RelatesTo", r.ID)
	if r.Type == "" || r.Type == namespace10+"/reply" {
		return el
	}
	namespace, local, isQName := strings.Cut(strings.TrimPrefix(r.Type, "{"), "}")
	switch {
	case v != V200408 && !isQName:
		el.CreateAttr("RelationshipType", r.Type)
		return el
	case v != V200408:
		if strings.TrimRight(namespace, "/#:") == namespace {
			namespace += "/"
		}
		el.CreateAttr("RelationshipType", namespace+local)
		return el
	case !isQName:
		namespace = strings.TrimRightFunc(r.Type, func(c rune) bool {
			return unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("-._", c)
		})
		local = strings.TrimLeft(r.Type[len(namespace):], "-.0123456789")
		namespace, local = strings.TrimSuffix(r.Type, local), cmp.Or(local, "_")
	}
	if namespace != "" {
		el.CreateAttr("xmlns:rel", namespace)
		local = "rel:" + local
	}
	el.CreateAttr("RelationshipType", local)
	return el
}

// element returns an element of the version that declares its own prefix.
func (v Version) element(local string) *etree.Element {
	el := etree.NewElement(local)
	el.Space = "wsa"
	el.CreateAttr("xmlns:wsa", v.Namespace())
	return el
}

func (v Version) textElement(local, text string) *etree.Element {
	el := v.element(local)
	el.CreateText(text)
	return el
}
