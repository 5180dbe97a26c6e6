package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"time"

	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsaddr"
	"github.com/soapgate/soapgate/wsrm"
	"github.com/soapgate/soapgate/wssec"
)

// replay is a message's signatures and nonces, and what they may be seen with:
// whatever an unsigned header could change to have it delivered again, or
// answered elsewhere.
type replay struct {
	keys  []string
	until time.Time
	scope []byte
}

// noteReplay runs before anything changes the message.
func (c *call) noteReplay() {
	if c.secured == nil || len(c.secured.Replay) == 0 {
		return
	}
	for _, key := range c.secured.Replay {
		if c.replay.keys = append(c.replay.keys, hex.EncodeToString(key.Key[:16])); key.Until.After(c.replay.until) {
			c.replay.until = key.Until
		}
	}
	c.replay.until = c.replay.until.Add(time.Minute) // the database's clock may be ahead
	place := []string{c.endpoint.path, c.resource(), c.action}
	for _, to := range []*wsaddr.EndpointReference{c.wsa.ReplyTo, c.wsa.FaultTo} {
		if place = append(place, ""); !to.IsAnonymous() {
			place = append(place, to.Address)
		}
	}
	if c.rm.Sequence != nil {
		place = append(place, numberedID(*c.rm.Sequence))
	} else if wsrm.Understands(c.message.PayloadName()) { // a new id would make a new sequence
		place = append(place, c.wsa.MessageID)
	}
	scope := c.message.ContentDigest(hashOf(place...))
	c.replay.scope = scope[:16]
}

// A mark's Message is the id under which the message was stored, or one of these.
const (
	unprocessed storage.ID = 0 // so the very same may come again
	processed   storage.ID = -1
)

// seen says what became of the message if it has come before. If that was with
// other content or at another place, it is a fault.
func (r replay) seen(tx *storage.Tx) (first storage.ID, err error) {
	for _, key := range r.keys {
		if mark := tx.Mark(key); mark != nil && !bytes.Equal(mark.Scope, r.scope) {
			return processed, wssec.Replayed()
		} else if mark != nil {
			first = cmp.Or(first, mark.Message)
		}
	}
	return first, nil
}

func (r replay) remember(tx *storage.Tx, id storage.ID) {
	for _, key := range r.keys {
		tx.SaveMark(storage.Mark{Key: key, Scope: r.scope, Message: id, Until: r.until})
	}
}

// bind ties the keys to this message, though it is not processed. A password's
// digest covers no content, and would otherwise serve any other.
func (r replay) bind(tx *storage.Tx) error {
	first, err := r.seen(tx)
	if first == unprocessed {
		r.remember(tx, unprocessed)
	}
	return err
}

// refuseReplay is for a message that cannot be answered as a duplicate.
func (c *call) refuseReplay() error {
	if len(c.replay.keys) == 0 {
		return nil
	}
	return c.step(storage.Reads{}, func(tx *storage.Tx) error {
		if first, _ := c.replay.seen(tx); first != unprocessed {
			return wssec.Replayed()
		}
		c.replay.remember(tx, processed)
		return nil
	})
}

// settleReplay follows a refusal. undone says that the message was taken back.
func (c *call) settleReplay(undone bool) {
	if len(c.replay.keys) == 0 {
		return
	}
	// The caller gets its fault either way.
	_ = c.store.Update(context.WithoutCancel(c.r.Context()), storage.Reads{Marks: c.replay.keys}, func(tx *storage.Tx) error {
		if c.replay.bind(tx) == nil && undone {
			c.replay.remember(tx, unprocessed)
		}
		return nil
	})
}

// reliableStep is step for a message of WS-RM, whose own rules deal with a repeat.
func (c *call) reliableStep(reads storage.Reads, f func(*storage.Tx) error) error {
	return c.step(reads, func(tx *storage.Tx) error {
		if err := c.replay.bind(tx); err != nil {
			return err
		}
		return f(tx)
	})
}
