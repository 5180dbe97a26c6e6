-- Times are microseconds since 1970 by the database's clock; 0 means "none".

-- +goose Up

-- One row. Its lock is the write lock.
CREATE TABLE head (
    next_id   bigint NOT NULL,
    last_feed bigint NOT NULL, -- the newest feed's serial
    tag       text   NOT NULL -- tells this store's ids from another's
) WITH (fillfactor = 10);
INSERT INTO head VALUES (1, 0, substr(gen_random_uuid()::text, 1, 8));

-- What was accepted. It outlives delivery, as history and as the duplicate key.
CREATE TABLE messages (
    id          bigint PRIMARY KEY,
    route       text   NOT NULL,
    partner     text   NOT NULL,
    message_id  text   NOT NULL,
    id_hash     bigint NOT NULL, -- of message_id
    action      text   NOT NULL,
    digest      bytea  NOT NULL, -- of the content; empty unless duplicates are eliminated
    accepted_at bigint NOT NULL,
    ttl         bigint NOT NULL,
    keep_until  bigint NOT NULL, -- of the duplicate key and the reply
    sweep_at    bigint NOT NULL,
    forgotten   bigint NOT NULL  -- 1 if its history is not shown
);
CREATE INDEX messages_id_hash ON messages (id_hash) WHERE id_hash > 0;
CREATE INDEX messages_sweep ON messages (sweep_at);
CREATE INDEX messages_route ON messages (route, id);
CREATE INDEX messages_partner ON messages (partner, id) WHERE partner <> '';

-- Further ids by which a message is found.
CREATE TABLE aliases (
    message bigint NOT NULL,
    id_hash bigint NOT NULL,
    PRIMARY KEY (message, id_hash)
);
CREATE INDEX aliases_id_hash ON aliases (id_hash);

CREATE TABLE events (
    message bigint NOT NULL,
    id      bigint NOT NULL,
    at      bigint NOT NULL,
    kind    text   NOT NULL,
    detail  text   NOT NULL,
    PRIMARY KEY (message, id)
);

-- A body is a run of chunks with consecutive ids; the first has its meta.
CREATE TABLE chunks (
    id   bigint PRIMARY KEY,
    meta bytea  NOT NULL,
    data bytea  NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL; -- compressing costs more than it saves

CREATE TABLE replies (
    message bigint PRIMARY KEY,
    body    bigint NOT NULL,
    size    bigint NOT NULL
);

-- A message that is still owed to someone.
CREATE TABLE entries (
    id         bigint PRIMARY KEY,
    queue      text COLLATE "C" NOT NULL,
    lane       text COLLATE "C" NOT NULL, -- empty: unordered
    position   bigint NOT NULL,           -- 0: in no ordered lane now
    priority   bigint NOT NULL,
    size       bigint NOT NULL,
    expires_at bigint NOT NULL,
    state      bigint NOT NULL,           -- 1 waiting, 2 in flight, 3 held, 4 dead
    due_at     bigint NOT NULL,           -- when it may be claimed; in flight, the lease's end
    token      bigint NOT NULL,
    tries      bigint NOT NULL,
    flags      bigint NOT NULL,           -- see storage/entry.go
    reason     text   NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX entries_due ON entries (queue, priority, due_at, id) WHERE due_at > 0;
CREATE INDEX entries_lane ON entries (lane, position) WHERE position > 0;
CREATE INDEX entries_expiry ON entries (expires_at) WHERE expires_at > 0;
CREATE INDEX entries_dead ON entries (id) WHERE state = 4;

-- An ordered lane that has entries.
CREATE TABLE lanes (
    name text COLLATE "C" PRIMARY KEY,
    head bigint NOT NULL -- the first position
) WITH (fillfactor = 50);

CREATE TABLE queues (
    name       text COLLATE "C" PRIMARY KEY,
    backlog    bigint NOT NULL,
    dead       bigint NOT NULL,
    due_at     bigint NOT NULL, -- no entry is due earlier
    priorities bigint NOT NULL  -- a bit for each priority that may have a due time
) WITH (fillfactor = 30);

CREATE TABLE gates (
    name   text COLLATE "C" PRIMARY KEY,
    id     bigint NOT NULL,
    alias  text COLLATE "C" NOT NULL,
    owner  text COLLATE "C" NOT NULL,
    open   bigint NOT NULL,
    bytes  bigint NOT NULL,
    due_at bigint NOT NULL,
    state  bytea  NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX gates_alias ON gates (alias, id) WHERE alias <> '';
CREATE INDEX gates_due ON gates (due_at) WHERE due_at > 0;

CREATE TABLE gate_items (
    gate    bigint NOT NULL,
    number  bigint NOT NULL,
    message bigint NOT NULL,
    reply   bigint NOT NULL,
    size    bigint NOT NULL,
    PRIMARY KEY (gate, number)
);

-- The sums of gates.open and gates.bytes.
CREATE TABLE gate_owners (
    owner text COLLATE "C" PRIMARY KEY,
    open  bigint NOT NULL,
    bytes bigint NOT NULL
) WITH (fillfactor = 30);

-- A bounded queue of shared notes: a subscription, a pull point, a topic's latest.
CREATE TABLE feeds (
    name           text COLLATE "C" PRIMARY KEY,
    serial         bigint NOT NULL,
    owner          text COLLATE "C" NOT NULL,
    definition     bytea  NOT NULL,
    state          bytea  NOT NULL,
    until_at       bigint NOT NULL,
    paused         bigint NOT NULL,
    scheduled      bigint NOT NULL,
    pinned         bigint NOT NULL,
    dropped        bigint NOT NULL,
    dropped_oldest bigint NOT NULL,
    dropped_newest bigint NOT NULL,
    due_at         bigint NOT NULL,
    count          bigint NOT NULL,
    last           bigint NOT NULL  -- the last position given
) WITH (fillfactor = 50);
CREATE INDEX feeds_serial ON feeds (serial);
CREATE INDEX feeds_due ON feeds (due_at) WHERE due_at > 0;

CREATE TABLE feed_items (
    feed        bigint NOT NULL, -- its serial
    position    bigint NOT NULL,
    note        bigint NOT NULL,
    message     bigint NOT NULL,
    size        bigint NOT NULL,
    accepted_at bigint NOT NULL,
    expires_at  bigint NOT NULL,
    via         text   NOT NULL,
    PRIMARY KEY (feed, position)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);

-- A body in chunks, and how many feed items have it.
CREATE TABLE notes (
    id    bigint PRIMARY KEY,
    items bigint NOT NULL
) WITH (fillfactor = 70);

-- Signatures and nonces that have been seen.
CREATE TABLE marks (
    name     text COLLATE "C" PRIMARY KEY,
    scope    bytea  NOT NULL,
    message  bigint NOT NULL,
    until_at bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX marks_until ON marks (until_at);

-- What operators have done.
CREATE TABLE actions (
    id      bigint PRIMARY KEY,
    at      bigint NOT NULL,
    actor   text   NOT NULL,
    action  text   NOT NULL,
    subject text   NOT NULL
);
