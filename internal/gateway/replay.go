package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"time"

	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wssec"
)

// replay is a message's signatures and nonces, and what they may be seen with:
// whatever an unsigned header could change to have it delivered again.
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
	if c.rm.Sequence != nil {
		place = append(place, numberedID(*c.rm.Sequence))
	}
	scope := c.message.ContentDigest(hashOf(place...))
	c.replay.scope = scope[:16]
}

// seen reports whether the message has come before, and under which id, if it
// has one. If that was with other content or at another place, it is a fault.
func (r replay) seen(tx *storage.Tx) (seen bool, id storage.ID, err error) {
	for _, key := range r.keys {
		if mark := tx.Mark(key); mark != nil && !bytes.Equal(mark.Scope, r.scope) {
			return true, 0, wssec.Replayed()
		} else if mark != nil {
			seen, id = true, cmp.Or(id, mark.Message)
		}
	}
	return seen, id, nil
}

func (r replay) remember(tx *storage.Tx, id storage.ID) {
	for _, key := range r.keys {
		tx.SaveMark(storage.Mark{Key: key, Scope: r.scope, Message: id, Until: r.until})
	}
}

// forget lets a message that was never processed be sent again as it is.
func (r replay) forget(tx *storage.Tx) {
	r.until = time.Time{}
	r.remember(tx, 0)
}

// refuseReplay is for a message that cannot be answered as a duplicate.
func (c *call) refuseReplay() error {
	if len(c.replay.keys) == 0 {
		return nil
	}
	return c.step(storage.Reads{}, func(tx *storage.Tx) error {
		if seen, _, _ := c.replay.seen(tx); seen {
			return wssec.Replayed()
		}
		c.replay.remember(tx, 0)
		return nil
	})
}

// forgetReplay follows a message that turned out not to be processed.
func (c *call) forgetReplay() {
	if len(c.replay.keys) > 0 {
		// If it fails, a resend needs a fresh signature.
		_ = c.store.Update(context.WithoutCancel(c.r.Context()), storage.Reads{}, func(tx *storage.Tx) error { c.replay.forget(tx); return nil })
	}
}

// reliableStep is step for a message of WS-RM, whose own rules deal with a repeat.
func (c *call) reliableStep(reads storage.Reads, f func(*storage.Tx) error) error {
	return c.step(reads, func(tx *storage.Tx) error {
		if _, _, err := c.replay.seen(tx); err != nil {
			return err
		}
		c.replay.remember(tx, 0)
		return f(tx)
	})
}
