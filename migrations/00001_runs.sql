-- +goose Up

-- JSON that holds an agent's words is stored as text, because jsonb rejects
-- \u0000 and a card must show exactly what was asked.

CREATE TABLE machines (
    name         text PRIMARY KEY,
    default_dir  text NOT NULL,
    default_tool text NOT NULL,
    hosts        text[] NOT NULL,
    tools        text NOT NULL,
    playbooks    text NOT NULL
);

-- A row is a live runner; declaring one dead deletes it.
CREATE TABLE runners (
    id         text PRIMARY KEY,
    machine    text NOT NULL,
    hostname   text NOT NULL,
    pid        integer NOT NULL,
    capacity   integer NOT NULL,
    pinned     boolean NOT NULL,
    pinned_runs text[] NOT NULL,
    draining   boolean NOT NULL DEFAULT false,
    started_at timestamptz NOT NULL DEFAULT now(),
    beat_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE runs (
    id            text COLLATE "C" PRIMARY KEY,
    kind          text NOT NULL,
    title         text NOT NULL,
    words         tsvector NOT NULL,
    status        text NOT NULL DEFAULT 'queued',
    urgency       smallint GENERATED ALWAYS AS (CASE WHEN status = 'awaiting_input' THEN 2
                      WHEN status IN ('queued', 'running', 'paused') THEN 1 ELSE 0 END) STORED,
    reason        text NOT NULL DEFAULT '',
    activity      text NOT NULL DEFAULT '',
    tool          text NOT NULL,
    model         text NOT NULL,
    dir           text NOT NULL,
    host          text NOT NULL,
    machine       text NOT NULL,
    permissions   text NOT NULL,
    show_name     text NOT NULL,
    save_dir      text NOT NULL,
    instructions  text NOT NULL,
    dock          boolean NOT NULL,
    unattended    boolean NOT NULL,
    key           text UNIQUE,
    key_text      bytea NOT NULL,
    pinned_to     text,
    last_seq      bigint NOT NULL DEFAULT 0,
    input_tokens  bigint NOT NULL DEFAULT 0,
    output_tokens bigint NOT NULL DEFAULT 0,
    cost_usd      double precision,
    -- The run directory is out of date while exported is behind revision.
    revision      bigint NOT NULL DEFAULT 1,
    exported      bigint NOT NULL DEFAULT 0,
    pruned        text NOT NULL DEFAULT '',
    archived      boolean NOT NULL DEFAULT false,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at    timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 85);
CREATE INDEX runs_order ON runs (archived, urgency, updated_at, id);
CREATE INDEX runs_by_status ON runs (status, archived, urgency, updated_at, id);
CREATE INDEX runs_by_kind ON runs (kind, archived, urgency, updated_at, id);
CREATE INDEX runs_by_tool ON runs (tool, archived, urgency, updated_at, id);
CREATE INDEX runs_by_show ON runs (show_name, archived, urgency, updated_at, id) WHERE show_name <> '';
CREATE INDEX runs_in_dock ON runs (archived, urgency, updated_at, id) WHERE dock;
CREATE INDEX runs_pinned ON runs (pinned_to) WHERE pinned_to IS NOT NULL;
CREATE INDEX runs_to_export ON runs (machine) WHERE exported < revision;
CREATE INDEX runs_to_prune ON runs (machine, updated_at) WHERE pruned = '' AND urgency = 0;
CREATE INDEX runs_words ON runs USING gin (words);

CREATE TABLE branches (
    id            text COLLATE "C" PRIMARY KEY,
    run_id        text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    name          text NOT NULL,
    parent_id     text COLLATE "C" NOT NULL,
    tool          text NOT NULL,
    model         text NOT NULL,
    model_used    text NOT NULL DEFAULT '',
    session_id    text NOT NULL DEFAULT '',
    session_file  text NOT NULL DEFAULT '',
    snapshot_size bigint NOT NULL DEFAULT 0,
    snapshot_hash text NOT NULL DEFAULT '',
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX branches_by_run ON branches (run_id);

-- A snapshot is its branch's parts in order.
CREATE TABLE snapshots (
    branch_id text COLLATE "C" NOT NULL REFERENCES branches ON DELETE CASCADE,
    start     bigint NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (branch_id, start)
);

CREATE TABLE turns (
    id            text COLLATE "C" PRIMARY KEY,
    run_id        text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    branch_id     text COLLATE "C" NOT NULL REFERENCES branches ON DELETE CASCADE,
    role          text NOT NULL,
    correction    boolean NOT NULL,
    prompt        text NOT NULL,
    answer_schema text NOT NULL,
    permissions   text NOT NULL,
    key           text NOT NULL,
    timeout       bigint NOT NULL,
    -- A waiting turn is the follow-up behind its branch's current turn.
    waiting       boolean NOT NULL,
    status        text NOT NULL DEFAULT 'queued',
    reason        text NOT NULL DEFAULT '',
    -- Set when a live turn is told to end: the status and reason it will get.
    stop_as       text NOT NULL DEFAULT '',
    stop_reason   text NOT NULL DEFAULT '',
    runner_id     text NOT NULL DEFAULT '',
    first_seq     bigint NOT NULL DEFAULT 0,
    -- How many of its runner's entries are committed, so a retried batch adds none twice.
    written       bigint NOT NULL DEFAULT 0,
    result        text NOT NULL DEFAULT '',
    input_tokens  bigint NOT NULL DEFAULT 0,
    output_tokens bigint NOT NULL DEFAULT 0,
    cost_usd      double precision,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at    timestamptz,
    ended_at      timestamptz
) WITH (fillfactor = 85);
CREATE INDEX turns_by_run ON turns (run_id, created_at);
CREATE INDEX turns_by_branch ON turns (branch_id);
CREATE INDEX turns_by_end ON turns (ended_at) INCLUDE (status, cost_usd);
CREATE INDEX turns_in_flight ON turns (status, created_at) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX turns_current_and_follow_up ON turns (branch_id, waiting) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX turns_by_key ON turns (run_id, key) WHERE key <> '';

CREATE TABLE events (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq       bigint NOT NULL,
    item      text COLLATE "C" NOT NULL,
    opens     boolean NOT NULL,
    type      text NOT NULL,
    branch_id text COLLATE "C" NOT NULL,
    turn_id   text COLLATE "C" NOT NULL,
    body      text NOT NULL,
    words     tsvector,
    at        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, seq)
);
CREATE INDEX events_by_item ON events (item);

-- The distinct words of each ended turn. Indexing these rather than events keeps
-- the index small, and its upkeep away from streaming.
CREATE TABLE turn_words (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    first_seq bigint NOT NULL,
    last_seq  bigint NOT NULL,
    words     tsvector NOT NULL
);
ALTER TABLE turn_words ALTER words SET STORAGE MAIN;
CREATE INDEX turn_words_by_run ON turn_words (run_id, last_seq);
CREATE INDEX turn_words_words ON turn_words USING gin (words);

CREATE TABLE requests (
    id         text COLLATE "C" PRIMARY KEY,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    branch_id  text COLLATE "C" NOT NULL,
    turn_id    text COLLATE "C" NOT NULL,
    ask        text NOT NULL,
    -- The narrowest permission mode that grants it; 'ask' when none does.
    passes     text NOT NULL,
    state      text NOT NULL DEFAULT 'pending',
    decided_by text NOT NULL DEFAULT '',
    automatic  boolean NOT NULL DEFAULT false,
    reason     text NOT NULL DEFAULT '',
    answers    text[] NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL,
    decided_at timestamptz
);
CREATE INDEX requests_by_run ON requests (run_id);
CREATE INDEX requests_pending ON requests (created_at) WHERE state = 'pending';
CREATE INDEX requests_settled ON requests (decided_at, id) WHERE state <> 'pending';

CREATE TABLE changed_files (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    path   text NOT NULL
);
CREATE UNIQUE INDEX changed_files_once ON changed_files (run_id, md5(path));

CREATE TABLE jobs (
    id         text COLLATE "C" PRIMARY KEY,
    machine    text NOT NULL,
    kind       text NOT NULL,
    input      text NOT NULL,
    runner_id  text NOT NULL DEFAULT '',
    output     text NOT NULL DEFAULT 'null',
    error_code text NOT NULL DEFAULT '',
    error      text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    ended_at   timestamptz
);
CREATE INDEX jobs_open ON jobs (machine, created_at) WHERE ended_at IS NULL;
