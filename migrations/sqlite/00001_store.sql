-- The same tables as in postgres/00001_store.sql, which explains them.

-- +goose Up

CREATE TABLE head (next_id INTEGER NOT NULL, last_feed INTEGER NOT NULL, tag TEXT NOT NULL);
INSERT INTO head VALUES (1, 0, lower(hex(randomblob(4))));

CREATE TABLE messages (
    id INTEGER PRIMARY KEY, route TEXT NOT NULL, partner TEXT NOT NULL, message_id TEXT NOT NULL,
    id_hash INTEGER NOT NULL, action TEXT NOT NULL, digest BLOB NOT NULL, accepted_at INTEGER NOT NULL,
    ttl INTEGER NOT NULL, keep_until INTEGER NOT NULL, sweep_at INTEGER NOT NULL, forgotten INTEGER NOT NULL
);
CREATE INDEX messages_id_hash ON messages (id_hash) WHERE id_hash > 0;
CREATE INDEX messages_sweep ON messages (sweep_at);
CREATE INDEX messages_route ON messages (route);
CREATE INDEX messages_partner ON messages (partner) WHERE partner <> '';

CREATE TABLE aliases (
    message INTEGER NOT NULL, id_hash INTEGER NOT NULL, PRIMARY KEY (message, id_hash)
) WITHOUT ROWID;
CREATE INDEX aliases_id_hash ON aliases (id_hash);

CREATE TABLE events (
    message INTEGER NOT NULL, id INTEGER NOT NULL, at INTEGER NOT NULL, kind TEXT NOT NULL,
    detail TEXT NOT NULL, PRIMARY KEY (message, id)
) WITHOUT ROWID;

CREATE TABLE chunks (id INTEGER PRIMARY KEY, meta BLOB NOT NULL, data BLOB NOT NULL);

CREATE TABLE replies (message INTEGER PRIMARY KEY, body INTEGER NOT NULL, size INTEGER NOT NULL);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY, queue TEXT NOT NULL, lane TEXT NOT NULL, position INTEGER NOT NULL,
    priority INTEGER NOT NULL, size INTEGER NOT NULL, expires_at INTEGER NOT NULL, state INTEGER NOT NULL,
    due_at INTEGER NOT NULL, token INTEGER NOT NULL, tries INTEGER NOT NULL, flags INTEGER NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX entries_due ON entries (queue, priority, due_at) WHERE due_at > 0;
CREATE INDEX entries_lane ON entries (lane, position) WHERE position > 0;
CREATE INDEX entries_expiry ON entries (expires_at) WHERE expires_at > 0;
CREATE INDEX entries_dead ON entries (id) WHERE state = 4;

CREATE TABLE lanes (name TEXT PRIMARY KEY, head INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE queues (
    name TEXT PRIMARY KEY, backlog INTEGER NOT NULL, dead INTEGER NOT NULL, due_at INTEGER NOT NULL,
    priorities INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE gates (
    name TEXT PRIMARY KEY, id INTEGER NOT NULL, alias TEXT NOT NULL, owner TEXT NOT NULL,
    open INTEGER NOT NULL, bytes INTEGER NOT NULL, due_at INTEGER NOT NULL, state BLOB NOT NULL
);
CREATE INDEX gates_alias ON gates (alias, id) WHERE alias <> '';
CREATE INDEX gates_due ON gates (due_at) WHERE due_at > 0;

CREATE TABLE gate_items (
    gate INTEGER NOT NULL, number INTEGER NOT NULL, message INTEGER NOT NULL, reply INTEGER NOT NULL, size INTEGER NOT NULL,
    PRIMARY KEY (gate, number)
) WITHOUT ROWID;

CREATE TABLE gate_owners (
    owner TEXT PRIMARY KEY, open INTEGER NOT NULL, bytes INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE feeds (
    name TEXT PRIMARY KEY, serial INTEGER NOT NULL, owner TEXT NOT NULL, definition BLOB NOT NULL, state BLOB NOT NULL,
    until_at INTEGER NOT NULL, paused INTEGER NOT NULL, scheduled INTEGER NOT NULL, pinned INTEGER NOT NULL,
    dropped INTEGER NOT NULL, dropped_oldest INTEGER NOT NULL, dropped_newest INTEGER NOT NULL,
    due_at INTEGER NOT NULL, count INTEGER NOT NULL, last INTEGER NOT NULL
);
CREATE INDEX feeds_serial ON feeds (serial);
CREATE INDEX feeds_due ON feeds (due_at) WHERE due_at > 0;

CREATE TABLE feed_items (
    feed INTEGER NOT NULL, position INTEGER NOT NULL, note INTEGER NOT NULL, message INTEGER NOT NULL, size INTEGER NOT NULL,
    accepted_at INTEGER NOT NULL, expires_at INTEGER NOT NULL, via TEXT NOT NULL, PRIMARY KEY (feed, position)
) WITHOUT ROWID;

CREATE TABLE notes (id INTEGER PRIMARY KEY, items INTEGER NOT NULL);

CREATE TABLE marks (name TEXT PRIMARY KEY, scope BLOB NOT NULL, message INTEGER NOT NULL, until_at INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX marks_until ON marks (until_at);

CREATE TABLE actions (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL);
