package wsaddr

import (
	"encoding/xml"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// Headers are a message's addressing properties. What the message does not
// state is empty or nil; no default is filled in.
type Headers struct {
	Version               Version
	To, Action, MessageID string
	RelatesTo             []Relationship
	From, ReplyTo         *EndpointReference
	FaultTo               *EndpointReference
}

// Relationship ties a message to an earlier one.
type Relationship struct {
	// ID is the earlier message's MessageID.
	ID string
	// Type is empty for a reply. Otherwise it is an IRI or, from 2004/08, a QName
	// written as {namespace}local.
	Type string
}

// property is a header block's place in the order of writing.
type property int

const (
	action property = iota
	messageID
	relatesTo
	to
	from
	replyTo
	faultTo
	properties
)

func (p property) String() string {
	return [...]string{"Action", "MessageID", "RelatesTo", "To", "From", "ReplyTo", "FaultTo"}[p]
}

// propertyOf returns the property of a local name, or -1.
func propertyOf(local string) property {
	for p := range properties {
		if p.String() == local {
			return p
		}
	}
	return -1
}

// fields returns where h keeps a property; for relatesTo both are nil.
func (h *Headers) fields(p property) (*string, **EndpointReference) {
	switch p {
	case action:
		return &h.Action, nil
	case messageID:
		return &h.MessageID, nil
	case to:
		return &h.To, nil
	case from:
		return nil, &h.From
	case replyTo:
		return nil, &h.ReplyTo
	case faultTo:
		return nil, &h.FaultTo
	}
	return nil, nil
}

// block is an addressing header block that is targeted at this node.
type block struct {
	el       *etree.Element
	version  Version
	property property
}

func blocksOf(m *soap.Message) []block {
	var blocks []block
	for _, el := range m.Headers() {
		p := propertyOf(el.Tag)
		if p < 0 {
			continue
		}
		v := versionOf(xmlscan.Namespace(el))
		if role := m.Role(el); v != 0 && (role == soap.RoleUltimateReceiver || role == soap.RoleNext) {
			if blocks == nil {
				blocks = make([]block, 0, properties)
			}
			blocks = append(blocks, block{el, v, p})
		}
	}
	return blocks
}

// Read returns the addressing headers of m that are targeted at the next node or
// the ultimate receiver. Version is zero if there are none. Only Action is
// demanded, and it must equal a non-empty m.Action.
//
// An error is a *soap.Fault. It comes with all that could be read, so that the
// fault can relate to the message; a reference that was refused is nil.
func Read(m *soap.Message) (Headers, error) {
	h, fault := read(blocksOf(m))
	switch {
	case fault != nil || h.Version == 0:
	case h.Action == "":
		fault = h.Version.HeaderRequired("Action", "the message has WS-Addressing headers but no wsa:Action")
	case m.Action != "" && m.Action != h.Action:
		fault = h.Version.InvalidHeader("Action", ActionMismatch,
			fmt.Sprintf("wsa:Action is %.200q but the HTTP action is %.200q; make them equal or leave the HTTP action empty", h.Action, m.Action))
	}
	if fault != nil {
		fault.Version = m.Version
		return h, fault
	}
	return h, nil
}

func read(blocks []block) (h Headers, first *soap.Fault) {
	if len(blocks) == 0 {
		return h, nil
	}
	h.Version = blocks[0].version
	var seen [properties]bool
	for _, b := range blocks {
		var fault *soap.Fault
		switch repeated := seen[b.property] && b.property != relatesTo; {
		case b.version == h.Version && !repeated:
			seen[b.property] = true
			fault = h.readBlock(b)
		case first != nil:
		case b.version != h.Version:
			fault = h.Version.invalid(b.version.name(b.el.Tag), "", fmt.Sprintf(
				"the message mixes WS-Addressing %s (%s) with %s (%s); use one version", h.Version, blocks[0].el.Tag, b.version, b.el.Tag))
		default:
			fault = h.Version.repeated(b.property)
		}
		if first == nil {
			first = fault
		}
	}
	return h, first
}

func (v Version) repeated(p property) *soap.Fault {
	reason := "the message has more than one wsa:" + p.String() + " header"
	if p == action || p == messageID || p == to {
		reason += "; the likely cause is a client that adds addressing twice, as zeep does with WsAddressingPlugin when the WSDL already names actions: remove the plugin"
	}
	return v.InvalidHeader(p.String(), InvalidCardinality, reason)
}

func (h *Headers) readBlock(b block) (fault *soap.Fault) {
	text, reference := h.fields(b.property)
	if reference != nil {
		*reference, fault = parseEndpoint(b.el, h.Version)
		return fault
	}
	value := xmlscan.TextOf(b.el)
	switch {
	case hasControl(value):
		return h.Version.InvalidHeader(b.el.Tag, "", "wsa:"+b.el.Tag+" holds a line break or another control character, which a URI cannot")
	case b.property == to:
		h.To = normalize(value)
	case text != nil:
		*text = value
	case len(h.RelatesTo) == maxEntries:
		return h.Version.InvalidHeader(b.el.Tag, InvalidCardinality, fmt.Sprintf("the message has more than %d wsa:RelatesTo headers", maxEntries))
	default:
		h.RelatesTo = append(h.RelatesTo, Relationship{ID: value, Type: relationshipType(b)})
	}
	return nil
}

func relationshipType(b block) string {
	value, _ := xmlscan.Attr(b.el, "", "RelationshipType")
	if value = strings.TrimSpace(value); value == "" || value == namespace10+"/reply" {
		return ""
	}
	if b.version == V10 {
		return value
	}
	switch name := resolve(b.el, value); {
	case name == V200408.name("Reply"):
		return ""
	case name.Space == "":
		return value
	default:
		return "{" + name.Space + "}" + name.Local
	}
}

// resolve reads a QName at el. It is zero if the prefix is not declared.
func resolve(el *etree.Element, qname string) xml.Name {
	name, _ := xmlscan.Resolve(el, qname)
	return name
}

func hasControl(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] == 0x7f {
			return true
		}
	}
	return false
}
