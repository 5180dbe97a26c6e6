package testenv

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres returns the URL of a new, empty database, which is dropped when the
// test ends. SOAPGATE_TEST_POSTGRES names the server, as a user who may create
// databases. options are those of CREATE DATABASE.
func Postgres(t testing.TB, options ...string) string {
	t.Helper()
	server := os.Getenv("SOAPGATE_TEST_POSTGRES")
	if server == "" {
		Missing(t, "Postgres: set SOAPGATE_TEST_POSTGRES to a postgres:// URL")
	}
	u, err := url.Parse(server)
	if err != nil {
		t.Fatalf("SOAPGATE_TEST_POSTGRES: %v", err)
	}
	name := "soapgate_test_" + strings.ToLower(rand.Text())
	Execute(t, server, "CREATE DATABASE "+name+" "+strings.Join(options, " "))
	t.Cleanup(func() { Execute(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

// Execute runs SQL on the database at a URL.
func Execute(t testing.TB, server, statement string) {
	t.Helper()
	ctx := context.Background() // t.Context is over by the time of a cleanup
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		t.Fatalf("SOAPGATE_TEST_POSTGRES: %v", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}
