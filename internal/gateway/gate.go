package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/storage"
	"github.com/soapgate/soapgate/wsrm"
)

// The kinds of gate, by the start of their names.
const (
	sequenceGate = "sequence/" // + the identifier
	sourceGate   = "source/"   // + queue and lane
	groupGate    = "group/"    // + a hash
	consumerGate = "consumer/" // + a hash; it is only a lease
)

// gate keeps numbered messages that came early, and lets them into their lanes
// in order.
type gate struct {
	wsrm.Destination
	row *storage.Gate
}

// save stores state, which holds g.
func (g *gate) save(tx *storage.Tx, state any) (err error) {
	g.row.Open = g.State != wsrm.Terminated
	// A due time that comes too soon costs one look; moving it costs every time.
	if deadline := g.Deadline(); g.row.Open && (g.row.Due.IsZero() || deadline.Before(g.row.Due) || !g.row.Due.After(tx.Now())) {
		g.row.Due = deadline
	}
	if g.row.State, err = json.Marshal(state); err == nil {
		tx.SaveGate(g.row)
	}
	return err
}

// hasRoom reports whether size more bytes may be held.
func (g *gate) hasRoom(tx *storage.Tx, size int64, limits config.ReliableMessaging) bool {
	return g.row.Bytes+size <= limits.MaxHeldPerSequence && tx.Usage(g.row.Owner).Bytes+size <= limits.MaxHeldPerPartner
}

// drain calls f for each message that is held among some numbers, in order.
func (g *gate) drain(tx *storage.Tx, numbers wsrm.Range, f func(storage.ID)) {
	if g.row.Bytes == 0 {
		return
	}
	for _, item := range tx.Items(g.row, numbers.Lower, numbers.Upper) {
		if item.Size > 0 {
			g.row.Bytes -= item.Size
			f(item.Message)
		}
	}
}

// end closes or terminates. What is stranded behind a gap becomes a dead letter.
func (g *gate) end(tx *storage.Tx, state wsrm.State, why string) {
	if state == wsrm.Terminated && g.State != state {
		// It is remembered for a while, for a sender that repeats itself.
		g.row.Due = tx.Now().Add(max(g.MaxIdle, time.Minute))
	}
	reason := fmt.Sprintf("stranded: %s before message %d came", why, g.Delivered()+1)
	g.drain(tx, g.End(state), func(id storage.ID) { tx.Bury(id, reason) })
}

// sweepGates ends the gates whose time is up, and forgets those that have ended.
func (g *Gateway) sweepGates(ctx context.Context) (bool, error) {
	var idle map[string]*source
	var step *storage.Tx
	more, err := g.store.DueGates(ctx, func(tx *storage.Tx, row *storage.Gate) error {
		if tx != step { // the step may run again
			step, idle = tx, map[string]*source{}
		}
		switch {
		case strings.HasPrefix(row.Name, sourceGate):
			s, err := sweepSource(tx, row)
			if s != nil {
				idle[row.Name] = s
			}
			return err
		case !row.Open:
			tx.DeleteGate(row)
			return nil
		case strings.HasPrefix(row.Name, groupGate):
			s, err := loadGroup(tx, row)
			if err != nil {
				return err
			}
			return s.save(tx, s)
		}
		s, err := loadSequence(tx, row)
		if err != nil {
			return err
		}
		return s.save(tx, s)
	})
	if err == nil {
		g.endSources(ctx, idle)
	}
	return more, err
}
