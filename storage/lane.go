package storage

import (
	"cmp"
	"context"
	"time"
)

// queue is a row of queues.
type queue struct {
	name                           string
	backlog, dead, due, priorities int64
	changed                        bool
}

// lane is a row of lanes; head is 0 where there is none.
type lane struct {
	name         string
	head, stored int64
}

var (
	upsertQueue = upsertInto("queues", 1, "name text, backlog, dead, due_at, priorities")
	upsertLane  = upsertInto("lanes", 1, "name text, head")
	deleteLane  = deleteFrom("lanes", "name text")
)

// laneName keeps equally named lanes of two queues apart.
func laneName(queue, lane string) string {
	if lane == "" {
		return ""
	}
	return queue + "\n" + lane
}

func (tx *Tx) fetchQueues(names []string) {
	fetch(tx, tx.queues, names, func(name string) *queue { return &queue{name: name} },
		"SELECT name, backlog, dead, due_at, priorities FROM queues WHERE name = ?", func(r row) error {
			q := &queue{}
			err := r.Scan(&q.name, &q.backlog, &q.dead, &q.due, &q.priorities)
			tx.queues[q.name] = q
			return err
		})
}

func (tx *Tx) fetchLanes(names []string) {
	fetch(tx, tx.lanes, names, func(name string) *lane { return &lane{name: name} },
		"SELECT name, head FROM lanes WHERE name = ?", func(r row) error {
			l := &lane{}
			err := r.Scan(&l.name, &l.head)
			l.stored = l.head
			tx.lanes[l.name] = l
			return err
		})
}

func (tx *Tx) queue(name string) *queue { return load(tx, tx.queues, name, tx.fetchQueues) }

func (tx *Tx) lane(name string) *lane { return load(tx, tx.lanes, name, tx.fetchLanes) }

// count adds e, n times, to its queue's backlog or dead letters.
func (tx *Tx) count(e *entry, n int64) {
	q := tx.queue(e.queue)
	if e.state == dead {
		q.dead += n
	} else {
		q.backlog += n
	}
	q.changed = true
}

// schedule makes e claimable at a time.
func (tx *Tx) schedule(e *entry, due int64) {
	e.due = due
	tx.mark(e, leased)
	q := tx.queue(e.queue)
	if q.due == 0 || due < q.due {
		q.due = due
	}
	q.priorities |= 1 << e.priority
	q.changed = true
}

// enqueue puts e at the end of its lane.
func (tx *Tx) enqueue(e *entry) {
	e.state = waiting
	tx.mark(e, moved)
	if e.lane != "" {
		e.position = tx.reserve(1)
		l := tx.lane(e.lane)
		if l.head != 0 {
			return
		}
		l.head = e.position
	}
	tx.schedule(e, tx.now)
}

// dequeue takes e out of its lane. If it was first, promote finds the next.
func (tx *Tx) dequeue(e *entry) {
	if e.position != 0 {
		if l := tx.lane(e.lane); l.head == e.position {
			tx.vacated = append(tx.vacated, l)
		}
	}
	e.position, e.due = 0, 0
	tx.mark(e, moved)
}

// promote gives each lane that lost its first entry a new one.
func (tx *Tx) promote() {
	if len(tx.vacated) == 0 {
		return
	}
	tx.flush()
	var next []*entry
	for _, l := range tx.vacated {
		// Starting at the old head skips the rows that Postgres has yet to vacuum.
		after := l.head
		l.head = 0
		tx.db.query("SELECT "+entryColumns+` FROM entries e
			WHERE lane = ? AND position > 0 AND position > ? ORDER BY position LIMIT 1`,
			[]any{l.name, after}, func(r row) error {
				e, err := tx.scanEntry(r)
				next = append(next, e)
				return err
			})
	}
	tx.vacated = nil
	if !tx.sync() {
		return
	}
	for _, e := range next {
		tx.lanes[e.lane].head = e.position
		switch e.state {
		case waiting:
			tx.schedule(e, tx.now)
		case inFlight: // in the old head's batch
			tx.schedule(e, tx.now+Lease.Microseconds())
		}
	}
}

// saveQueues writes queues and lanes, which only their caches are read from.
func (tx *Tx) saveQueues() {
	for _, q := range tx.queues {
		if q.changed {
			if q.backlog == 0 {
				q.due, q.priorities = 0, 0
			}
			tx.write(upsertQueue, q.name, q.backlog, q.dead, q.due, q.priorities)
		}
	}
	for _, l := range tx.lanes {
		switch l.head {
		case l.stored:
		case 0:
			tx.write(deleteLane, l.name)
		default:
			tx.write(upsertLane, l.name, l.head)
		}
	}
	tx.flush()
}

// Backlog counts a queue's entries that are held, waiting or in flight.
func (tx *Tx) Backlog(queue string) int64 { return tx.queue(queue).backlog }

// Placed reports whether a message is still to be delivered from a position.
func (tx *Tx) Placed(id ID, position int64) bool {
	e := tx.entry(id)
	return e != nil && e.position == position && (e.state != dead || position != 0)
}

// Queue is what waits for one target.
type Queue struct {
	Name string
	// Backlog counts the entries that are held, waiting or in flight.
	Backlog     int64
	DeadLetters int64
	// Due says that there may be something to claim now.
	Due bool
	// Oldest is the age of its backlog. Only Age sets it.
	Oldest time.Duration
}

// Queues lists the queues that have entries.
func (s *Store) Queues(ctx context.Context) (queues []Queue, err error) {
	var now int64
	err = s.read(ctx, func(r session) {
		r.clock(&now)
		r.query("SELECT name, backlog, dead, due_at FROM queues WHERE backlog > 0 OR dead > 0 ORDER BY name", nil,
			func(r row) error {
				var q Queue
				var due int64
				err := r.Scan(&q.Name, &q.Backlog, &q.DeadLetters, &due)
				q.Due = due > 0 && due <= now+s.skew.Load()
				queues = append(queues, q)
				return err
			})
	})
	return queues, err
}

// Age sets the queues' Oldest. An index for that would slow every write, so a
// queue behind a large backlog of others gets the age of those that are next.
func (s *Store) Age(ctx context.Context, queues []Queue) error {
	first, now := map[string]int64{}, int64(0) // ids follow the clock
	scan := func(r row) error {
		var name string
		var id int64
		err := r.Scan(&name, &id)
		first[name] = min(id, cmp.Or(first[name], id))
		return err
	}
	err := s.read(ctx, func(r session) {
		r.clock(&now)
		r.query("SELECT queue, min(id) FROM (SELECT queue, id FROM entries WHERE state <> 4 ORDER BY id LIMIT 10000) e GROUP BY queue", nil, scan)
		for _, q := range queues[max(0, len(queues)-200):] { // those of routes come last
			r.query("SELECT queue, id FROM entries WHERE queue = ? AND due_at > 0 ORDER BY priority, due_at LIMIT 10", []any{q.Name}, scan)
		}
	})
	for i, q := range queues {
		if first[q.Name] != 0 {
			queues[i].Oldest = micros(max(0, now-first[q.Name]))
		}
	}
	return err
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
