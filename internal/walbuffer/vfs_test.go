package walbuffer

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"modernc.org/libc"
	_ "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// database is a connection through the shim to a new database with one table.
type database struct {
	t    *testing.T
	path string
	vfs  *VFS
	*sql.DB
}

func openDatabase(t *testing.T, pragmas string) *database {
	vfs, err := Register()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(vfs.Close)
	db := &database{t: t, path: filepath.Join(t.TempDir(), "test.db"), vfs: vfs}
	db.DB = connect(t, db.path+"?vfs="+vfs.Name)
	db.SetMaxOpenConns(1)
	db.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE items (id INTEGER PRIMARY KEY, data BLOB);" + pragmas)
	return db
}

func connect(t *testing.T, name string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (db *database) run(statements string) {
	db.t.Helper()
	if _, err := db.Exec(statements); err != nil {
		db.t.Fatal(err)
	}
}

// insert adds rows of one page each in a transaction, runs further statements, and commits.
func (db *database) insert(rows int, more string) error {
	db.run(fmt.Sprintf(`BEGIN; WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO items (data) SELECT randomblob(4000) FROM n; %s`, rows, more))
	return db.vfs.Commit(func() error {
		_, err := db.Exec("COMMIT")
		return err
	})
}

// wantRows checks what a copy of the files holds, which is what a crash would leave.
func (db *database) wantRows(want int) {
	db.t.Helper()
	folder := db.t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(filepath.Dir(db.path))); err != nil {
		db.t.Fatal(err)
	}
	var rows int
	var integrity string
	err := connect(db.t, filepath.Join(folder, "test.db")).
		QueryRow("SELECT (SELECT count(*) FROM items), * FROM pragma_integrity_check").Scan(&rows, &integrity)
	if err != nil || rows != want || integrity != "ok" {
		db.t.Fatalf("the copy has %d rows and not %d; its check says %q and %v", rows, want, integrity, err)
	}
}

// watched stands between the shim and SQLite's own VFS.
var watched struct {
	write, sync uintptr
	// calls has a w for each write, and an s for each sync.
	calls   string
	failing bool
}

func (db *database) watch() {
	watched.write, watched.sync, watched.calls, watched.failing = db.vfs.own.FxWrite, db.vfs.own.FxSync, "", false
	db.vfs.own.FxWrite, db.vfs.own.FxSync = pointerTo[transferFunc](watchWrite), pointerTo[syncFunc](watchSync)
}

func watchWrite(tls *libc.TLS, file, data uintptr, size int32, offset int64) int32 {
	watched.calls += "w"
	if watched.failing {
		return codes.SQLITE_FULL
	}
	return funcAt[transferFunc](watched.write)(tls, file, data, size, offset)
}

func watchSync(tls *libc.TLS, file uintptr, flags int32) int32 {
	watched.calls += "s"
	return funcAt[syncFunc](watched.sync)(tls, file, flags)
}

// The race detector is what fails this test if SQLite's list of VFSs is read while it changes.
func TestEachOfManyConcurrentCallersGetsItsOwnVFS(t *testing.T) {
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			tls := libc.NewTLS()
			defer tls.Close()
			for range 200 {
				vfs, err := Register()
				if err != nil {
					t.Error(err)
					return
				}
				if found := codes.Xsqlite3_vfs_find(tls, vfs.c.vfs.FzName); found != vfs.address {
					t.Errorf("SQLite finds %s at %x", vfs.Name, found)
				}
				vfs.Close()
			}
		})
	}
	callers.Wait()
}

func TestACommitIsWrittenInFewPiecesAndThenSynced(t *testing.T) {
	db := openDatabase(t, "")
	db.watch()
	if err := db.insert(40, ""); err != nil || watched.calls != "wwws" {
		t.Errorf("40 pages took the calls %q, with the error %v", watched.calls, err)
	}
	db.wantRows(40)
}

func TestACommitLargerThanTheCacheIsWhole(t *testing.T) {
	// SQLite writes such pages to the log before the commit, and the commit then reads and rewrites them.
	db := openDatabase(t, "PRAGMA cache_size = 10; PRAGMA wal_autocheckpoint = 500")
	for round := 1; round <= 5; round++ {
		if err := db.insert(200, "UPDATE items SET data = randomblob(4000) WHERE id % 3 = 0"); err != nil {
			t.Fatal(err)
		}
		db.wantRows(200 * round)
	}
}

func TestAFailedWriteFailsItsCommitAndNoOther(t *testing.T) {
	for _, rows := range []int{1, 40} { // The first fails at the sync, and the second before it.
		db := openDatabase(t, "")
		db.watch()
		watched.failing = true
		if err := db.insert(rows, ""); err == nil || !strings.Contains(err.Error(), "full") {
			t.Fatalf("the commit of %d rows ended with %v", rows, err)
		}
		watched.failing = false
		if err := db.insert(2, ""); err != nil {
			t.Fatal(err)
		}
		db.wantRows(2)
	}
}

func TestACommitWithoutASyncIsAnError(t *testing.T) {
	db := openDatabase(t, "PRAGMA synchronous = NORMAL")
	if err := db.insert(1, ""); err == nil || !strings.Contains(err.Error(), "did not sync") {
		t.Errorf("the commit ended with %v", err)
	}
}
