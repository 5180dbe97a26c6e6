package storage

import (
	"cmp"
	"context"
	"math"
	"time"
)

// actionRetention is how long what an operator did is remembered.
const actionRetention = 400 * 24 * time.Hour

// Action is something that an operator did.
type Action struct {
	// ID and Time are for reading.
	ID                     ID
	Time                   time.Time
	Actor, Action, Subject string
}

var insertAction = insertInto("actions", "id, at, actor text, action text, subject text")

// RecordAction adds to the record of actions.
func (s *Store) RecordAction(ctx context.Context, a Action) error {
	return s.Update(ctx, Reads{}, func(tx *Tx) error {
		tx.write(insertAction, tx.reserve(1), tx.now, cleanText(a.Actor), cleanText(a.Action), cleanText(a.Subject))
		tx.db.exec("DELETE FROM actions WHERE id < ?", tx.now-actionRetention.Microseconds()) // ids follow the clock
		return nil
	})
}

// Actions returns a page of them, newest first, after the last ID of the page
// before, if any.
func (s *Store) Actions(ctx context.Context, after ID, limit int) (actions []Action, err error) {
	err = s.read(ctx, func(r session) {
		r.query("SELECT id, at, actor, action, subject FROM actions WHERE id < ? ORDER BY id DESC LIMIT ?",
			[]any{cmp.Or(int64(after), math.MaxInt64), int64(limit)}, func(r row) error {
				var a Action
				var at int64
				err := r.Scan(&a.ID, &at, &a.Actor, &a.Action, &a.Subject)
				a.Time = time.UnixMicro(at)
				actions = append(actions, a)
				return err
			})
	})
	return actions, err
}
