package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
)

// processReliable ends WS-RM. It leaves only a message outside any sequence
// unhandled.
func (c *call) processReliable() (handled bool, err error) {
	control, err := wsrm.ReadControl(c.message, c.action, c.rm)
	if err != nil {
		return true, err
	}
	if control != nil {
		return true, c.processControl(control)
	}
	poll, err := wsrm.ReadMakeConnection(c.message)
	switch {
	case err != nil:
		return true, err
	case poll != nil:
		return true, c.makeConnection(poll)
	case c.rm.Sequence != nil:
		return true, c.acceptSequenced()
	case c.endpoint.durable.ReliableMessaging.Required:
		return true, wsrm.Required()
	}
	return false, nil
}

func (c *call) processControl(control *wsrm.Control) error {
	if err := c.checkCallback("ReplyTo", c.wsa.ReplyTo); err != nil {
		return err
	}
	switch kind := control.Kind; {
	case kind == wsrm.CreateSequence:
		return c.createSequence(control)
	case kind == wsrm.CloseSequence && control.Version == wsrm.V11, kind == wsrm.TerminateSequence:
		return c.endSequence(control)
	case kind == wsrm.LastMessage && c.rm.Sequence != nil:
		return c.lastMessage()
	case kind == wsrm.Acknowledgement, kind == wsrm.AckRequested, kind == wsrm.LastMessage:
		return c.exchangeAcknowledgements()
	}
	return c.wsa.Version.ActionNotSupported(c.action, fmt.Sprintf("A WS-RM %s destination does not take %.60q.", control.Version, control.Kind))
}

func (c *call) createSequence(request *wsrm.Control) error {
	v, limits := request.Version, c.endpoint.durable.ReliableMessaging
	if err := c.checkCallback("AcksTo", request.AcksTo); err != nil {
		return v.CreateSequenceRefused(soap.Sender, asFault(err).Reason)
	}
	fresh := sequence{
		Path: c.endpoint.path, Partner: c.partner, SOAP: c.message.Version, Addressing: c.wsa.Version,
		AcksTo: unlessDefault(request.AcksTo), Offer: request.Offer, Request: c.wsa.MessageID,
	}
	fresh.Version, fresh.Identifier, fresh.MaxIdle = v, wsaddr.NewMessageID(), limits.MaxIdle
	if to := cmp.Or(request.Endpoint, c.wsa.ReplyTo); wsrm.IsPolled(to) {
		fresh.Endpoint = to.Address
	}
	row := storage.Gate{Name: sequenceGate + fresh.Identifier, Owner: sequenceGate + c.partner}
	if fresh.Offer != "" {
		row.Alias = c.sequenceAlias("offer", fresh.Offer)
	} else if fresh.Request != "" {
		row.Alias = c.sequenceAlias("request", fresh.Request)
	}

	response := wsrm.Control{Version: v, Kind: wsrm.CreateSequenceResponse, Expires: request.Expires}
	err := c.reliableStep(storage.Reads{}, func(tx *storage.Tx) error {
		earlier, err := loadSequence(tx, tx.GateByAlias(row.Alias))
		switch {
		case err != nil:
			return err
		case earlier == nil || earlier.State != wsrm.Open || earlier.Version != v:
		// WCF repeats its request. Without an Offer, a used sequence shows a
		// sender that makes several under one MessageID.
		case earlier.Request == fresh.Request && (fresh.Offer != "" || len(earlier.Accepted) == 0):
			response.Identifier = earlier.Identifier
			return nil
		case fresh.Offer != "" && len(earlier.Accepted) > 0:
			return v.CreateSequenceRefused(soap.Sender, "The offered identifier is in use by an open sequence.")
		}
		if tx.Usage(row.Owner).Open >= int64(limits.MaxSequences) {
			return v.CreateSequenceRefused(soap.Receiver, "Too many sequences are open (reliable_messaging.max_sequences). Terminate some.")
		}
		s, row := fresh, row
		s.row, s.Active, response.Identifier = &row, tx.Now(), s.Identifier
		if request.Expires > 0 {
			s.Expires = tx.Now().Add(request.Expires)
		}
		return s.save(tx, &s)
	})
	if err != nil {
		return err
	}
	if request.Offer != "" { // WCF, Metro and gSOAP want the very address that they called
		response.AcksTo = &wsaddr.EndpointReference{Address: c.wsa.To}
		if c.wsa.To == "" || c.wsa.To == wsaddr.Anonymous {
			response.AcksTo.Address = c.ownAddress()
		}
	}
	return c.respond(response, wsrm.Headers{})
}

func (c *call) endSequence(request *wsrm.Control) error {
	v := request.Version
	response := wsrm.Control{Version: v, Kind: request.Kind + "Response", Identifier: request.Identifier}
	var h wsrm.Headers
	var offer string
	err := c.inSequence(v, request.Identifier, storage.Reads{}, func(tx *storage.Tx, s *sequence) error {
		switch {
		case request.Identifier != s.Identifier: // the replies' sequence ends with the requests'
			return nil
		case request.Kind == wsrm.TerminateSequence:
			s.end(tx, wsrm.Terminated, "its sequence was terminated")
		case s.Usable() != nil:
			return s.Usable()
		default:
			s.Active = tx.Now()
			s.end(tx, wsrm.Closed, "its sequence was closed")
		}
		h, offer = s.acknowledging(), s.Offer
		return nil
	})
	switch {
	case err != nil:
		return err
	case v == wsrm.V11:
		return c.respond(response, h)
	case offer != "" && c.wsa.ReplyTo.IsAnonymous(): // 1.0 has no response, but WCF waits for this
		return c.respond(wsrm.Control{Version: v, Kind: wsrm.TerminateSequence, Identifier: offer}, h)
	}
	c.acknowledge()
	return nil
}

// lastMessage takes 1.0's empty last message, which is never delivered.
func (c *call) lastMessage() error {
	header := *c.rm.Sequence
	header.LastMessage = true
	var seen *sequence
	var h *wsrm.Headers
	err := c.inSequence(c.rm.Version, header.Identifier, storage.Reads{}, func(tx *storage.Tx, s *sequence) (err error) {
		if s.Identifier != header.Identifier {
			return s.Version.UnknownSequence(header.Identifier)
		}
		arrival, err := s.Judge(header, c.endpoint.durable.ReliableMessaging.Window)
		if seen, h = s, nil; err != nil || arrival == wsrm.Dropped {
			return err
		}
		if arrival != wsrm.Repeated {
			s.drain(tx, s.Accept(header, false, tx.Now()), func(id storage.ID) { tx.Release(id) })
			tx.SaveItem(s.row, storage.GateItem{Number: header.MessageNumber})
		}
		if s.Offer == "" { // so no reply will ever be acknowledged
			err = s.Confirm(wsrm.SequenceAcknowledgement{Ranges: wsrm.Ranges{{Lower: 1, Upper: s.Replies}}})
		} else if c.wsa.ReplyTo.IsAnonymous() && s.AcksTo.IsAnonymous() && s.Delivered() == s.Last && s.Answered() {
			// WCF waits for the replies' own last message.
			reply := s.replyHeaders(tx, header.MessageNumber, wsaddr.Anonymous)
			h = &reply
			return nil
		}
		if err == nil {
			h, err = s.acknowledge(tx, c.endpoint.durable)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case h != nil && h.Sequence != nil:
		h.Sequence.LastMessage = true
		return c.respond(wsrm.Control{Version: h.Version, Kind: wsrm.LastMessage}, *h)
	}
	c.answerAcknowledged(seen, h)
	return nil
}

// exchangeAcknowledgements takes a message that has nothing but its headers.
func (c *call) exchangeAcknowledgements() error {
	identifiers := c.rm.AckRequested
	if len(identifiers) == 0 { // beside a request, inSequence takes them
		for _, ack := range c.rm.Acknowledgements {
			identifiers = append(identifiers, ack.Identifier)
		}
	}
	var first *sequence
	var all *wsrm.Headers
	for _, identifier := range identifiers[:min(len(identifiers), maxSequencesPerMessage)] {
		var seen *sequence
		var h *wsrm.Headers
		err := c.inSequence(c.rm.Version, identifier, storage.Reads{}, func(tx *storage.Tx, s *sequence) (err error) {
			if len(c.rm.AckRequested) == 0 || identifier != s.Identifier {
				return nil
			}
			if err = s.Usable(); err == nil {
				seen, s.Active = s, tx.Now()
				h, err = s.acknowledge(tx, c.endpoint.durable)
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case h != nil && all != nil:
			all.Acknowledgements = append(all.Acknowledgements, h.Acknowledgements...)
		case h != nil:
			first, all = seen, h
		}
	}
	c.answerAcknowledged(first, all)
	return nil
}

// maxSequencesPerMessage bounds the commits that one message can ask for.
const maxSequencesPerMessage = 16

// respond sends a message of the protocol's own to ReplyTo.
func (c *call) respond(response wsrm.Control, h wsrm.Headers) error {
	o := c.origin()
	m := response.Message(o.SOAP, o.Addressing)
	if o.ReplyTo.IsNone() {
		o.ReplyTo = nil
	}
	if o.Addressing != 0 {
		o.address(m, wsaddr.Headers{}, o.ReplyTo, m.Action, wsaddr.NewMessageID())
	}
	wsrm.Write(m, h)
	if !elsewhere(o.ReplyTo) {
		c.write(http.StatusOK, m)
		return nil
	}
	queued, err := c.endpoint.durable.addressed(c.partner, m, meta{Address: o.ReplyTo.Address, CBC: o.CBC})
	if err != nil {
		return err
	}
	queued.TTL, queued.Transient = controlTTL, true
	if _, err := c.store.Accept(context.WithoutCancel(c.r.Context()), queued); err != nil {
		return c.storeFault(err)
	}
	c.acknowledge()
	return nil
}
