// Package resequence puts numbered messages back in order. A message that comes early is
// stored but held, and is released into its queue when all before it have come. WS-RM
// sequences and correlation groups both use it.
package resequence

import (
	"encoding/json"
	"fmt"
	"time"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// Buffer is the stored state of one sender's numbers. A protocol embeds it in its own
// state, which is kept as JSON in Row. The rules for numbers, gaps and the window are
// those of a WS-RM destination, which fit any sender that counts from 1.
type Buffer struct {
	wsrm.Destination
	Row *storage.Gate `json:"-"`
}

// Load reads a row into state, which embeds b.
func (b *Buffer) Load(row *storage.Gate, state any) error {
	b.Row = row
	// Each numbered message reads its row while the store's other work waits, so the faster library is used.
	if err := fastjson.Unmarshal(row.State, state); err != nil {
		return fmt.Errorf("read %s: %w", row.Name, err)
	}
	return nil
}

// Expired reports whether the buffer is still open although its time is up.
func (b *Buffer) Expired(tx *storage.Tx) bool {
	return b.State != wsrm.Terminated && !tx.Now().Before(b.Deadline())
}

// Save stores state, which embeds b.
func (b *Buffer) Save(tx *storage.Tx, state any) (err error) {
	row := b.Row
	row.Open = b.State != wsrm.Terminated
	// The timer is never postponed here: that would write an index for each message, while
	// a sweep that comes too early only checks again.
	deadline := b.Deadline()
	if row.Open && (row.Due.IsZero() || deadline.Before(row.Due) || !row.Due.After(tx.Now())) {
		row.Due = deadline
	}
	if row.State, err = json.Marshal(state); err == nil {
		tx.SaveGate(row)
	}
	return err
}

// HasRoom reports whether one more message, of size bytes, may be held.
func (b *Buffer) HasRoom(tx *storage.Tx, size int64, limits Limits) bool {
	return b.early() < MaxEarly && b.Row.Bytes+size <= limits.MaxHeldPerSequence &&
		tx.OwnerHasRoom(b.Row.Owner, size, limits.MaxHeldPerPartner)
}

// early counts the messages behind the first gap.
func (b *Buffer) early() int64 {
	var accepted int64
	for _, r := range b.Accepted {
		accepted += r.Upper - r.Lower + 1
	}
	return accepted - b.Delivered()
}

// Release lets the held messages among some numbers into their queues, in order.
func (b *Buffer) Release(tx *storage.Tx, numbers wsrm.Range) {
	b.forEachHeld(tx, numbers, func(id storage.ID) { tx.Release(id) })
}

// DeadLetter makes dead letters of the held messages among some numbers.
func (b *Buffer) DeadLetter(tx *storage.Tx, numbers wsrm.Range, reason string) {
	b.forEachHeld(tx, numbers, func(id storage.ID) { tx.Bury(id, reason) })
}

func (b *Buffer) forEachHeld(tx *storage.Tx, numbers wsrm.Range, f func(storage.ID)) {
	if b.Row.Bytes == 0 {
		return
	}
	for _, item := range tx.Items(b.Row, numbers.Lower, numbers.Upper) {
		if item.Size > 0 {
			b.Row.Bytes -= item.Size
			f(item.Message)
		}
	}
}

// Finish closes or terminates the buffer. The messages behind a gap become dead letters.
func (b *Buffer) Finish(tx *storage.Tx, state wsrm.State, why string) {
	if state == wsrm.Terminated && b.State != state {
		// The row stays for a while, for a sender that repeats itself.
		b.Row.Due = tx.Now().Add(max(b.MaxIdle, time.Minute))
	}
	reason := fmt.Sprintf("stranded: %s before message %d came", why, b.Delivered()+1)
	b.DeadLetter(tx, b.End(state), reason)
}
