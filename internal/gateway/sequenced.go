package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/soapgate/soapgate/soap"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
)

// arrival is a sequenced message on its way into the store.
type arrival struct {
	*call
	header wsrm.Sequence
	origin *origin
	entry  *storage.Message
	// refusal is what is wrong with its content. It uses up its number all the
	// same, as a dead letter, since its sender cannot send another in its place.
	refusal *soap.Fault

	result // set by each run of the step
}

type result struct {
	sequence *sequence
	kind     wsrm.Arrival
	id       storage.ID
	// known says that an earlier message has its number or its id.
	known   bool
	refused *soap.Fault
	watch   *storage.Watch
	ack     *wsrm.Headers
}

// acceptSequenced commits a message with its sequence's state, and then answers.
func (c *call) acceptSequenced() error {
	a, err := c.newArrival()
	if err != nil {
		return err
	}
	err = c.inSequence(c.rm.Version, a.header.Identifier, storage.Reads{Messages: []*storage.Message{a.entry}}, a.admit)
	if err != nil {
		return err
	}
	c.dropBody()
	if a.refused != nil {
		c.logFault(a.refused, 0)
	}
	switch {
	case a.watch != nil:
		defer a.watch.Close()
		if a.watch.Second() { // CXF may drop a reply that comes on two connections at once
			break
		}
		if outcome := c.wait(a.watch); outcome.Settled() {
			return a.answer(outcome)
		}
	case a.kind != wsrm.Dropped && !a.origin.OneWay && (a.known || a.refused != nil):
		outcome, err := c.store.Outcome(c.r.Context(), a.id)
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return c.storeFault(err)
		}
		if outcome.Settled() {
			return a.answer(outcome)
		}
	}
	c.answerAcknowledged(a.sequence, a.ack)
	return nil
}

func (c *call) newArrival() (a *arrival, err error) {
	a = &arrival{call: c, header: *c.rm.Sequence}
	refusal := c.chooseRoute()
	if refusal == nil {
		if err := c.throttle(); err != nil {
			return nil, err
		}
		refusal = c.checkStorable()
	}
	if refusal == nil {
		a.origin = c.origin()
		if a.entry, err = c.entry(meta{Origin: a.origin}); err == nil {
			refusal = c.setID(a.entry)
			c.setMemberID(a.entry)
		}
	}
	if refusal != nil {
		a.refusal = asFault(refusal)
		a.entry, a.origin, err = c.refusedEntry()
	}
	if err == nil {
		a.entry.Keep = max(c.route.TTL, c.config.Retention.Duplicates) // a repeated request gets its reply on any route
	}
	return a, err
}

// withheld reports whether only a repeat of the request can recover a lost reply.
func (a *arrival) withheld() bool {
	return a.origin.waits() || !a.origin.OneWay && wsrm.IsPolled(a.origin.ReplyTo)
}

func (a *arrival) admit(tx *storage.Tx, s *sequence) (err error) {
	a.result = result{sequence: s}
	if s.Identifier != a.header.Identifier {
		return s.Version.UnknownSequence(a.header.Identifier)
	}
	if a.kind, err = s.Judge(a.header, a.route.ReliableMessaging.Window); err != nil {
		return err
	}
	switch a.kind {
	case wsrm.Repeated:
		err = a.recognize(tx, s)
	case wsrm.Next, wsrm.Early:
		err = a.take(tx, s)
	case wsrm.Dropped:
	}
	if err != nil || a.kind == wsrm.Dropped {
		return err
	}
	if a.origin.waits() {
		a.watch = tx.Watch(a.id)
	} else if !a.withheld() {
		a.ack, err = s.acknowledge(tx, a.route)
	}
	return err
}

// recognize finds the message that a repeat repeats.
func (a *arrival) recognize(tx *storage.Tx, s *sequence) error {
	n := a.header.MessageNumber
	a.known = true
	if !a.origin.OneWay || a.entry.Digest != nil {
		for _, item := range tx.Items(s.row, n, n) {
			a.id = item.Message
		}
	}
	if a.entry.Digest != nil {
		if first := tx.Digest(a.id); len(first) > 0 && !bytes.Equal(first, a.entry.Digest) {
			return a.conflictFault(numberedID(a.header))
		}
	}
	if n <= s.Delivered() { // a target's outage does not end the sequence of one who waits
		s.Active = tx.Now()
	}
	return nil
}

// take stores a new message, or finds that it has to be dropped.
func (a *arrival) take(tx *storage.Tx, s *sequence) error {
	m, item := *a.entry, storage.GateItem{Number: a.header.MessageNumber}
	if m.Hold = a.kind == wsrm.Early && a.route.Ordered && a.groupName() == ""; m.Hold {
		if item.Size = int64(m.Body.Size()); !s.hasRoom(tx, item.Size, a.route.ReliableMessaging) {
			a.kind = wsrm.Dropped
			return nil
		}
	}
	if item.Number < s.Accepted.Max() {
		m.MaxBacklog = 0 // or those that wait for it could keep it out for ever
	}
	receipt, err := a.pass(tx, m, a.refusal)
	a.refused = a.refusal
	f, _ := errors.AsType[*soap.Fault](err)
	switch {
	case errors.Is(err, errBeyondWindow):
		a.kind = wsrm.Dropped
		return nil
	case f != nil, receipt.Admission == storage.Conflict:
		a.refused = cmp.Or(a.refusal, f, a.conflictFault(m.MessageID))
		receipt, err = a.keep(tx, m, a.refused)
	case receipt.Admission == storage.Full:
		return a.backlogFault()
	case receipt.Admission == storage.Duplicate:
		a.known, item.Size = true, 0
		tx.Promise(receipt.ID)
	}
	if a.refused != nil {
		item.Size, err = 0, cmp.Or(err, a.spoil(tx))
	}
	if a.id, item.Message = receipt.ID, receipt.ID; item.Size > 0 || m.Request || m.Digest != nil {
		tx.SaveItem(s.row, item)
	}
	s.row.Bytes += item.Size
	s.drain(tx, s.Accept(a.header, a.withheld(), tx.Now()), func(id storage.ID) { tx.Release(id) })
	return err
}

// answer answers a request that has settled. Even the gateway's own fault goes
// as a numbered reply, since any other would end WCF's session.
func (a *arrival) answer(outcome storage.Outcome) (err error) {
	o, key, status := a.origin, a.store.FormatID(a.id), 0
	var reply *soap.Message
	switch {
	case outcome.Reply != nil:
		if status, reply, err = a.loadReply(*outcome.Reply); err != nil {
			return err
		}
	case outcome.State == storage.Delivered:
		return a.acknowledgeAlone()
	default:
		f := cmp.Or(a.refused, a.refusal, undeliverable(key))
		reply = o.fault(f, nil, derivedID(key, "reply"))
	}
	if o.destination(reply).IsAnonymous() {
		if err := reply.Convert(o.SOAP); err != nil {
			reply = asFault(err).Message(o.SOAP)
		}
		mt := meta{Address: wsaddr.Anonymous, Sequence: o.Sequence, Number: o.Number}
		if err := a.stamp(context.WithoutCancel(a.r.Context()), mt, reply); err != nil {
			return a.storeFault(err)
		}
		return a.relay(status, reply, derivedID(key, "reply"))
	}
	if o.waits() && outcome.Reply != nil { // a fault, which its delivery has sent to FaultTo
		return a.acknowledgeAlone()
	}
	if err := a.queueAnswer(reply, derivedID(key, "reply")); err != nil {
		return err
	}
	if o.waits() {
		return a.acknowledgeAlone()
	}
	a.answerAcknowledged(a.sequence, a.ack)
	return nil
}

// acknowledgeAlone ends a request that gets nothing else on its connection.
func (a *arrival) acknowledgeAlone() error {
	err := a.inSequence(a.rm.Version, a.header.Identifier, storage.Reads{}, func(tx *storage.Tx, s *sequence) (err error) {
		s.Unanswered(a.header.MessageNumber)
		a.ack, err = s.acknowledge(tx, a.route)
		return err
	})
	if err == nil {
		a.answerAcknowledged(a.sequence, a.ack)
	}
	return err
}

// numberedID is the id of a message that has only its number.
func numberedID(s wsrm.Sequence) string { return fmt.Sprint(s.Identifier, "#", s.MessageNumber) }
