package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
)

// controlTTL is how long an acknowledgement or a response of WS-RM's own is
// worth delivering. A sender that misses one asks again.
const controlTTL = time.Minute

// sequence is a caller's WS-RM sequence. It is stored, as JSON, in a gate: add
// fields, and change none.
type sequence struct {
	gate

	Path       string                    `json:"path"`
	Partner    string                    `json:"partner,omitempty"`
	SOAP       soap.Version              `json:"soap"`
	Addressing wsaddr.Version            `json:"wsa,omitempty"`
	AcksTo     *wsaddr.EndpointReference `json:"acks_to,omitempty"`
	// Offer identifies the sequence of replies, and Endpoint is its address.
	Offer    string `json:"offer,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// Request is the MessageID of its CreateSequence.
	Request string `json:"request,omitempty"`
	// AckQueued is when an acknowledgement was queued that has not left yet.
	AckQueued time.Time `json:"ack_queued,omitzero"`
}

// loadSequence returns nil if row is. It ends a sequence whose time is up, so
// that no answer depends on when the sweep comes by.
func loadSequence(tx *storage.Tx, row *storage.Gate) (*sequence, error) {
	if row == nil {
		return nil, nil
	}
	s := &sequence{gate: gate{row: row}}
	if err := json.Unmarshal(row.State, s); err != nil {
		return nil, fmt.Errorf("read %s: %w", row.Name, err)
	}
	if s.State != wsrm.Terminated && !tx.Now().Before(s.Deadline()) {
		s.end(tx, wsrm.Terminated, "its sequence expired")
		return s, s.save(tx, s)
	}
	return s, nil
}

// inSequence runs f on one of the caller's sequences, in one step, and saves
// it. If f returns a fault, it must have changed nothing in tx.
func (c *call) inSequence(v wsrm.Version, identifier string, reads storage.Reads, f func(*storage.Tx, *sequence) error) error {
	reads.Gates = append(reads.Gates, sequenceGate+identifier)
	return c.reliableStep(reads, func(tx *storage.Tx) error {
		row := tx.Gate(sequenceGate + identifier)
		if row == nil {
			row = tx.GateByAlias(c.sequenceAlias("offer", identifier))
		}
		s, err := loadSequence(tx, row)
		switch {
		case err != nil:
			return err
		case s == nil || s.Partner != c.partner || s.Path != c.endpoint.path || s.Version != v:
			return v.UnknownSequence(identifier)
		}
		for _, ack := range c.rm.Acknowledgements {
			if ack.Identifier == s.Offer {
				err = errors.Join(err, s.Confirm(ack))
			}
		}
		if err == nil {
			err = f(tx, s)
		}
		if err != nil {
			return err
		}
		return s.save(tx, s)
	})
}

// step runs f in the store. A fault from f is the caller's answer, and unlike
// another error leaves the commit to go ahead.
func (c *call) step(reads storage.Reads, f func(*storage.Tx) error) error {
	var fault *soap.Fault
	reads.Marks = c.replay.keys
	err := c.store.Update(c.r.Context(), reads, func(tx *storage.Tx) error {
		if fault = nil; c.fence != nil && !c.fence(tx) {
			fault = c.unavailable(nil, "Another node has taken over.")
			return nil
		}
		if err := f(tx); !errors.As(err, &fault) {
			return err
		}
		return nil
	})
	switch {
	case err != nil:
		return c.storeFault(err)
	case fault != nil:
		return fault
	}
	return nil
}

// sequenceAlias finds a sequence by something that its sender chose.
func (c *call) sequenceAlias(kind, text string) string {
	return hashOf(c.partner, c.endpoint.path, kind, text)
}

func (s *sequence) acknowledging() wsrm.Headers {
	return wsrm.Headers{Version: s.Version, Acknowledgements: []wsrm.SequenceAcknowledgement{s.Acknowledgement(0)}}
}

// acknowledgement makes a message for AcksTo, still without its header.
func (s *sequence) acknowledgement() *soap.Message {
	m := wsrm.Control{Version: s.Version, Kind: wsrm.Acknowledgement}.Message(s.SOAP, s.Addressing)
	if s.Addressing != 0 {
		(&origin{Addressing: s.Addressing}).address(m, wsaddr.Headers{}, s.AcksTo, m.Action, wsaddr.NewMessageID())
	}
	return m
}

// acknowledge returns the headers for the HTTP response, or else queues an
// acknowledgement for AcksTo: one at a time, since it is filled in as it leaves.
func (s *sequence) acknowledge(tx *storage.Tx, r *route) (*wsrm.Headers, error) {
	if s.AcksTo.IsAnonymous() {
		return new(s.acknowledging()), nil
	}
	if tx.Now().Sub(s.AckQueued) < controlTTL {
		return nil, nil
	}
	m, err := r.addressed(s.Partner, s.acknowledgement(), meta{Address: s.AcksTo.Address, Sequence: s.Identifier})
	if err == nil {
		m.TTL, m.Transient, s.AckQueued = controlTTL, true, tx.Now()
		_, err = tx.Accept(m)
	}
	return nil, err
}

// answerAcknowledged answers with what acknowledge returned.
func (c *call) answerAcknowledged(s *sequence, h *wsrm.Headers) {
	if h == nil {
		c.acknowledge()
		return
	}
	s.SOAP = c.message.Version
	m := s.acknowledgement()
	wsrm.Write(m, *h)
	c.write(http.StatusOK, m)
}

// replyHeaders returns the headers for the reply to a request. Its number is
// given once, and kept for when the request is repeated.
func (s *sequence) replyHeaders(tx *storage.Tx, request int64, to string) wsrm.Headers {
	h := wsrm.Headers{Version: s.Version}
	for _, item := range tx.Items(s.row, request, request) {
		if item.Reply == 0 {
			item.Reply = s.NumberReply(request)
			tx.SaveItem(s.row, item)
		}
		if s.Offer != "" {
			h.Sequence = &wsrm.Sequence{Identifier: s.Offer, MessageNumber: item.Reply}
		}
	}
	// A request that waited for its reply is acknowledged by nothing else.
	if at := (&wsaddr.EndpointReference{Address: to}); at.IsAnonymous() || wsrm.IsPolled(at) || s.AcksTo != nil && to == s.AcksTo.Address {
		h.Acknowledgements = append(h.Acknowledgements, s.Acknowledgement(request))
	}
	return h
}

// stamp gives a reply or an acknowledgement its headers as it leaves. One whose
// sequence has ended goes without.
func (g *Gateway) stamp(ctx context.Context, mt meta, m *soap.Message) error {
	if mt.Sequence == "" {
		return nil
	}
	var h wsrm.Headers
	name := sequenceGate + mt.Sequence
	err := g.store.Update(ctx, storage.Reads{Gates: []string{name}}, func(tx *storage.Tx) error {
		s, err := loadSequence(tx, tx.Gate(name))
		switch h = (wsrm.Headers{}); {
		case s == nil || err != nil:
			return err
		case mt.Number == 0:
			h = s.acknowledging()
			s.AckQueued = time.Time{}
		case s.State != wsrm.Terminated:
			h = s.replyHeaders(tx, mt.Number, mt.Address)
		}
		return s.save(tx, s)
	})
	if err == nil {
		wsrm.Write(m, h)
	}
	return err
}
