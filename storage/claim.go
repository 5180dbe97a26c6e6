package storage

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"
)

// Lease is how long a claim holds unless it is extended.
const Lease = 10 * time.Second

// maxBatchSize ends a batch, so that it can be held in memory.
const maxBatchSize = 1 << 20

// Claim asks for work from a queue.
type Claim struct {
	Queue string
	// Max is how many batches to lease.
	Max int
	// Batch is how many entries of an ordered lane one batch may have; 0 is 1.
	Batch int
	// BatchSize, if set, caps their bytes in place of 1 MiB.
	BatchSize int64
}

// Claimed is leased work.
type Claimed struct {
	// Batches are each from one lane, in order.
	Batches [][]*Delivery
	// Next is how long until more may be due, if Pending.
	Next    time.Duration
	Pending bool
}

// Delivery is a leased entry. Methods of Tx that take one do nothing once
// another claim has taken the entry over.
type Delivery struct {
	ID   ID
	Lane string
	// Position is its place in an ordered lane, which a retry may change.
	Position int64
	// Try counts from 1.
	Try int
	// Sent says that an earlier try may have reached the target.
	Sent bool
	// TTL is what is left of it; it has expired if that is not positive.
	TTL  time.Duration
	Body StoredBody

	token int64
	lane  string // with its queue
}

// claim is a Claim under way.
type claim struct {
	Claim
	result Claimed
	found  [10][]candidate // by priority, in order of due time
}

type candidate struct {
	*entry
	dueAsRead int64
	body      StoredBody
}

// Advance runs f like Update, and then leases what is due, in the same commit.
// A dispatcher thus settles a lane's entry and gets the next for one sync.
func (s *Store) Advance(ctx context.Context, c Claim, reads Reads, f func(tx *Tx) error) (Claimed, error) {
	st := &step{reads: reads, run: f, claim: &claim{Claim: c}}
	if f == nil {
		st.run = func(*Tx) error { return nil }
	}
	if err := s.submit(ctx, st); err != nil {
		return Claimed{}, err
	}
	return st.claim.result, nil
}

// candidates reads entries with their bodies into list, at the next sync.
func (tx *Tx) candidates(list *[]candidate, tail string, args ...any) {
	tx.db.query("SELECT "+entryColumns+", c.meta, "+smallData+" FROM entries e CROSS JOIN chunks c WHERE c.id = e.id AND "+tail,
		args, func(r row) error {
			var body StoredBody
			e, err := tx.scanEntry(r, &body.Meta, &body.data)
			if err == nil {
				body.id, body.Size = e.id, e.size
				*list = append(*list, candidate{e, e.due, body})
			}
			return err
		})
}

func (tx *Tx) claim(claims []*claim) {
	if len(claims) == 0 {
		return
	}
	tx.flush()
	var active []*claim
	for _, c := range claims {
		c.result, c.found = Claimed{}, [10][]candidate{}
		q := tx.queue(c.Queue)
		if c.Max <= 0 || q.due == 0 || q.due > tx.now {
			continue
		}
		active = append(active, c)
		for priority := range c.found {
			// Starting at q.due skips the rows that Postgres has yet to vacuum.
			// The row beyond Max gives the next q.due.
			if q.priorities&(1<<priority) != 0 {
				tx.candidates(&c.found[priority],
					"queue = ? AND priority = ? AND due_at > 0 AND due_at >= ? ORDER BY due_at, e.id LIMIT ?",
					c.Queue, int64(priority), q.due, int64(c.Max+1))
			}
		}
	}
	if !tx.sync() {
		return
	}
	for _, c := range active {
		tx.leaseDue(c)
	}
	tx.fillBatches(active)
	for _, c := range claims {
		q := tx.queue(c.Queue)
		c.result.Pending, c.result.Next = q.due > 0 && q.backlog > 0, micros(max(0, q.due-tx.now))
	}
}

// leaseDue leases what c found due, and notes when the queue is next due.
func (tx *Tx) leaseDue(c *claim) {
	q := tx.queue(c.Queue)
	earliest := int64(math.MaxInt64)
	for priority := len(c.found) - 1; priority >= 0; priority-- {
		list := c.found[priority]
		if len(list) == 0 {
			q.priorities &^= 1 << priority
		}
		if len(list) > c.Max { // there may be more, no earlier than this
			earliest = min(earliest, list[c.Max].dueAsRead)
		}
		for _, e := range list {
			if e.due <= tx.now && len(c.result.Batches) < c.Max {
				c.result.Batches = append(c.result.Batches, []*Delivery{tx.lease(e)})
				e.due = tx.now + Lease.Microseconds()
			}
			earliest = min(earliest, e.due)
		}
	}
	if earliest == math.MaxInt64 {
		earliest = 0
	}
	q.due, q.changed = earliest, true
}

// fillBatches adds to each leased first entry those behind it. They get no due
// time: whoever claims the lane's first entry takes them over too.
func (tx *Tx) fillBatches(claims []*claim) {
	followers, room := map[*[]*Delivery]*[]candidate{}, map[*[]*Delivery]int64{}
	for _, c := range claims {
		for i := range c.result.Batches {
			batch := &c.result.Batches[i]
			e := tx.entries[int64((*batch)[0].ID)]
			if c.Batch > 1 && e.position != 0 && e.flags&flagRequest == 0 {
				followers[batch], room[batch] = new([]candidate), cmp.Or(c.BatchSize, maxBatchSize)
				tx.candidates(followers[batch], "lane = ? AND position > 0 AND position > ? ORDER BY position LIMIT ?",
					e.lane, e.position, int64(c.Batch-1))
			}
		}
	}
	if !tx.sync() {
		return
	}
	for batch, list := range followers {
		size := (*batch)[0].Body.Size
		for _, e := range *list {
			if size += e.size; size > room[batch] || e.flags&flagRequest != 0 || e.state == dead {
				break
			}
			*batch = append(*batch, tx.lease(e))
		}
	}
}

// lease marks an entry as sent before it is, since a crash would leave no
// chance to do so afterwards.
func (tx *Tx) lease(e candidate) *Delivery {
	if e.state == inFlight {
		tx.record(e.id, "taken-over", "the node that was sending it stopped or lost the database")
	}
	d := &Delivery{
		ID: ID(e.id), Lane: strings.TrimPrefix(e.lane, e.queue+"\n"), Position: e.position, Try: int(e.tries + 1),
		Sent: e.flags&flagSent != 0, TTL: micros(e.expires - tx.now), Body: e.body,
		token: e.token + 1, lane: e.lane,
	}
	e.state, e.token, e.tries, e.flags = inFlight, d.token, e.tries+1, e.flags|flagSent
	tx.mark(e.entry, leased)
	return d
}

// breakLeases makes all that is in flight due now. It is for a process that
// knows that it is alone.
func (tx *Tx) breakLeases() error {
	var names []string
	tx.query("SELECT name FROM queues WHERE backlog > 0", nil, func(r row) error {
		names = append(names, "")
		return r.Scan(&names[len(names)-1])
	})
	for _, name := range names {
		q := tx.queue(name)
		first := q.due
		for priority := range int64(10) {
			if q.priorities&(1<<priority) == 0 {
				continue
			}
			for _, e := range tx.selectEntries("WHERE queue = ? AND priority = ? AND due_at > 0 AND due_at > ? AND state = 2",
				name, priority, tx.now) {
				tx.schedule(e, min(first, tx.now))
			}
		}
	}
	return nil
}
