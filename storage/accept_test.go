package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestDuplicates(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		first := f.add("a", unique)
		if id := f.accept(message("a", unique), Duplicate); id != first {
			t.Errorf("the duplicate names %d, want %d", id, first)
		}
		f.accept(message("a", func(m *Message) { m.Digest = []byte("other") }), Conflict)
		f.add("a", unique, func(m *Message) { m.Partner = "other" })
		f.add("a", unique, func(m *Message) { m.Route = "other" })
		f.add("a") // no elimination asked for

		f.complete(f.claim("a", "a", "a", "a")...)
		f.accept(message("a", unique), Duplicate)
		f.pass(2*time.Hour + time.Second)
		f.add("a", unique)
	})
}

func TestConcurrentDuplicatesAreStoredOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		nodes := []*Store{f.Store}
		if f.options.Postgres != "" {
			nodes = append(nodes, open(t, f.options))
		}
		var stored atomic.Int64
		var writers sync.WaitGroup
		for writer := range 16 {
			writers.Go(func() {
				for i := range 50 {
					receipt, err := nodes[writer%len(nodes)].Accept(t.Context(), message(fmt.Sprint(i), unique))
					if err != nil {
						t.Error(err)
					}
					stored.Add(boolInt(receipt.Admission == Stored))
				}
			})
		}
		writers.Wait()
		if stored.Load() != 50 {
			t.Errorf("%d were stored, want 50", stored.Load())
		}
		f.wantRows(map[string]int{"entries": 50})
	})
}

func TestBacklogLimit(t *testing.T) {
	eachStore(t, func(_ *testing.T, f *fixture) {
		limited := func(m *Message) { m.MaxBacklog = 2 }
		f.add("a", limited, unique)
		f.add("b", limited)
		f.accept(message("c", limited, unique), Full)
		f.accept(message("a", limited, unique), Duplicate)
		claimed := f.claim("a", "b")
		f.update(func(tx *Tx) { tx.Fail(claimed[0], "no", false) })
		f.add("c", limited, unique) // the refusal left no duplicate key, and a dead letter takes no room
	})
}

func TestBadStepSparesItsBatchMates(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		failure := errors.New("no")
		bad := map[string]func(*Tx) error{
			"error":    func(tx *Tx) error { _, _ = tx.Accept(message("lost")); return failure },
			"panic":    func(*Tx) error { panic("bug") },
			"database": func(tx *Tx) error { tx.write(insertAlias, int64(1), int64(1), int64(1), int64(1)); return nil },
		}
		var batch []*step
		for _, run := range bad {
			batch = append(batch, &step{run: run, done: make(chan error, 1)}, &step{
				run: func(tx *Tx) error { _, err := tx.Accept(message("mate")); return err }, done: make(chan error, 1),
			})
		}
		f.commitAll(batch)
		for i, st := range batch {
			if err := <-st.done; (err != nil) != (i%2 == 0) {
				t.Errorf("step %d: error %v", i, err)
			}
		}
		f.claim("mate", "mate", "mate")
	})
}

func TestBodiesKeepTheirBytes(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		random := rand.NewChaCha8([32]byte{1})
		for _, size := range []int{0, 1, 32768, 32769, chunkSize, chunkSize + 1, 10*chunkSize + 7} {
			data := make([]byte, size)
			_, _ = random.Read(data)
			body := Body{Data: [][]byte{data[:size/3], nil, data[size/3:]}}
			id := f.add("m", func(m *Message) { m.Body = body })
			d := f.claim(string(data))[0]
			f.update(func(tx *Tx) { tx.Complete(d, "", &body) })
			outcome, err := f.Outcome(t.Context(), id)
			f.must(err)
			if reply, err := f.Load(t.Context(), *outcome.Reply); err != nil || !bytes.Equal(reply, data) {
				t.Errorf("a reply of %d bytes came back as %d, %v", size, len(reply), err)
			}
			if _, err := f.Load(t.Context(), d.Body); size > 32768 && !errors.Is(err, ErrNotFound) {
				t.Errorf("the delivered body of %d bytes is still there: %v", size, err)
			}
		}
	})
}

func TestAwkwardTextIsStored(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		text := "a\x00b\xff'; DROP TABLE entries; -- ?" + string(bytes.Repeat([]byte("é"), 5000))
		id := f.add(text, unique, func(m *Message) { m.Action = text })
		f.accept(message(text, unique), Duplicate)
		f.add(text+"x", unique)
		d := f.claim(text, text+"x")[0]
		f.update(func(tx *Tx) { tx.Fail(d, text, false) })
		found, err := f.Records(t.Context(), Filter{MessageID: text})
		if err != nil || len(found) != 1 || found[0].ID != id {
			t.Errorf("Records = %v, %v", found, err)
		}
	})
}

func TestWithdraw(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		withdraw := func(id ID, want bool) {
			t.Helper()
			var got bool
			f.update(func(tx *Tx) {
				live := tx.entry(id) != nil
				if tx.Withdraw(id) {
					tx.Promise(id)
				}
				got = live && tx.entry(id) == nil
			})
			if got != want {
				t.Fatalf("Withdraw = %v, want %v", got, want)
			}
		}
		unsent := func(d *Delivery) { f.update(func(tx *Tx) { tx.Postpone(d, Postponement{Unsent: true}) }) }

		id := f.add("a", request, unique, inLane("l"))
		f.add("b", inLane("l"))
		unsent(f.claim("a")[0])
		withdraw(id, true)
		f.wantHistory(id, Withdrawn, "accepted", "withdrawn")
		f.complete(f.claim("b")...)

		// Its id is free again. Refused while in flight, it stays for good.
		id = f.add("a", request, unique)
		d := f.claim("a")[0]
		withdraw(id, false)
		unsent(d)
		withdraw(id, false)
		f.complete(f.claim("a")...)

		id = f.add("sent", request)
		d = f.claim("sent")[0]
		f.update(func(tx *Tx) { tx.Postpone(d, Postponement{Reason: "503"}) })
		unsent(f.claim("sent")[0])
		withdraw(id, false)
		withdraw(f.add("one-way"), false)
	})
}
