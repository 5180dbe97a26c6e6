package storage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Feed is a bounded queue of shared notes, such as a subscription's. Unlike an
// entry, an item has no lease, tries or history, so that a fan-out costs one
// narrow row for each reader. What a feed loses is counted.
type Feed struct {
	// Name is its key. Owner, if set, has it counted in Usage. Neither they nor
	// Definition change once it is saved.
	Name, Owner string
	Definition  []byte
	State       []byte
	// Until, if set, is when it ends.
	Until  time.Time
	Paused bool
	// Scheduled is for the caller to note that a delivery is under way.
	Scheduled bool
	// Pinned is the position up to which items may be on their way, so that
	// overflow must leave them.
	Pinned  int64
	Dropped Dropped
	// Due, if set, is when DueFeeds returns it. Until and Append bring it forward.
	Due time.Time
	// Serial grows with each new feed. It and Count are for reading.
	Serial, Count int64

	last, limit int64 // the last position given; the latest Append's limit
	stored      bool
	changed     bool
	redefined   bool // more has changed than Append does
}

// Dropped counts lost items. The times are when the first and last were appended.
type Dropped struct {
	Count  int64     `json:"count"`
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

// Add counts other too.
func (d *Dropped) Add(other Dropped) {
	if other.Count == 0 {
		return
	}
	if d.Count == 0 || other.Oldest.Before(d.Oldest) {
		d.Oldest = other.Oldest
	}
	if d.Count == 0 || other.Newest.After(d.Newest) {
		d.Newest = other.Newest
	}
	d.Count += other.Count
}

// Ended reports whether f's time is up.
func (f *Feed) Ended(now time.Time) bool { return !f.Until.IsZero() && !f.Until.After(now) }

const feedColumns = `name, serial, owner, definition, state, until_at, paused, scheduled, pinned,
	dropped, dropped_oldest, dropped_newest, due_at, count, last`

var (
	insertFeed = insertInto("feeds", "serial, owner text, definition bytea, state bytea, until_at, paused, scheduled, pinned, "+
		"dropped, dropped_oldest, dropped_newest, due_at, count, last, name text")
	updateFeed = updateOf("feeds", "state bytea, until_at, paused, scheduled, pinned, "+
		"dropped, dropped_oldest, dropped_newest, due_at, count, last, name text")
	growFeed   = updateOf("feeds", "count, last, name text")
	deleteFeed = deleteFrom("feeds", "name text")
)

func fromMicros(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n)
}

func toMicros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func scanFeed(r row) (*Feed, error) {
	f := &Feed{stored: true}
	var until, paused, scheduled, oldest, newest, due int64
	err := r.Scan(&f.Name, &f.Serial, &f.Owner, &f.Definition, &f.State, &until, &paused, &scheduled, &f.Pinned,
		&f.Dropped.Count, &oldest, &newest, &due, &f.Count, &f.last)
	f.Until, f.Paused, f.Scheduled, f.Due = fromMicros(until), paused != 0, scheduled != 0, fromMicros(due)
	f.Dropped.Oldest, f.Dropped.Newest = fromMicros(oldest), fromMicros(newest)
	return f, err
}

// cacheFeed returns the transaction's own copy of the feed in r.
func (tx *Tx) cacheFeed(r row) (*Feed, error) {
	f, err := scanFeed(r)
	if err == nil && tx.feeds[f.Name] == nil {
		tx.feeds[f.Name] = f
	}
	return tx.feeds[f.Name], err
}

func (tx *Tx) fetchFeeds(names []string) {
	fetch(tx, tx.feeds, names, func(string) *Feed { return nil },
		"SELECT "+feedColumns+" FROM feeds WHERE name = ?", func(r row) error {
			_, err := tx.cacheFeed(r)
			return err
		})
}

func (tx *Tx) selectFeeds(tail string, args ...any) (feeds []*Feed) {
	tx.saveFeeds()
	tx.query("SELECT "+feedColumns+" FROM feeds "+tail, args, func(r row) error {
		f, err := tx.cacheFeed(r)
		if err == nil {
			feeds = append(feeds, f)
		}
		return err
	})
	return feeds
}

// Feed returns nil if there is none. Changes to it need SaveFeed.
func (tx *Tx) Feed(name string) *Feed { return load(tx, tx.feeds, name, tx.fetchFeeds) }

const feedsSince = "WHERE serial > ? ORDER BY serial"

// FeedsSince returns the feeds that are newer than a Serial. When there are
// none, that costs nothing.
func (tx *Tx) FeedsSince(serial int64) []*Feed {
	if serial >= tx.lastFeed {
		return nil
	}
	return tx.selectFeeds(feedsSince, serial)
}

// SaveFeed stores a new feed, or the changes to one that tx returned.
func (tx *Tx) SaveFeed(f *Feed) {
	if f.Serial == 0 {
		f.Serial = tx.reserve(1)
		tx.feeds[f.Name], tx.lastFeed = f, f.Serial
		tx.own(f, 1)
	}
	f.redefined = true
	if !f.Ended(tx.Now()) || f.Until.Equal(tx.Now()) { // a sweep may put off one that has ended
		f.dueBy(f.Until)
	}
	tx.touch(f)
}

func (tx *Tx) touch(f *Feed) {
	if !f.changed {
		f.changed = true
		tx.changedFeeds = append(tx.changedFeeds, f)
	}
}

func (f *Feed) dueBy(t time.Time) {
	if !t.IsZero() && (f.Due.IsZero() || t.Before(f.Due)) {
		f.Due, f.redefined = t, true
	}
}

func (tx *Tx) own(f *Feed, n int64) {
	if f.Owner != "" {
		o := tx.owner(f.Owner)
		o.Open, o.changed = o.Open+n, true
	}
}

// DeleteFeed removes a feed that has no items.
func (tx *Tx) DeleteFeed(f *Feed) {
	tx.own(f, -1)
	tx.saveFeeds()
	tx.write(deleteFeed, f.Name)
	tx.flush() // its name may be used again
	tx.feeds[f.Name] = nil
}

func (tx *Tx) saveFeeds() {
	for _, f := range tx.changedFeeds {
		if f.redefined {
			values := []any{
				f.Serial, f.Owner, blob(f.Definition), blob(f.State), toMicros(f.Until), boolInt(f.Paused), boolInt(f.Scheduled), f.Pinned,
				f.Dropped.Count, toMicros(f.Dropped.Oldest), toMicros(f.Dropped.Newest), toMicros(f.Due), f.Count, f.last, f.Name,
			}
			if f.stored {
				tx.write(updateFeed, values[3:]...)
			} else {
				tx.write(insertFeed, values...)
			}
		} else { // no index is touched
			tx.write(growFeed, f.Count, f.last, f.Name)
		}
		f.stored, f.changed, f.redefined = true, false, false
		tx.wokenFeeds = append(tx.wokenFeeds, f.Name)
	}
	tx.changedFeeds = tx.changedFeeds[:0]
}

// DueFeeds is DueGates for feeds.
func (s *Store) DueFeeds(ctx context.Context, f func(*Tx, *Feed) error) (more bool, err error) {
	if due, err := s.overdue(ctx, "SELECT due_at FROM feeds WHERE due_at > 0 ORDER BY due_at LIMIT 1"); !due {
		return false, err
	}
	err = s.Update(ctx, Reads{}, func(tx *Tx) error {
		feeds := tx.selectFeeds("WHERE due_at > 0 AND due_at <= ? ORDER BY due_at LIMIT 10", tx.now)
		more = len(feeds) > 0
		for _, feed := range feeds {
			if err := f(tx, feed); err != nil {
				return err
			}
		}
		return nil
	})
	return more, err
}

func (s *Store) readFeeds(ctx context.Context, run func(r session, scan func(row) error)) (feeds []*Feed, err error) {
	err = s.read(ctx, func(r session) {
		run(r, func(r row) error {
			f, err := scanFeed(r)
			feeds = append(feeds, f)
			return err
		})
	})
	return feeds, err
}

// Feeds is Gates for feeds.
func (s *Store) Feeds(ctx context.Context, prefix, after string, limit int) ([]*Feed, error) {
	return s.readFeeds(ctx, func(r session, scan func(row) error) {
		r.query("SELECT "+feedColumns+" FROM feeds WHERE name > ? AND name < ? ORDER BY name LIMIT ?",
			[]any{max(prefix, cleanText(after)), prefix + lastRune, int64(limit)}, scan)
	})
}

// FeedsNamed returns those of the named feeds that exist.
func (s *Store) FeedsNamed(ctx context.Context, names ...string) ([]*Feed, error) {
	return s.readFeeds(ctx, func(r session, scan func(row) error) {
		r.lookup("SELECT "+feedColumns+" FROM feeds WHERE name = ?", names, scan)
	})
}

// FeedsSince returns the feeds that are newer than a Serial, and the Serial up
// to which that makes them known.
func (s *Store) FeedsSince(ctx context.Context, serial int64) (feeds []*Feed, known int64, err error) {
	feeds, err = s.readFeeds(ctx, func(r session, scan func(row) error) {
		r.query("SELECT last_feed FROM head", nil, func(r row) error { return r.Scan(&known) })
		r.query("SELECT "+feedColumns+" FROM feeds "+feedsSince, []any{serial}, scan)
	})
	return feeds, known, err
}

type feedWatchers struct {
	mu     sync.Mutex
	byName map[string][]chan struct{}
}

// WatchFeed returns a channel that gets a value when the feed may have changed,
// on whichever node, until stop is called.
func (s *Store) WatchFeed(name string) (changed <-chan struct{}, stop func()) {
	all, c := &s.feedWatchers, make(chan struct{}, 1)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byName[name] = append(all.byName[name], c)
	return c, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.byName[name] = slices.DeleteFunc(all.byName[name], func(other chan struct{}) bool { return other == c }); len(all.byName[name]) == 0 {
			delete(all.byName, name)
		}
	}
}

func (all *feedWatchers) wake(names []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, name := range names {
		for _, c := range all.byName[name] {
			signal(c)
		}
	}
}

// pollFeeds finds the watched feeds that other nodes have filled or deleted.
func (s *Store) pollFeeds(ctx context.Context) {
	s.feedWatchers.mu.Lock()
	names := slices.Collect(maps.Keys(s.feedWatchers.byName))
	s.feedWatchers.mu.Unlock()
	if len(names) == 0 {
		return
	}
	if feeds, err := s.FeedsNamed(ctx, names...); err == nil {
		quiet := map[string]bool{}
		for _, f := range feeds {
			quiet[f.Name] = f.Paused || f.Count+f.Dropped.Count == 0
		}
		s.feedWatchers.wake(slices.DeleteFunc(names, func(name string) bool { return quiet[name] }))
	}
}
