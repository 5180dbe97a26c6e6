package storage

import (
	"context"
	"time"
)

// Gate is a row in which a protocol keeps its state, such as a WS-RM sequence's
// numbers. Its rules are the caller's, and run inside Update.
type Gate struct {
	// Name is its key, and Alias, if set, a second way to find it. Owner names
	// whom Open and Bytes are summed for. None changes once it is saved.
	Name, Alias, Owner string
	Open               bool
	Bytes              int64
	// Due, if set, is when DueGates returns it.
	Due   time.Time
	State []byte

	id         int64
	stored     bool
	changed    bool
	savedOpen  int64
	savedBytes int64
	savedDue   int64 // as the database has it
}

// GateItem ties one of a gate's numbers to a message.
type GateItem struct {
	Number  int64
	Message ID
	// Reply is the number that its reply was given, if any.
	Reply int64
	// Size is what it adds to the gate's Bytes.
	Size int64
}

type itemKey struct{ gate, number int64 }

const gateColumns = "name, id, alias, owner, open, bytes, due_at, state"

var (
	insertGate = insertInto("gates", "name text, id, alias text, owner text, open, bytes, due_at, state bytea")
	updateGate = updateOf("gates", "open, bytes, due_at, state bytea, name text")
	stepGate   = updateOf("gates", "open, bytes, state bytea, name text")
	upsertItem = upsertInto("gate_items", 2, "gate, number, message, reply, size")
)

func scanGate(r row) (*Gate, error) {
	g := &Gate{stored: true}
	err := r.Scan(&g.Name, &g.id, &g.Alias, &g.Owner, &g.savedOpen, &g.Bytes, &g.savedDue, &g.State)
	g.Open, g.savedBytes = g.savedOpen != 0, g.Bytes
	g.Due = fromMicros(g.savedDue)
	return g, err
}

func (tx *Tx) fetchGates(names []string) {
	tx.lock(keysOf(names, gateKey)...)
	fetch(tx, tx.gates, names, func(string) *Gate { return nil },
		"SELECT "+gateColumns+" FROM gates WHERE name = ?", func(r row) error {
			g, err := scanGate(r)
			if err == nil && tx.gates[g.Name] == nil {
				tx.gates[g.Name] = g
			}
			return err
		})
}

// Gate returns nil if there is none. Changes to it need SaveGate.
func (tx *Tx) Gate(name string) *Gate { return load(tx, tx.gates, name, tx.fetchGates) }

// GateByAlias returns the newest gate with that alias, or nil.
func (tx *Tx) GateByAlias(alias string) *Gate {
	tx.lock(keyOf("gate alias", alias))
	for {
		var names []string
		tx.query("SELECT name FROM gates WHERE alias <> '' AND alias = ? ORDER BY id DESC LIMIT 1", []any{alias}, scanInto(&names))
		if len(names) == 0 {
			return nil
		}
		// The gate is gone if another transaction deleted it just before it was locked.
		g := tx.Gate(names[0])
		if g != nil {
			return g
		}
	}
}

// SaveGate stores a new gate, or the changes to one that tx returned.
func (tx *Tx) SaveGate(g *Gate) {
	if g.id == 0 {
		tx.lock(gateKey(g.Name))
		if g.Alias != "" {
			tx.lock(keyOf("gate alias", g.Alias))
		}
		g.id = tx.reserve(1)
		tx.gates[g.Name] = g
	}
	if !g.changed {
		g.changed = true
		tx.changedGates = append(tx.changedGates, g)
	}
	tx.account(g, boolInt(g.Open), g.Bytes)
}

// DeleteGate removes a gate and its items.
func (tx *Tx) DeleteGate(g *Gate) {
	tx.account(g, 0, 0)
	tx.flush()
	tx.db.exec("DELETE FROM gates WHERE name = ?", g.Name)
	tx.db.exec("DELETE FROM gate_items WHERE gate = ?", g.id)
	tx.gates[g.Name] = nil
}

// Items returns a gate's items with numbers from first to last, in order.
func (tx *Tx) Items(g *Gate, first, last int64) (items []GateItem) {
	if first > last {
		return nil
	}
	tx.query("SELECT number, message, reply, size FROM gate_items WHERE gate = ? AND number >= ? AND number <= ? ORDER BY number",
		[]any{g.id, first, last}, func(r row) error {
			var item GateItem
			err := r.Scan(&item.Number, &item.Message, &item.Reply, &item.Size)
			items = append(items, item)
			return err
		})
	// Items with a size are held, and whoever asks for several is about to release them.
	var held []int64
	for _, item := range items {
		if item.Size > 0 {
			held = append(held, int64(item.Message))
		}
	}
	if len(held) > 1 {
		tx.fetchEntries(held)
		tx.sync()
	}
	tx.used.rows += int64(len(items))
	return items
}

// trimInterval is how often, in numbers, a gate that never ends sheds old items.
const trimInterval = 1024

// SaveItem adds or replaces an item of a saved gate. It is kept for as long as
// retention keeps its message, at least.
func (tx *Tx) SaveItem(g *Gate, item GateItem) {
	tx.items[itemKey{g.id, item.Number}] = item
	if item.Number%trimInterval == 0 {
		tx.flush()
		tx.db.exec(`DELETE FROM gate_items WHERE gate = ? AND message > 0
			AND number <= (SELECT max(number) FROM (SELECT number FROM gate_items i WHERE gate = ?
				AND NOT EXISTS (SELECT 1 FROM entries e WHERE e.id = i.message AND state = 4) ORDER BY number LIMIT ?) oldest)
			AND NOT EXISTS (SELECT 1 FROM messages m WHERE m.id = gate_items.message)`, g.id, g.id, int64(2*trimInterval))
	}
}

func (tx *Tx) saveGates() {
	for _, g := range tx.changedGates {
		due := toMicros(g.Due)
		switch {
		case !g.stored:
			tx.write(insertGate, g.Name, g.id, g.Alias, g.Owner, g.savedOpen, g.savedBytes, due, blob(g.State))
		case due != g.savedDue:
			tx.write(updateGate, g.savedOpen, g.savedBytes, due, blob(g.State), g.Name)
		default: // no index is touched
			tx.write(stepGate, g.savedOpen, g.savedBytes, blob(g.State), g.Name)
		}
		g.stored, g.changed, g.savedDue = true, false, due
	}
	tx.changedGates = tx.changedGates[:0]
	for key, item := range tx.items {
		tx.write(upsertItem, key.gate, key.number, int64(item.Message), item.Reply, item.Size)
	}
	clear(tx.items)
}

// DueGates calls f, in one step, for some of the gates whose Due has come, and
// reports whether there may be more. f must delete the gate or save it with a
// later Due.
func (s *Store) DueGates(ctx context.Context, f func(*Tx, *Gate) error) (more bool, err error) {
	const limit = 100
	var due []string
	var now int64
	err = s.read(ctx, func(r session) {
		r.clock(&now)
		r.query("SELECT name, due_at FROM gates WHERE due_at > 0 ORDER BY due_at LIMIT ?", []any{int64(limit)}, func(r row) error {
			var name string
			var at int64
			err := r.Scan(&name, &at)
			if at <= now+s.skew.Load() {
				due = append(due, name)
			}
			return err
		})
	})
	if err != nil || len(due) == 0 {
		return false, err
	}
	err = s.Update(ctx, Reads{Gates: due}, func(tx *Tx) error {
		more = len(due) == limit
		for i, name := range due {
			if i > 0 && tx.Spent() {
				more = true
				break
			}
			g := tx.Gate(name)
			if g == nil || g.Due.IsZero() || g.Due.After(tx.Now()) { // Another step has dealt with it.
				continue
			}
			if err := f(tx, g); err != nil {
				return err
			}
		}
		return nil
	})
	return more, err
}

// Gate reads one gate without a transaction. It returns nil if there is none.
func (s *Store) Gate(ctx context.Context, name string) (gate *Gate, err error) {
	err = s.read(ctx, func(r session) {
		r.query("SELECT "+gateColumns+" FROM gates WHERE name = ?", []any{cleanText(name)}, func(r row) (err error) {
			gate, err = scanGate(r)
			return err
		})
	})
	return gate, err
}

// Gates returns a page of gates, by name: up to limit of those that begin with
// prefix and come after the name after.
func (s *Store) Gates(ctx context.Context, prefix, after string, limit int) (gates []*Gate, err error) {
	err = s.read(ctx, func(r session) {
		r.query("SELECT "+gateColumns+" FROM gates WHERE name > ? AND name < ? ORDER BY name LIMIT ?",
			[]any{max(prefix, cleanText(after)), prefix + lastRune, int64(limit)}, func(r row) error {
				g, err := scanGate(r)
				gates = append(gates, g)
				return err
			})
	})
	return gates, err
}

// GateMessages returns up to limit of the messages that a gate's items name, from the highest number down.
func (s *Store) GateMessages(ctx context.Context, g *Gate, limit int) (ids []ID, err error) {
	err = s.read(ctx, func(r session) {
		r.query("SELECT message FROM gate_items WHERE gate = ? AND message > 0 ORDER BY number DESC LIMIT ?",
			[]any{g.id, int64(limit)}, scanInto(&ids))
	})
	return ids, err
}
