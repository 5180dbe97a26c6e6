package storage

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/pressly/goose/v3"

	"github.com/soapgate/soapgate/migrations"
)

// migrate applies the migrations that db lacks and returns its version. The
// caller keeps other processes out.
func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder string) (int64, error) {
	files, err := migrations.For(folder)
	if err != nil {
		return 0, fmt.Errorf("storage: migrate: %w", err)
	}
	provider, err := goose.NewProvider(dialect, db, files,
		goose.WithTableName("schema_versions"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return 0, fmt.Errorf("storage: migrate: %w", err)
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return 0, fmt.Errorf("storage: read the schema version: %w", err)
	}
	if current > known {
		return 0, fmt.Errorf("storage: the database has schema version %d, but this soapgate knows only up to %d: run a newer soapgate", current, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return 0, fmt.Errorf("storage: migrate: %w", err)
	}
	return known, nil
}
