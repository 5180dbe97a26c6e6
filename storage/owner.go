package storage

import (
	"maps"
	"math"
	"slices"
)

// Usage sums an owner's gates, or counts its feeds as Open.
type Usage struct{ Open, Bytes int64 }

// owner is what a transaction adds to a row of gate_owners.
type owner struct {
	Usage
	changed bool
	stored  *Usage // if it has been read
	locked  bool
	// maxStoredBytes is the largest stored sum with which OwnerHasRoom would still have found room each time.
	maxStoredBytes int64
}

var addToOwner = insertInto("gate_owners", "owner text, open, bytes").followedBy(
	" ON CONFLICT (owner) DO UPDATE SET open = gate_owners.open + excluded.open, bytes = gate_owners.bytes + excluded.bytes")

// Usage returns the sums of an owner's saved gates. Steps that ask for it take
// turns, so a limit that each of them checks is never passed.
func (tx *Tx) Usage(name string) Usage {
	if o := tx.owner(name); !o.locked {
		tx.lock(keyOf("owner", name))
		o.locked, o.stored = true, nil
	}
	return tx.readUsage(name)
}

// OwnerHasRoom reports whether an owner's gates may hold size more bytes under a limit.
// Steps that ask for it do not take turns. If those of two transactions pass the limit
// together, the later one runs again and finds no room.
func (tx *Tx) OwnerHasRoom(name string, size, limit int64) bool {
	if tx.readUsage(name).Bytes+size > limit {
		return false
	}
	o := tx.owner(name)
	o.maxStoredBytes = min(o.maxStoredBytes, limit-size-o.Bytes)
	return true
}

func (tx *Tx) readUsage(name string) Usage {
	o := tx.owner(name)
	if o.stored == nil {
		o.stored = &Usage{}
		tx.db.query("SELECT open, bytes FROM gate_owners WHERE owner = ?", []any{name},
			func(r row) error { return r.Scan(&o.stored.Open, &o.stored.Bytes) })
		tx.sync()
	}
	return Usage{o.stored.Open + o.Open, o.stored.Bytes + o.Bytes}
}

func (tx *Tx) owner(name string) *owner {
	if tx.owners[name] == nil {
		tx.owners[name] = &owner{maxStoredBytes: math.MaxInt64}
	}
	return tx.owners[name]
}

// account adds a gate's new figures to its owner's sums, in place of its old ones.
func (tx *Tx) account(g *Gate, open, bytes int64) {
	if open == g.savedOpen && bytes == g.savedBytes {
		return
	}
	o := tx.owner(g.Owner)
	o.Open, o.Bytes, o.changed = o.Open+open-g.savedOpen, o.Bytes+bytes-g.savedBytes, true
	g.savedOpen, g.savedBytes = open, bytes
}

func (tx *Tx) saveOwners() {
	tx.flush()
	names := slices.Sorted(maps.Keys(tx.owners))
	for _, name := range names {
		if o := tx.owners[name]; o.changed {
			tx.write(addToOwner, name, o.Open, o.Bytes)
		}
	}
	tx.flush()
	for _, name := range names {
		// The update has locked the row, so the sum includes every earlier commit.
		if o := tx.owners[name]; o.maxStoredBytes < math.MaxInt64 && o.Bytes > 0 && tx.concurrent() {
			tx.db.exec("SELECT run_again() FROM gate_owners WHERE owner = ? AND bytes - ? > ?", name, o.Bytes, o.maxStoredBytes)
		}
	}
}
