package wsrm

import (
	"errors"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
)

// maxIdentifier bounds what a peer's identifier costs to keep.
const maxIdentifier = 1024

// Sequence is the header that gives a message its place.
type Sequence struct {
	Identifier    string
	MessageNumber int64
	// LastMessage exists in 1.0 only.
	LastMessage bool
}

// SequenceAcknowledgement lists everything that a destination has accepted.
type SequenceAcknowledgement struct {
	Identifier string
	Ranges     Ranges
	// Final exists in 1.1 only.
	Final bool
}

// Headers are a message's reliable messaging headers.
type Headers struct {
	Version          Version
	Sequence         *Sequence
	Acknowledgements []SequenceAcknowledgement
	// AckRequested holds identifiers.
	AckRequested []string

	// binding is the name of a header that asks for a sequence tied to a
	// security context.
	binding string
}

// Take reads and removes the reliable messaging headers of m. Version is zero
// if there are none. An error is a *soap.Fault.
func Take(m *soap.Message) (h Headers, err error) {
	var blocks []*etree.Element
	for _, block := range m.Headers() {
		v := versionOf(xmlscan.Namespace(block))
		if v == 0 {
			continue
		}
		if role := m.Role(block); role != soap.RoleUltimateReceiver && role != soap.RoleNext {
			continue
		}
		if h.Version != 0 && h.Version != v {
			return h, malformed("The message has headers of both versions of WS-ReliableMessaging.")
		}
		h.Version, blocks = v, append(blocks, block)
		if err := h.read(block); err != nil {
			return h, err
		}
	}
	for _, block := range blocks {
		m.RemoveHeader(block)
	}
	return h, nil
}

func (h *Headers) read(block *etree.Element) error {
	v := h.Version
	switch block.Tag {
	case "Sequence":
		if h.Sequence != nil {
			return malformed("The message has two wsrm:Sequence headers.")
		}
		id, err := v.identifierIn(block)
		if err != nil {
			return err
		}
		h.Sequence = &Sequence{Identifier: id, LastMessage: v == V10 && v.child(block, "LastMessage") != nil}
		h.Sequence.MessageNumber, err = v.messageNumber(id, "MessageNumber", v.text(block, "MessageNumber"))
		return err
	case "SequenceAcknowledgement":
		ack, err := v.readAcknowledgement(block)
		h.Acknowledgements = append(h.Acknowledgements, ack)
		return err
	case "AckRequested":
		id, err := v.identifierIn(block)
		h.AckRequested = append(h.AckRequested, id)
		return err
	case "UsesSequenceSTR", "UsesSequenceSSL":
		h.binding = block.Tag
	}
	return nil
}

// readAcknowledgement takes children in any order, for gSOAP, and an Identifier
// alone, for CXF. A Nack acknowledges nothing.
func (v Version) readAcknowledgement(block *etree.Element) (ack SequenceAcknowledgement, err error) {
	if ack.Identifier, err = v.identifierIn(block); err != nil {
		return ack, err
	}
	ack.Final = v.child(block, "Final") != nil
	var ranges Ranges
	for _, el := range xmlscan.Children(block, v.Namespace(), "AcknowledgementRange") {
		lower, lowerErr := parseNumber(el.SelectAttrValue("Lower", ""))
		upper, upperErr := parseNumber(el.SelectAttrValue("Upper", ""))
		if lowerErr != nil || upperErr != nil || lower < 0 || upper < lower {
			return ack, v.invalidAcknowledgement(ack, "An AcknowledgementRange needs numbers with Lower no greater than Upper.")
		}
		if upper > 0 { // 0-0 is how 1.0 says "none"
			ranges = append(ranges, Range{max(lower, 1), upper})
		}
	}
	ack.Ranges = union(ranges, nil)
	return ack, nil
}

func (v Version) child(parent *etree.Element, local string) *etree.Element {
	return xmlscan.Child(parent, v.Namespace(), local)
}

func (v Version) text(parent *etree.Element, local string) string {
	if el := v.child(parent, local); el != nil {
		return xmlscan.TextOf(el)
	}
	return ""
}

func (v Version) identifierIn(parent *etree.Element) (string, error) {
	id := v.text(parent, "Identifier")
	if id == "" || len(id) > maxIdentifier {
		return "", malformed("wsrm:%s needs an Identifier, of at most %d bytes.", parent.Tag, maxIdentifier)
	}
	return id, nil
}

func parseNumber(text string) (int64, error) {
	return strconv.ParseInt(strings.TrimSpace(text), 10, 64)
}

func (v Version) messageNumber(identifier, name, text string) (int64, error) {
	n, err := parseNumber(text)
	switch {
	case errors.Is(err, strconv.ErrRange) && n > 0:
		return 0, v.sequenceFault(MessageNumberRollover, identifier, "wsrm:"+name+" is above the highest, 9223372036854775807.")
	case err != nil || n < 1:
		return 0, malformed("wsrm:%s is %.40q, but message numbers count from 1.", name, text)
	}
	return n, nil
}

// Write adds the headers to m.
func Write(m *soap.Message, h Headers) {
	v := h.Version
	if s := h.Sequence; s != nil {
		el := v.identified("Sequence", s.Identifier)
		addText(el, "MessageNumber", formatNumber(s.MessageNumber))
		if s.LastMessage && v == V10 {
			el.CreateElement("wsrm:LastMessage")
		}
		m.Version.SetMustUnderstand(el, true)
		m.AddHeader(el)
	}
	for _, ack := range h.Acknowledgements {
		m.AddHeader(v.acknowledgement(ack))
	}
	for _, id := range h.AckRequested {
		m.AddHeader(v.identified("AckRequested", id))
	}
}

// acknowledgement never writes a Nack: Metro reads one as acknowledging every
// other number.
func (v Version) acknowledgement(ack SequenceAcknowledgement) *etree.Element {
	el, ranges := v.identified("SequenceAcknowledgement", ack.Identifier), ack.Ranges
	if len(ranges) == 0 && v == V10 {
		ranges = Ranges{{0, 0}}
	} else if len(ranges) == 0 {
		el.CreateElement("wsrm:None")
	}
	for _, r := range ranges {
		child := el.CreateElement("wsrm:AcknowledgementRange")
		child.CreateAttr("Lower", formatNumber(r.Lower))
		child.CreateAttr("Upper", formatNumber(r.Upper))
	}
	if ack.Final && v != V10 {
		el.CreateElement("wsrm:Final")
	}
	return el
}
