package storage

import (
	"cmp"
	"context"
	"math"
	"time"
)

// endKinds are the events of which a message gets one, when its entry goes.
const endKinds = "('delivered', 'withdrawn', 'discarded')"

// Record is a message as an operator sees it.
type Record struct {
	ID                                ID
	Route, Partner, MessageID, Action string
	Accepted                          time.Time
	State                             State
	// Reason is why it is a dead letter, or why its last try failed.
	Reason string
	// Tries, HoldsLane and Body are set until it ends.
	Tries     int
	HoldsLane bool
	Body      *StoredBody
	Events    []Event
}

// Event is one step in a message's history.
type Event struct {
	Time         time.Time
	Kind, Detail string
}

// Filter picks records. Its zero value picks the newest 100.
type Filter struct {
	ID ID
	// MessageID is a message's own id or one of its aliases.
	MessageID      string
	Route, Partner string
	// DeadLetters picks only those, and the oldest first.
	DeadLetters bool
	// After is the last ID of the page before.
	After ID
	Limit int
}

// Records returns one page of messages with their histories.
func (s *Store) Records(ctx context.Context, f Filter) ([]*Record, error) {
	var records []*Record
	var ids []int64
	byID := map[int64]*Record{}
	sql, args := f.query()
	err := s.read(ctx, func(r session) {
		r.query(sql, args, func(r row) error {
			m := &Record{}
			var accepted int64
			err := r.Scan(&m.ID, &m.Route, &m.Partner, &m.MessageID, &m.Action, &accepted)
			m.Accepted = time.UnixMicro(accepted)
			m.Events = []Event{{Time: m.Accepted, Kind: "accepted"}}
			records, ids, byID[int64(m.ID)] = append(records, m), append(ids, int64(m.ID)), m
			return err
		})
	})
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	err = s.read(ctx, func(r session) {
		r.lookup("SELECT e.id, state, reason, tries, position, size, c.meta FROM entries e CROSS JOIN chunks c WHERE e.id = ? AND c.id = e.id",
			ids, func(r row) error {
				var state, position int64
				var reason string
				var tries int
				body := &StoredBody{}
				if err := r.Scan(&body.id, &state, &reason, &tries, &position, &body.Size, &body.Meta); err != nil {
					return err
				}
				m := byID[body.id]
				m.State, m.Reason, m.Tries, m.Body = stateName(state), reason, tries, body
				m.HoldsLane = state == dead && position != 0
				return nil
			})
		r.lookup("SELECT message, at, kind, detail FROM events WHERE message = ? ORDER BY message, id", ids, func(r row) error {
			var id, at int64
			var event Event
			if err := r.Scan(&id, &at, &event.Kind, &event.Detail); err != nil {
				return err
			}
			m := byID[id]
			event.Time = time.UnixMicro(at)
			m.Events = append(m.Events, event)
			if end := State(event.Kind); end == Delivered || end == Withdrawn || end == Discarded {
				m.State, m.Reason, m.Body = end, "", nil
			}
			return nil
		})
	})
	return records, err
}

// query leaves a planner one index to walk: by its statistics it would rather
// walk all ids in order, and read a million rows to find none.
func (f Filter) query() (sql string, args []any) {
	sql = "SELECT m.id, route, partner, message_id, action, accepted_at FROM "
	add := func(text string, values ...any) { sql, args = sql+text, append(args, values...) }
	route, partner := cleanText(f.Route), cleanText(f.Partner)
	after, beyond, direction := cmp.Or(int64(f.After), math.MaxInt64), " < ?", " DESC"
	if f.DeadLetters {
		after, beyond, direction = int64(f.After), " > ?", ""
	}
	key, order := "m.id", ""
	switch {
	case f.MessageID != "":
		add(`(SELECT id FROM messages WHERE id_hash > 0 AND id_hash = ? UNION SELECT message FROM aliases WHERE id_hash = ?) found
			CROSS JOIN messages m WHERE m.id = found.id AND `, idHash(f.MessageID), idHash(f.MessageID))
		if f.DeadLetters {
			add("EXISTS (SELECT 1 FROM entries e WHERE e.id = m.id AND state = 4) AND ")
		}
		key = "found.id + 0"
		add(key+beyond, after)
	case f.DeadLetters:
		key = "e.id"
		add("entries e CROSS JOIN messages m WHERE m.id = e.id AND state = 4 AND e.id > ?", after)
	case f.ID == 0 && partner != "":
		order = "partner DESC, "
		add("messages m WHERE partner <> '' AND partner >= ? AND (partner, m.id) < (?, ?)", partner, partner, after)
	case f.ID == 0 && route != "":
		order = "route DESC, "
		add("messages m WHERE route >= ? AND (route, m.id) < (?, ?)", route, route, after)
	default:
		add("messages m WHERE m.id < ?", after)
	}
	if f.ID != 0 {
		add(" AND "+key+" = ?", int64(f.ID))
	}
	if route != "" {
		add(" AND route || '' = ?", route)
	}
	if partner != "" {
		add(" AND partner || '' = ?", partner)
	}
	if f.Limit <= 0 {
		f.Limit = 100
	}
	add(" AND forgotten = 0 ORDER BY "+order+key+direction+" LIMIT ?", int64(f.Limit))
	return sql, args
}
