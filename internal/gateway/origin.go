package gateway

import (
	"cmp"
	"encoding/xml"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/soapgate/soapgate/internal/jms"
	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsdl"
	"github.com/soapgate/soapgate/wsrm"
)

// origin is what it takes to answer a message. It is stored with it.
type origin struct {
	SOAP       soap.Version              `json:"soap,omitempty"`
	Addressing wsaddr.Version            `json:"wsa,omitempty"`
	MessageID  string                    `json:"id,omitempty"`
	ReplyTo    *wsaddr.EndpointReference `json:"reply_to,omitempty"`
	FaultTo    *wsaddr.EndpointReference `json:"fault_to,omitempty"`
	OneWay     bool                      `json:"one_way,omitempty"`
	Partner    string                    `json:"partner,omitempty"`
	// CBC says that the caller encrypted with AES-CBC, and may know nothing else.
	CBC bool `json:"cbc,omitempty"`
	// Sequence and Number are a request's place in a WS-RM sequence.
	Sequence string `json:"sequence,omitempty"`
	Number   int64  `json:"number,omitempty"`

	// These come from the message itself.
	action    string
	operation wsdl.Operation
	trace     string
}

func (c *call) origin() *origin {
	o := &origin{
		Addressing: c.wsa.Version, MessageID: c.id(), ReplyTo: unlessDefault(c.wsa.ReplyTo), FaultTo: c.wsa.FaultTo,
		Partner: c.partner, action: c.action, operation: c.operation, trace: traceParent(c.r.Context()),
	}
	o.CBC = c.secured != nil && c.secured.CBC
	if c.message != nil {
		o.SOAP = c.message.Version
	}
	if c.route != nil {
		o.OneWay = c.route.oneWay(&c.request)
	}
	if o.ReplyTo != nil && jms.IsDestination(o.ReplyTo.Address) { // the service answers there itself
		o.ReplyTo = nil
	}
	if s := c.rm.Sequence; s != nil && !o.OneWay {
		o.Sequence, o.Number = s.Identifier, s.MessageNumber
	}
	return o
}

// unlessDefault spares the store a plain anonymous reference.
func unlessDefault(to *wsaddr.EndpointReference) *wsaddr.EndpointReference {
	if to != nil && to.IsAnonymous() && len(to.Parameters) == 0 {
		return nil
	}
	return to
}

// elsewhere reports whether to is an address that has to be called.
func elsewhere(to *wsaddr.EndpointReference) bool { return !to.IsAnonymous() && !to.IsNone() }

// waits reports whether the caller stays on its connection for the reply.
func (o *origin) waits() bool { return !o.OneWay && o.ReplyTo.IsAnonymous() }

// faultTo is where faults go (WS-Addressing 1.0 Core, 3.4).
func (o *origin) faultTo() *wsaddr.EndpointReference {
	switch {
	case o.OneWay:
		return o.FaultTo
	case o.FaultTo == nil, o.FaultTo.IsAnonymous() && !o.waits(): // the HTTP response is long gone
		return o.ReplyTo
	}
	return o.FaultTo
}

// destination is where a target's answer goes.
func (o *origin) destination(m *soap.Message) *wsaddr.EndpointReference {
	switch {
	case m.Fault() != nil:
		return o.faultTo()
	case o.OneWay:
		return nil
	}
	return o.ReplyTo
}

// reply puts a target's answer into the caller's terms. id is its MessageID
// unless it has one.
func (o *origin) reply(m *soap.Message, id string) error {
	if err := m.Convert(o.SOAP); err != nil {
		return withCause(receiverFault(0, "The service's answer cannot be converted to SOAP %s.", o.SOAP), err)
	}
	given, _ := wsaddr.Read(m) // whatever is wrong with them is replaced
	if o.Addressing == 0 {
		// JAX-WS fails on mandatory addressing headers that it did not ask for.
		wsaddr.Write(m, wsaddr.Headers{})
		return nil
	}
	to := o.destination(m)
	if to.IsNone() {
		to = nil
	}
	o.address(m, given, to, cmp.Or(given.Action, o.replyAction(m)), id)
	return nil
}

func (o *origin) replyAction(m *soap.Message) string {
	f := m.Fault()
	if f == nil {
		return cmp.Or(o.operation.OutputAction, o.action+"Response")
	}
	for _, detail := range f.Detail {
		if action, ok := o.operation.FaultAction(xml.Name{Space: xmlscan.Namespace(detail), Local: detail.Tag}); ok {
			return action
		}
	}
	return o.Addressing.FaultAction(f)
}

// fault makes the message for one of the gateway's own faults.
func (o *origin) fault(f *soap.Fault, to *wsaddr.EndpointReference, id string) *soap.Message {
	m := f.Message(o.SOAP)
	if o.Addressing != 0 {
		o.address(m, wsaddr.Headers{}, to, o.Addressing.FaultAction(f), id)
	}
	return m
}

// address makes m, whose headers are h, a reply to the caller's message.
func (o *origin) address(m *soap.Message, h wsaddr.Headers, to *wsaddr.EndpointReference, action, id string) {
	if h.Version == 0 || !to.IsAnonymous() {
		h.MessageID = cmp.Or(h.MessageID, id)
	}
	h.Version, h.Action = o.Addressing, action
	if !to.IsAnonymous() {
		h.To = to.Address
	} else if h.To != wsaddr.Anonymous {
		h.To = ""
	}
	h.RelatesTo = slices.DeleteFunc(h.RelatesTo, func(r wsaddr.Relationship) bool { return r.Type == "" })
	// WCF and CXF take whatever relates to a request for its reply.
	if o.MessageID != "" && !strings.HasSuffix(action, "/"+string(wsrm.Acknowledgement)) {
		h.RelatesTo = slices.Insert(h.RelatesTo, 0, wsaddr.Relationship{ID: o.MessageID})
	}
	// The back end's own addresses are no business of the caller's.
	for _, reference := range []**wsaddr.EndpointReference{&h.From, &h.ReplyTo, &h.FaultTo} {
		if elsewhere(*reference) {
			*reference = nil
		}
	}
	wsaddr.Write(m, h)
	wsaddr.AddReferenceParameters(m, to, o.Addressing)
}

// derivedID is a MessageID that every try and every node makes alike.
func derivedID(key, purpose string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("soapgate:"+key+"/"+purpose)).URN()
}
