package storage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/soapgate/soapgate/internal/walbuffer"
)

const sqliteFile = "soapgate.db"

// sqlite has one connection that writes and a pool that reads.
type sqlite struct {
	lock       *flock.Flock
	disk       disk
	vfs        *walbuffer.VFS // of writer
	writer     *sql.DB
	readers    *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt // of conn
	reads      sync.Map             // the same, of readers, which close them
}

func openSQLite(ctx context.Context, dir string, minFreeDisk int64) (_ database, version int64, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("storage: make the data folder: %w", err)
	}
	// With the file to itself, a starting process may take over all leases.
	db := &sqlite{lock: flock.New(filepath.Join(dir, "soapgate.lock")), statements: map[string]*sql.Stmt{}}
	if locked, err := db.lock.TryLock(); err != nil {
		return nil, 0, fmt.Errorf("storage: lock %s: %w", dir, err)
	} else if !locked {
		return nil, 0, fmt.Errorf("%w: %s; several nodes need Postgres", ErrInUse, dir)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, db.close())
		}
	}()

	// SQLite would make the file readable by all, and its WAL like it.
	path := filepath.Join(dir, sqliteFile)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return nil, 0, fmt.Errorf("storage: %w", err)
	}
	// A commit need not wait for the file's timestamps. A system without fdatasync keeps to fsync.
	_, _ = driver.Fdatasync(true)
	db.disk = newDisk(path, minFreeDisk)
	if db.vfs, err = walbuffer.Register(); err != nil {
		return nil, 0, fmt.Errorf("storage: %w", err)
	}
	// The cache of 8 MiB takes twice that much memory, since the driver rounds each page's allocation up.
	db.writer, err = sql.Open("sqlite", sqliteURL(path, "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)",
		"cache_size(-8192)", fmt.Sprintf("wal_autocheckpoint(%d)", db.disk.walPages()),
		"journal_size_limit(67108864)", "temp_store(MEMORY)")+"&vfs="+db.vfs.Name)
	if err != nil {
		return nil, 0, fmt.Errorf("storage: open %s: %w", path, err)
	}
	version, err = migrateSQLite(ctx, db.writer)
	if err != nil {
		return nil, 0, fmt.Errorf("storage: %w (%s)", err, path)
	}
	if db.conn, err = db.writer.Conn(ctx); err != nil {
		return nil, 0, fmt.Errorf("storage: open %s: %w", path, err)
	}
	if db.readers, err = sql.Open("sqlite", sqliteURL(path, "query_only(1)")); err != nil {
		return nil, 0, fmt.Errorf("storage: open %s: %w", path, err)
	}
	db.readers.SetMaxOpenConns(4)
	db.readers.SetMaxIdleConns(4)
	return db, version, nil
}

func sqliteURL(path string, pragmas ...string) string {
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(10000)")}
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
	return u.String()
}

func (db *sqlite) close() error {
	var errs []error
	for _, statement := range db.statements {
		errs = append(errs, statement.Close())
	}
	if db.conn != nil {
		errs = append(errs, db.conn.Close())
	}
	for _, pool := range []*sql.DB{db.readers, db.writer} {
		if pool != nil {
			errs = append(errs, pool.Close())
		}
	}
	// A migration that was cancelled gives up its connection in the background, and needs the VFS until then.
	if db.writer != nil && db.writer.Stats().OpenConnections == 0 {
		db.vfs.Close()
	}
	return errors.Join(append(errs, db.lock.Unlock())...)
}

func (db *sqlite) classify(err error) failure {
	refusal, ok := errors.AsType[*driver.Error](err)
	if ok && (refusal.Code()&0xff == codes.SQLITE_CONSTRAINT || refusal.Code() == codes.SQLITE_TOOBIG) {
		return badStep
	}
	return writeFailed
}

func (db *sqlite) writers() int { return 1 }

func (db *sqlite) warnings(context.Context) ([]string, error) { return nil, nil }

// reader and begin drop the context: the driver spends a goroutine on each
// statement that could be cancelled, and a local file does not hang.
func (db *sqlite) reader(context.Context) session {
	return &sqliteSession{open: func(query string, args []any) (*sql.Rows, error) {
		statement, ok := db.reads.Load(query)
		if !ok {
			prepared, err := db.readers.Prepare(plannedOnce(query))
			if err != nil {
				return nil, err
			}
			statement, _ = db.reads.LoadOrStore(query, prepared)
		}
		return statement.(*sql.Stmt).Query(args...)
	}}
}

func (db *sqlite) begin(_ context.Context, h *head) transaction {
	t := &sqliteTransaction{db: db}
	t.open = func(query string, args []any) (*sql.Rows, error) {
		statement, err := db.prepare(query)
		if err != nil {
			return nil, err
		}
		return statement.Query(args...)
	}
	h.serial = true
	t.exec("BEGIN IMMEDIATE")
	t.query("SELECT next_id, last_feed FROM head", nil, func(r row) error { return r.Scan(&h.nextID, &h.lastFeed) })
	t.clock(&h.now)
	return t
}

func (db *sqlite) prepare(query string) (*sql.Stmt, error) {
	if statement := db.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := db.conn.PrepareContext(context.Background(), plannedOnce(query))
	if err == nil {
		db.statements[query] = statement
	}
	return statement, err
}

// plannedOnce turns a LIMIT that is a parameter into an expression. SQLite would otherwise compile
// the statement anew for each value.
func plannedOnce(query string) string { return strings.ReplaceAll(query, "LIMIT ?", "LIMIT 0 + ?") }

// sqliteSession runs each statement at once.
type sqliteSession struct {
	open func(query string, args []any) (*sql.Rows, error)
	err  error
}

func (s *sqliteSession) query(query string, args []any, scan func(row) error) {
	if s.err != nil {
		return
	}
	rows, err := s.open(query, args)
	if err != nil {
		s.err = err
		return
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	s.err = errors.Join(err, rows.Err(), rows.Close())
}

func (s *sqliteSession) lookup(query string, keys any, scan func(row) error) {
	switch keys := keys.(type) {
	case []int64:
		lookupInBlocks(s, query, keys, scan)
	case []string:
		lookupInBlocks(s, query, keys, scan)
	}
}

// blockSize is how many keys or rows one statement takes, where there are that many. Starting a
// statement costs SQLite more than a row does, and a fixed number keeps the prepared statements few.
const blockSize = 8

var inBlock = "IN (?" + strings.Repeat(", ?", blockSize-1) + ")"

func lookupInBlocks[K int64 | string](s *sqliteSession, query string, keys []K, scan func(row) error) {
	blockQuery := query
	if len(keys) > 1 {
		blockQuery = strings.Replace(query, "= ?", inBlock, 1)
	}
	for block := range slices.Chunk(keys, blockSize) {
		if len(block) == 1 {
			s.query(query, []any{block[0]}, scan)
			continue
		}
		args := make([]any, blockSize)
		for i := range args {
			args[i] = block[min(i, len(block)-1)] // A short block repeats its last key.
		}
		s.query(blockQuery, args, scan)
	}
}

func (s *sqliteSession) clock(now *int64) { *now = time.Now().UnixMicro() }

func (s *sqliteSession) sync() error { return s.err }

type sqliteTransaction struct {
	sqliteSession
	db *sqlite
}

func (t *sqliteTransaction) exec(query string, args ...any) {
	if t.err != nil {
		return
	}
	statement, err := t.db.prepare(query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	t.err = err
}

func (t *sqliteTransaction) apply(b *bulk, values []any) {
	for n := blockSize * len(b.types); b.sqliteBlock != "" && len(values) >= n; values = values[n:] {
		t.exec(b.sqliteBlock, values[:n]...)
	}
	for n := len(b.types); len(values) > 0; values = values[n:] {
		t.exec(b.sqlite, values[:n]...)
	}
}

// dueEntries needs no ORDER BY, which would sort the whole backlog: SQLite keeps
// the order of a CROSS JOIN, and the index gives the rest.
func (t *sqliteTransaction) dueEntries(queue string, skew, limit int64, scan func(row) error) {
	t.query("SELECT "+entryColumns+", "+bodyColumns+" FROM queues q CROSS JOIN "+everyPriority+` p
		CROSS JOIN entries e INDEXED BY entries_due CROSS JOIN chunks c
		WHERE q.name = ?1 AND q.due_at BETWEEN 1 AND ?2 AND q.priorities & (1 << p.column1) <> 0
		AND e.queue = q.name AND e.priority = p.column1 AND e.due_at BETWEEN q.due_at AND ?2 AND e.due_at > 0
		AND c.id = e.id LIMIT ?3`,
		[]any{queue, time.Now().UnixMicro() + skew, limit}, scan)
}

func (t *sqliteTransaction) fail(err error) { t.err = cmp.Or(t.err, err) }

func (t *sqliteTransaction) announce() {}

func (t *sqliteTransaction) commit() error {
	return t.db.vfs.Commit(func() error {
		t.exec("COMMIT")
		return t.err
	})
}

func (t *sqliteTransaction) rollback() {
	// It fails where SQLite has rolled back by itself, as on a full disk.
	_, _ = t.db.conn.ExecContext(context.Background(), "ROLLBACK")
}
