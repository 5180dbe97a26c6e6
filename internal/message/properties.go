// Package message reads and writes the gateway's own header, m:Properties, and
// the opaque payloads and receipts that go with it.
package message

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/notification"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
)

// Namespace is that of everything here.
const Namespace = "urn:soapgate:message:1"

// Name is the header's.
var Name = xml.Name{Space: Namespace, Local: "Properties"}

// Each of a message's ids costs a row in the store.
const (
	maxRepeats = 32
	maxText    = 1024
)

// order is that in which the properties are written.
var order = strings.Fields(`Id Length Type CorrelationId Priority Retry SenderEPR DestinationEPR OriginalId SequenceNo
	Signature EncryptionAlgorithm Characterset Form OpChar UserProperty Flags TimeToLive Hop`)

// Properties is what a header says. The zero value stands for none.
type Properties struct {
	ID, Type string
	// Length, Priority and Retry are nil unless they are given.
	Length, Priority, Retry     *int64
	CorrelationIDs, OriginalIDs []string
	Sender, Destination         *wsaddr.EndpointReference
	// Broadcast stands for a nil Destination.
	Broadcast  bool
	SequenceNo int64
	User       []notification.UserProperty
	TimeToLive time.Time
	Hops       []Hop
	// Stage is the id of the group at the gateway before, which tells it from
	// others that have the same CorrelationId.
	Stage string

	Guaranteed, Acknowledge, Transactional, Last, Abort bool

	// Element is the header block.
	Element *etree.Element
}

// Hop is a gateway that a message has passed.
type Hop struct {
	Node          string    `json:"node"`
	Time          time.Time `json:"time"`
	CorrelationID string    `json:"correlation_id,omitempty"`
}

// Fault returns the fault for what is wrong with a property.
func Fault(property, format string, args ...any) *soap.Fault {
	return &soap.Fault{
		Code: soap.Sender, Subcodes: []xml.Name{{Space: Namespace, Local: "InvalidProperty"}},
		Reason: "m:" + property + " " + fmt.Sprintf(format, args...) + ".",
	}
}

// Read returns m's properties. An error is a *soap.Fault, and comes with all that
// could be read.
func Read(m *soap.Message) (p Properties, err error) {
	for _, block := range m.Headers() {
		if !xmlscan.Is(block, Namespace, Name.Local) {
			continue
		} else if p.Element != nil {
			return p, Fault(Name.Local, "is given twice")
		}
		p, err = Parse(block)
	}
	return p, err
}

// Parse is Read for an element, which may be nil.
func Parse(block *etree.Element) (p Properties, err error) {
	if p.Element = block; block == nil {
		return p, nil
	}
	counts := map[string]int{}
	for child := range block.ChildElementsSeq() {
		name, most := child.Tag, 1
		if slices.Contains([]string{"CorrelationId", "OriginalId", "Hop"}, name) {
			most = maxRepeats
		} else if name == "UserProperty" {
			most = 8 * maxRepeats
		}
		switch counts[name]++; {
		case xmlscan.Namespace(child) != Namespace || !slices.Contains(order, name):
			err = cmp.Or(err, error(Fault(Name.Local, "has {%.200s}%.200s, which is no property", xmlscan.Namespace(child), name)))
		case counts[name] > most:
			err = cmp.Or(err, error(Fault(name, "is repeated; the limit is %d", most)))
		default:
			if problem := p.read(child); problem != "" {
				err = cmp.Or(err, error(Fault(name, "%s", problem)))
			}
		}
	}
	return p, err
}

func (p *Properties) read(el *etree.Element) (problem string) {
	text := xmlscan.TextOf(el)
	number := func(least, most int64) *int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < least || n > most {
			problem = fmt.Sprintf("is %.40q, but must be a whole number from %d to %d", text, least, most)
			return nil
		}
		return &n
	}
	id := func() string {
		if text == "" || len(text) > maxText {
			problem = fmt.Sprintf("must have from 1 to %d bytes", maxText)
			return ""
		}
		return text
	}
	reference := func() *wsaddr.EndpointReference {
		r, err := wsaddr.ParseEndpointReference(el, 0)
		if f, ok := errors.AsType[*soap.Fault](err); ok {
			problem = "is not an endpoint reference: " + f.Reason
		}
		return r
	}
	switch el.Tag {
	case "Id":
		p.ID = id()
	case "Type":
		p.Type = id()
	case "Length":
		p.Length = number(0, math.MaxInt64)
	case "Priority":
		p.Priority = number(0, 9)
	case "Retry":
		p.Retry = number(0, math.MaxInt32)
	case "SequenceNo":
		p.SequenceNo = *cmp.Or(number(1, math.MaxInt64-1), new(int64))
	case "CorrelationId":
		p.CorrelationIDs = append(p.CorrelationIDs, id())
	case "OriginalId":
		p.OriginalIDs = append(p.OriginalIDs, id())
	case "SenderEPR":
		p.Sender = reference()
	case "DestinationEPR":
		null, _ := xmlscan.Attr(el, nsXSI, "nil")
		if p.Broadcast = slices.Contains([]string{"true", "1"}, strings.TrimSpace(null)); !p.Broadcast {
			p.Destination = reference()
		}
	case "UserProperty":
		name, _ := xmlscan.Attr(el, "", "name")
		if p.User = append(p.User, notification.UserProperty{Name: name, Value: text}); name == "" {
			return "has no name"
		}
	case "Flags":
		return p.readFlags(text)
	case "TimeToLive":
		p.TimeToLive, problem = readTime(text)
	case "Hop":
		hop := Hop{Node: el.SelectAttrValue("node", ""), CorrelationID: el.SelectAttrValue("correlationId", "")}
		if hop.Time, problem = readTime(el.SelectAttrValue("time", "")); hop.Node == "" {
			return "has no node"
		}
		p.Hops, p.Stage = append(p.Hops, hop), hop.CorrelationID
	}
	return problem
}

const nsXSI = "http://www.w3.org/2001/XMLSchema-instance"

func (p *Properties) readFlags(text string) string {
	flags := map[string]*bool{"guaranteed": &p.Guaranteed, "acknowledge": &p.Acknowledge, "transactional": &p.Transactional, "last": &p.Last, "abort": &p.Abort}
	for flag := range strings.FieldsSeq(text) {
		if flags[flag] == nil {
			return fmt.Sprintf("has %.40q; the flags are guaranteed, acknowledge, transactional, last and abort", flag)
		}
		*flags[flag] = true
	}
	return ""
}

func readTime(text string) (time.Time, string) {
	for _, zone := range []string{"", "Z"} { // without one, it is UTC
		if t, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(text)+zone); err == nil {
			return t, ""
		}
	}
	return time.Time{}, fmt.Sprintf("has the time %.40q, which is not a dateTime such as 2027-01-04T09:00:00Z", text)
}

// Group is the id of the group that governs the message's order, or "".
func (p *Properties) Group() string {
	if len(p.CorrelationIDs) == 0 || p.SequenceNo == 0 && !p.Transactional && !p.Abort {
		return ""
	}
	return p.CorrelationIDs[0]
}

// Check compares the properties with each other and with the message, at its arrival.
func (p *Properties) Check(m *soap.Message, h wsaddr.Headers, now time.Time) error {
	switch {
	case p.ID != "" && h.MessageID != "" && p.ID != h.MessageID:
		return Fault("Id", "is %.200q, but wsa:MessageID is %.200q", p.ID, h.MessageID)
	case p.Sender != nil && h.From != nil && p.Sender.Address != h.From.Address:
		return Fault("SenderEPR", "is %.200q, but wsa:From is %.200q", p.Sender.Address, h.From.Address)
	case !p.TimeToLive.IsZero() && !p.TimeToLive.After(now):
		return Fault("TimeToLive", "is %s, which is past", p.TimeToLive.UTC().Format(time.RFC3339))
	case len(p.CorrelationIDs) == 0 && (p.Transactional || p.Abort):
		return Fault("CorrelationId", "is missing, and the flags need a group")
	case len(p.Hops) == maxRepeats || len(p.CorrelationIDs) == maxRepeats:
		return Fault("Hop", "or m:CorrelationId is given %d times, which leaves no room for this gateway's", maxRepeats)
	case p.Length != nil && *p.Length < payloadSize(m):
		return Fault("Length", "is %d, but the payload alone has %d bytes", *p.Length, payloadSize(m))
	}
	return nil
}
