package storage

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

// The statistics of a large table with one route tempt the planner to read it all.
func TestPostgresReadsLittleOfALargeStore(t *testing.T) {
	o := options(t, "postgres")
	s := open(t, o)
	conn, err := pgx.Connect(t.Context(), o.Postgres)
	if err == nil {
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), `INSERT INTO messages
			SELECT n, 'orders', 'dealer', n, n, '', '', 0, 0, 0, 1e18, 0 FROM generate_series(1, 100000) n; ANALYZE`)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range []Filter{
		{}, {MessageID: "absent"}, {Route: "absent"}, {Partner: "absent"}, {DeadLetters: true, Route: "orders"},
		{Route: "orders", After: 500}, {Route: "orders", Partner: "absent"}, {Route: "orders", ID: 7},
	} {
		var before, after, workers int
		sql, args := f.query()
		if err := s.read(t.Context(), func(r session) {
			const read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'messages'"
			r.query(read, nil, func(r row) error { return r.Scan(&before) })
			r.query(sql, args, func(row) error { return nil })
			r.query(read, nil, func(r row) error { return r.Scan(&after) })
			r.query("SELECT current_setting('max_parallel_workers_per_gather')::int", nil, func(r row) error { return r.Scan(&workers) })
		}); err != nil {
			t.Fatal(err)
		}
		if after-before > 200 || workers != 0 {
			t.Errorf("%+v read %d rows, with up to %d workers", f, after-before, workers)
		}
	}
}
