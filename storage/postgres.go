package storage

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// localSettings hold for one transaction, so they pass through PgBouncer.
//
// The queue's tables swing between empty and huge, and a plan made for an
// empty one would stay in use, so the planner is left only the indexes. JIT
// would take the penalties for that as a reason to compile, and a long backlog
// would have each claim start parallel workers.
const localSettings = `SELECT
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('max_parallel_workers_per_gather', '0', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`

// writeSettings keep a paused node from holding the write lock for long, and
// have commits synced even where the server's default is not to.
const writeSettings = localSettings + `,
	set_config('idle_in_transaction_session_timeout', '4s', true), set_config('lock_timeout', '5s', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// evictStalled ends a writer that stalled in mid-statement, which the idle
// time-out does not cover.
const evictStalled = `SELECT pg_terminate_backend(a.pid)
	FROM pg_locks l JOIN pg_stat_activity a USING (pid)
	WHERE l.relation = 'head'::regclass AND l.mode = 'RowShareLock' AND l.granted
	  AND a.datname = current_database() AND a.usename = current_user
	  AND a.wait_event_type = 'Client' AND a.state_change < clock_timestamp() - interval '4 seconds'`

const (
	endedChannel     = "soapgate_ended"
	migrationLock    = 0x736f617067617465 // "soapgate"
	lockNotAvailable = "55P03"
)

type postgres struct {
	writer   *pgxpool.Pool // its own, so that readers cannot starve it
	readers  *pgxpool.Pool
	pooled   bool     // behind PgBouncer or the like
	numbered sync.Map // shared SQL → the same with $1, $2…
}

func openPostgres(ctx context.Context, url string) (database, int64, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, 0, fmt.Errorf("storage: %w", err)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "soapgate"
	}
	db := &postgres{}
	if db.pooled, err = behindPooler(ctx, config.ConnConfig); err != nil {
		return nil, 0, fmt.Errorf("storage: %w", err)
	} else if db.pooled { // the next transaction may get a session without our prepared statements
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	version, err := migratePostgres(ctx, config.ConnConfig)
	if err != nil {
		return nil, 0, err
	}
	if db.readers, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, 0, fmt.Errorf("storage: %w", err)
	}
	config = config.Copy()
	config.MinConns, config.MaxConns = 0, 1
	if db.writer, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		db.readers.Close()
		return nil, 0, fmt.Errorf("storage: %w", err)
	}
	return db, version, nil
}

// behindPooler tells one by the process id that it makes up for its clients.
func behindPooler(ctx context.Context, config *pgx.ConnConfig) (bool, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close(ctx) }()
	var pid uint32
	err = conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid)
	return pid != conn.PgConn().PID(), err
}

// migratePostgres has nodes that start together take turns. The lock belongs
// to a transaction, so it needs no session and goes with a crashed node.
func migratePostgres(ctx context.Context, config *pgx.ConnConfig) (int64, error) {
	db := stdlib.OpenDB(*config)
	defer func() { _ = db.Close() }()
	turn, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, fmt.Errorf("storage: %w", err)
	}
	defer func() { _ = turn.Rollback() }()
	if _, err := turn.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1)", int64(migrationLock)); err != nil {
		return 0, fmt.Errorf("storage: wait for another node's migration: %w", err)
	}
	return migrate(ctx, db, goose.DialectPostgres, "postgres")
}

func (db *postgres) close() error {
	db.writer.Close()
	db.readers.Close()
	return nil
}

func (db *postgres) unavailable(err error) bool {
	var step stepError
	if errors.As(err, &step) {
		return false
	}
	var refusal *pgconn.PgError
	if !errors.As(err, &refusal) {
		return true // the connection broke, perhaps after the commit
	}
	// Bad data, a broken constraint, or a value past a limit.
	class := refusal.Code[:2]
	return class != "22" && class != "23" && class != "54"
}

func (db *postgres) warnings(ctx context.Context) ([]string, error) {
	rows, _ := db.readers.Query(ctx, `SELECT 'Postgres has ' || name || ' off: a power cut can lose acknowledged messages'
		FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// listen passes on other nodes' announcements. They only hasten a poll, so
// its failures need no report.
func (db *postgres) listen(ctx context.Context, hints chan<- struct{}) {
	for !db.pooled {
		if conn, err := pgx.ConnectConfig(ctx, db.readers.Config().ConnConfig); err == nil {
			for _, err = conn.Exec(ctx, "LISTEN "+endedChannel); err == nil; _, err = conn.WaitForNotification(ctx) {
				signal(hints)
			}
			_ = conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (db *postgres) reader(ctx context.Context) session {
	s := &postgresSession{db: db, ctx: ctx, sender: db.readers}
	s.batch.Queue(localSettings) // a batch is one implicit transaction
	return s
}

func (db *postgres) begin(ctx context.Context, h *head) (transaction, error) {
	conn, err := db.writer.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	t := &postgresTransaction{postgresSession{db: db, ctx: ctx, sender: conn}, conn}
	t.exec("BEGIN ISOLATION LEVEL READ COMMITTED")
	t.exec(writeSettings)
	t.query("SELECT next_id, last_feed FROM head FOR UPDATE", nil, func(r row) error { return r.Scan(&h.nextID, &h.lastFeed) })
	t.clock(&h.now)
	return t, nil
}

// number replaces each "?" by its number.
func (db *postgres) number(sql string) string {
	if done, ok := db.numbered.Load(sql); ok {
		return done.(string)
	}
	var b strings.Builder
	for i, part := range strings.Split(sql, "?") {
		if i > 0 {
			b.WriteString("$" + strconv.Itoa(i))
		}
		b.WriteString(part)
	}
	db.numbered.Store(sql, b.String())
	return b.String()
}

// postgresSession sends what it has gathered on sync, in one round trip.
type postgresSession struct {
	db     *postgres
	ctx    context.Context
	sender interface {
		SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	}
	batch pgx.Batch
	err   error
}

func (s *postgresSession) query(sql string, args []any, scan func(row) error) {
	s.batch.Queue(s.db.number(sql), args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

func (s *postgresSession) lookup(sql string, keys any, scan func(row) error) {
	s.query(strings.Replace(sql, "= ?", "= ANY(?)", 1), []any{keys}, scan)
}

func (s *postgresSession) clock(now *int64) {
	s.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint", nil,
		func(r row) error { return r.Scan(now) })
}

func (s *postgresSession) sync() error {
	batch := s.batch
	s.batch = pgx.Batch{}
	if s.err == nil && batch.Len() > 0 {
		s.err = s.sender.SendBatch(s.ctx, &batch).Close()
	}
	return s.err
}

type postgresTransaction struct {
	postgresSession
	conn *pgxpool.Conn
}

func (t *postgresTransaction) exec(sql string, args ...any) { t.batch.Queue(t.db.number(sql), args...) }

func (t *postgresTransaction) apply(b *bulk, values []any) {
	arrays := make([]any, len(b.types))
	for i, kind := range b.types {
		switch kind {
		case "text":
			arrays[i] = column[string](values, i, len(arrays))
		case "bytea":
			arrays[i] = column[[]byte](values, i, len(arrays))
		default:
			arrays[i] = column[int64](values, i, len(arrays))
		}
	}
	t.batch.Queue(b.postgres, arrays...)
}

func column[T any](values []any, index, width int) []T {
	array := make([]T, len(values)/width)
	for i := range array {
		array[i] = values[i*width+index].(T)
	}
	return array
}

func (t *postgresTransaction) announce() { t.exec("NOTIFY " + endedChannel) }

func (t *postgresTransaction) commit() error {
	t.exec("COMMIT")
	if t.sync() == nil {
		t.conn.Release()
	}
	return t.err
}

func (t *postgresTransaction) rollback() {
	// The pool drops a connection that these leave broken or in a transaction.
	defer t.conn.Release()
	_, _ = t.conn.Exec(t.ctx, "ROLLBACK")
	if lockTimedOut(t.err) {
		_, _ = t.conn.Exec(t.ctx, evictStalled)
	}
}

func lockTimedOut(err error) bool {
	var refusal *pgconn.PgError
	return errors.As(err, &refusal) && refusal.Code == lockNotAvailable
}
