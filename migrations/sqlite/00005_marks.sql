-- The table of marks gets rowids. Without them, each page of the index on name holds whole rows, which makes
-- the index deep when marks are large, as ebMS receipts are.

-- +goose Up

CREATE TABLE marks_with_rowids (
    name TEXT NOT NULL PRIMARY KEY, scope BLOB NOT NULL, message INTEGER NOT NULL, until_at INTEGER NOT NULL
);
INSERT INTO marks_with_rowids SELECT name, scope, message, until_at FROM marks ORDER BY until_at;
DROP TABLE marks;
ALTER TABLE marks_with_rowids RENAME TO marks;
CREATE INDEX marks_until ON marks (until_at);
