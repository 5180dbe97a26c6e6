package storage

import (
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

func (f Filter) query() (sql string, args []any) {
	sql = "SELECT m.id, route, partner, message_id, action, accepted_at FROM "
	key, beyond, order, after := "m.id", " < ?", " DESC", int64(math.MaxInt64)
	switch {
	case f.MessageID != "":
		sql += `(SELECT id FROM messages WHERE id_hash > 0 AND id_hash = ? UNION SELECT message FROM aliases WHERE id_hash = ?) found
			CROSS JOIN messages m WHERE m.id = found.id AND `
		args = append(args, idHash(f.MessageID), idHash(f.MessageID))
		if f.DeadLetters {
			sql += "EXISTS (SELECT 1 FROM entries e WHERE e.id = m.id AND state = 4) AND "
		}
		key = "found.id"
	case f.DeadLetters:
		sql += "entries e CROSS JOIN messages m WHERE m.id = e.id AND state = 4 AND "
		key = "e.id"
	default:
		sql += "messages m WHERE "
	}
	if f.DeadLetters {
		beyond, order, after = " > ?", "", 0
	}
	if f.After != 0 {
		after = int64(f.After)
	}
	sql, args = sql+"forgotten = 0 AND "+key+beyond, append(args, after)
	if f.ID != 0 {
		sql, args = sql+" AND "+key+" = ?", append(args, int64(f.ID))
	}
	// Where a narrower index leads, "|| ''" keeps a planner from preferring these.
	unindexed := ""
	if f.DeadLetters || f.MessageID != "" {
		unindexed = " || ''"
	}
	if f.Route != "" {
		sql, args = sql+" AND route"+unindexed+" = ?", append(args, cleanText(f.Route))
	}
	if f.Partner != "" {
		sql, args = sql+" AND partner"+unindexed+" <> '' AND partner"+unindexed+" = ?", append(args, cleanText(f.Partner))
	}
	if f.Limit <= 0 {
		f.Limit = 100
	}
	return sql + " ORDER BY " + key + order + " LIMIT ?", append(args, int64(f.Limit))
}
