package storage

import (
	"fmt"
	"sync"
	"testing"
)

// holdBytes saves a gate with 10 bytes for the owner p, if a limit has room for them.
func holdBytes(tx *Tx, gate string, limit int64) bool {
	room := tx.OwnerHasRoom("p", 10, limit)
	if room {
		tx.SaveGate(&Gate{Name: gate, Owner: "p", Bytes: 10})
	}
	return room
}

func TestRacingNodesKeepToAnOwnersBytes(t *testing.T) {
	eachStore(t, func(_ *testing.T, f *fixture) {
		const rounds = 10
		f.race(rounds, nil, func(tx *Tx, round, racer int) error {
			holdBytes(tx, fmt.Sprint(round, "/", racer), int64(20*(round+1)))
			return nil
		})
		f.wantRows(map[string]int{"gates": 2 * rounds})
	})
}

func TestAStepRunsAgainOnlyIfAnotherTookItsOwnersLastRoom(t *testing.T) {
	for _, c := range []struct {
		limit       int64
		runs, gates int
	}{{limit: 20, runs: 1, gates: 3}, {limit: 19, runs: 2, gates: 2}} {
		t.Run(fmt.Sprint("a limit of ", c.limit), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, options(t, "postgres"))
			other := open(t, f.options)
			overtake := sync.OnceValue(func() error {
				return other.Update(t.Context(), Reads{}, func(tx *Tx) error {
					holdBytes(tx, "second", c.limit)
					return nil
				})
			})
			runs := 0
			f.must(f.Update(t.Context(), Reads{}, func(tx *Tx) error {
				runs++
				holdBytes(tx, "first", c.limit)
				holdBytes(tx, "of a route with a higher limit", 1000)
				return overtake()
			}))
			if runs != c.runs {
				t.Errorf("the step ran %d times", runs)
			}
			f.wantRows(map[string]int{"gates": c.gates})
		})
	}
}
