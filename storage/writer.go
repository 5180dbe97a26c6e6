package storage

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"
)

const (
	// A commit takes no further step beyond these, so that none waits long.
	maxSteps      = 512
	maxBatchBytes = 4 << 20
	maxBatchKeys  = 256

	// enoughSteps fill a commit well enough to start it at once, while other callers prepare the next.
	enoughSteps = 16

	// maxWriters is how many commits a node has under way on Postgres.
	maxWriters = 4
	// overlapAfter is how long the newest commit runs before another starts beside
	// it. With a database nearby, steps thus still share few and large commits.
	overlapAfter = 10 * time.Millisecond
)

// step is one caller's atomic work.
type step struct {
	reads Reads
	run   func(*Tx) error
	claim *claim
	done  chan error

	keys    []lockKey // those of reads, on Postgres
	arrived time.Time
	probe   bool // It is tried even while the database is silent.
}

// Reads names what a step is going to use, so that a whole commit's rows are
// locked and fetched together. It is a hint: whatever is missing is fetched on use.
type Reads struct {
	Messages   []*Message // to be accepted
	Deliveries []*Delivery
	Gates      []string
	Marks      []string
	Feeds      []string
	// Items says how many of the oldest items of some of the Feeds will be read.
	Items map[string]int
}

// Update runs f as one atomic step, in a commit that it shares with others,
// and returns when that is on disk. If f or a batch mate fails, or another
// transaction has what f uses, f may run again, so it must have no effect outside
// tx but to set its results. It must be quick, since other steps wait for it. On
// Postgres, steps that use different things may run at the same time.
//
// ctx can only keep the step from starting.
func (s *Store) Update(ctx context.Context, reads Reads, f func(tx *Tx) error) error {
	return s.submit(ctx, &step{reads: reads, run: f})
}

func (s *Store) submit(ctx context.Context, st *step) error {
	if !st.probe && s.health.silent.Load() {
		return fmt.Errorf("storage: %w", errSilent)
	}
	st.done, st.arrived = make(chan error, 1), time.Now()
	if _, ok := s.db.(*postgres); ok {
		st.keys = st.reads.keys()
	}
	select {
	case s.steps <- st:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopped:
		return ErrClosed
	}
	select {
	case err := <-st.done:
		return err
	case <-s.stopped:
		if len(st.done) > 0 {
			return <-st.done
		}
		return ErrClosed
	}
}

// writer forms batches of steps, and has them committed. Steps that arrive
// during one commit share the next.
type writer struct {
	store    *Store
	waiting  []*step
	running  map[*commit]bool
	finished chan *commit
	// busy has the keys of the running commits. A step that needs one waits here,
	// where others with that key can join it, and not in the database.
	busy map[lockKey]bool
}

// commit is a batch under way.
type commit struct {
	steps   []*step
	started time.Time
}

func (s *Store) write(ctx context.Context) {
	defer close(s.stopped)
	w := &writer{store: s, running: map[*commit]bool{}, finished: make(chan *commit), busy: map[lockKey]bool{}}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		arrivals := s.steps
		wait, room := w.untilNextCommit()
		switch {
		case !room:
			arrivals = nil // They are collected all at once when there is room.
		case wait > 0:
			arrivals = nil
			timer.Reset(wait)
		case w.startCommit():
			continue
		}
		select {
		case st := <-arrivals:
			w.waiting = append(w.waiting, st)
		case c := <-w.finished:
			w.finish(c)
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	for len(w.running) > 0 {
		w.finish(<-w.finished)
	}
}

func (w *writer) untilNextCommit() (wait time.Duration, room bool) {
	for c := range w.running {
		wait = max(wait, overlapAfter-time.Since(c.started))
	}
	return wait, len(w.running) < w.store.db.writers()
}

// startCommit reports whether there were steps to commit.
func (w *writer) startCommit() bool {
	w.collect()
	c := &commit{steps: w.nextBatch(), started: time.Now()}
	if len(c.steps) == 0 {
		return false
	}
	if w.store.db.writers() == 1 { // A new goroutine would have to grow its stack for SQLite each time.
		w.store.commitAll(c.steps)
		return true
	}
	w.running[c] = true
	for _, st := range c.steps {
		for _, key := range st.keys {
			w.busy[key] = true
		}
	}
	go func() {
		w.store.commitAll(c.steps)
		w.finished <- c
	}()
	return true
}

func (w *writer) finish(c *commit) {
	delete(w.running, c)
	for _, st := range c.steps {
		for _, key := range st.keys {
			delete(w.busy, key)
		}
	}
}

// collect takes the steps that have arrived.
func (w *writer) collect() {
	arrivals := w.store.steps
	for range maxSteps {
		if len(arrivals) == 0 && len(w.waiting) < enoughSteps {
			runtime.Gosched() // Callers that the last commit woke may be about to submit.
		}
		if len(arrivals) == 0 {
			return
		}
		w.waiting = append(w.waiting, <-arrivals)
	}
}

// nextBatch takes the oldest steps whose keys are free. None passes an older
// step with which it shares a key, so none waits for ever.
func (w *writer) nextBatch() (batch []*step) {
	var rest []*step
	var size int
	taken, passed := map[lockKey]bool{}, map[lockKey]bool{}
	for i, st := range w.waiting {
		if len(batch) == maxSteps || size >= maxBatchBytes || len(taken) >= maxBatchKeys {
			rest = append(rest, w.waiting[i:]...)
			break
		}
		keys := taken
		if slices.ContainsFunc(st.keys, func(key lockKey) bool { return w.busy[key] || passed[key] }) {
			rest, keys = append(rest, st), passed
		} else {
			batch = append(batch, st)
			for _, m := range st.reads.Messages {
				size += m.Body.Size()
			}
		}
		for _, key := range st.keys {
			keys[key] = true
		}
	}
	w.waiting = rest
	return batch
}

// signal wakes the reader of a one-slot channel.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
