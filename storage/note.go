package storage

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Item is a note's place in a feed.
type Item struct {
	Position int64
	// Message is the one that the note came in.
	Message           ID
	Size              int64
	Accepted, Expires time.Time
	// Via is the caller's.
	Via  string
	note int64
}

// noteChange is what a transaction does to the count of a note's items.
type noteChange struct {
	size, items int64
	stored      bool
}

var (
	insertItem = insertInto("feed_items", "feed, position, note, message, size, accepted_at, expires_at, via text")
	insertNote = insertInto("notes", "id, items")
	updateNote = updateOf("notes", "items, id")
	deleteNote = deleteFrom("notes", "id")
)

// PutNote stores data once, for as long as any feed has the item that it returns.
func (tx *Tx) PutNote(message ID, data []byte, expires time.Time) Item {
	body := tx.putBody(Body{Data: [][]byte{data}})
	tx.notes[body.id] = &noteChange{size: body.Size}
	return Item{Message: message, Size: body.Size, Accepted: tx.Now(), Expires: expires, note: body.id}
}

func (tx *Tx) refer(item Item, n int64) {
	change := tx.notes[item.note]
	if change == nil {
		change = &noteChange{size: item.Size, stored: true}
		tx.notes[item.note] = change
	}
	change.items += n
}

// Append adds item to the end of a saved feed. The commit drops the oldest items
// beyond limit.
func (tx *Tx) Append(f *Feed, item Item, limit int64) {
	f.last, f.Count, f.limit = f.last+1, f.Count+1, limit
	f.dueBy(item.Expires)
	tx.touch(f)
	tx.refer(item, 1)
	tx.write(insertItem, f.Serial, f.last, item.note, int64(item.Message), item.Size, item.Accepted.UnixMicro(), item.Expires.UnixMicro(), item.Via)
}

func (tx *Tx) selectItems(items *[]Item, f *Feed, after, limit int64) {
	tx.db.query(`SELECT position, note, message, size, accepted_at, expires_at, via FROM feed_items
		WHERE feed = ? AND position > ? ORDER BY position LIMIT ?`, []any{f.Serial, after, limit}, func(r row) error {
		var item Item
		var accepted, expires int64
		err := r.Scan(&item.Position, &item.note, &item.Message, &item.Size, &accepted, &expires, &item.Via)
		item.Accepted, item.Expires = time.UnixMicro(accepted), time.UnixMicro(expires)
		*items = append(*items, item)
		return err
	})
}

// Oldest returns up to limit items from the front of a feed.
func (tx *Tx) Oldest(f *Feed, limit int64) (items []Item) {
	if f.Count > 0 && limit > 0 {
		tx.flush()
		tx.selectItems(&items, f, 0, limit)
		tx.sync()
	}
	return items
}

// Remove takes out items that f has, which are in its order.
func (tx *Tx) Remove(f *Feed, items []Item) {
	tx.flush()
	for start, i := 0, 0; i < len(items); i++ {
		tx.refer(items[i], -1)
		if i+1 == len(items) || items[i+1].Position != items[i].Position+1 {
			tx.db.exec("DELETE FROM feed_items WHERE feed = ? AND position >= ? AND position <= ?", f.Serial, items[start].Position, items[i].Position)
			start = i + 1
		}
	}
	f.Count -= int64(len(items))
	tx.touch(f)
}

// Drop is Remove, and counts the items in f.Dropped.
func (tx *Tx) Drop(f *Feed, items []Item) {
	if len(items) == 0 {
		return
	}
	tx.Remove(f, items)
	for _, item := range items {
		f.Dropped.Add(Dropped{1, item.Accepted, item.Accepted})
	}
	if f.redefined = true; f.Owner != "" {
		tx.After(func() { tx.store.dropped.Add(int64(len(items))) })
	}
}

// Dropped returns how many items this process has dropped from owned feeds.
func (s *Store) Dropped() int64 { return s.dropped.Load() }

// trimFeeds drops what Append has left beyond the limits.
func (tx *Tx) trimFeeds() {
	excess := map[*Feed]*[]Item{}
	for _, f := range tx.feeds {
		if f != nil && f.limit > 0 && f.Count > f.limit {
			tx.flush()
			excess[f] = new([]Item)
			tx.selectItems(excess[f], f, f.Pinned, f.Count-f.limit)
		}
	}
	if len(excess) > 0 && tx.sync() {
		for f, items := range excess {
			// However much is pinned, the newest stays.
			tx.Drop(f, slices.DeleteFunc(*items, func(item Item) bool { return item.Position == f.last }))
		}
	}
}

// saveNotes writes the notes' counts, and deletes those that no feed has.
func (tx *Tx) saveNotes() {
	var stored []int64
	for id, change := range tx.notes {
		if change.stored {
			stored = append(stored, id)
		}
	}
	if len(stored) > 0 {
		tx.db.lookup("SELECT id, items FROM notes WHERE id = ?", stored, func(r row) error {
			var id, items int64
			err := r.Scan(&id, &items)
			if err == nil {
				tx.notes[id].items += items
			}
			return err
		})
		tx.sync()
	}
	for id, change := range tx.notes {
		switch {
		case change.items == 0:
			tx.write(deleteNote, id)
			tx.deleteBody(id, change.size)
		case change.stored:
			tx.write(updateNote, change.items, id)
		default:
			tx.write(insertNote, id, change.items)
		}
	}
}

// notesOf has r read the items' data. The result tells it, after a sync.
func notesOf(r session, items []Item) func() ([][]byte, error) {
	data := make(map[int64]*appender, len(items))
	var small []int64
	for _, item := range items {
		if data[item.note] != nil {
			continue
		}
		into := new(make(appender, 0, item.Size))
		if data[item.note] = into; item.Size <= chunkSize {
			small = append(small, item.note)
			continue
		}
		r.query("SELECT data FROM chunks WHERE id >= ? AND id < ? ORDER BY id",
			[]any{item.note, item.note + chunkCount(item.Size)}, func(r row) error { return r.Scan(into) })
	}
	r.lookup("SELECT id, data FROM chunks WHERE id = ?", small, func(r row) error {
		var id int64
		var chunk []byte
		err := r.Scan(&id, &chunk)
		if err == nil {
			*data[id] = chunk
		}
		return err
	})
	return func() ([][]byte, error) {
		notes := make([][]byte, len(items))
		for i, item := range items {
			if notes[i] = *data[item.note]; int64(len(notes[i])) != item.Size {
				return nil, ErrNotFound
			}
		}
		return notes, nil
	}
}

// Notes returns the data of items, which must not be changed. It works until
// the commit, even for items that have been removed.
func (tx *Tx) Notes(items []Item) ([][]byte, error) {
	tx.flush()
	result := notesOf(tx.db, items)
	tx.sync()
	return result()
}

// Notes is Tx.Notes outside the write lock. It may be ErrNotFound if one is gone.
func (s *Store) Notes(ctx context.Context, items []Item) ([][]byte, error) {
	notes, missing := s.recentNotes.get(items)
	if len(missing) == 0 {
		return notes, nil
	}
	var result func() ([][]byte, error)
	if err := s.read(ctx, func(r session) { result = notesOf(r, missing) }); err != nil {
		return nil, err
	}
	found, err := result()
	if err != nil {
		return nil, err
	}
	s.recentNotes.put(missing, found)
	for i := range notes {
		if notes[i] == nil {
			notes[i], found = found[0], found[1:]
		}
	}
	return notes, nil
}

// noteCache spares each reader of a note but the first its query. A note never
// changes, and its id is not used again.
type noteCache struct {
	mu   sync.Mutex
	data map[int64][]byte
	size int
}

const noteCacheSize = 2 << 20

func (c *noteCache) get(items []Item) (notes [][]byte, missing []Item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	notes = make([][]byte, len(items))
	for i, item := range items {
		if notes[i] = c.data[item.note]; notes[i] == nil {
			missing = append(missing, item)
		}
	}
	return notes, missing
}

func (c *noteCache) put(items []Item, notes [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, note := range notes {
		if len(note) > noteCacheSize/8 || c.data[items[i].note] != nil {
			continue
		}
		if c.size += len(note); c.size > noteCacheSize || c.data == nil {
			c.data, c.size = map[int64][]byte{}, len(note)
		}
		c.data[items[i].note] = note
	}
}
