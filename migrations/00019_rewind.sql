-- +goose Up

-- What a run changed. scope is 'all', 'review' or a turn. old and new name trees in the run's own object store.
CREATE TABLE change_sets (
    run_id  text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    scope   text COLLATE "C" NOT NULL,
    old     text NOT NULL DEFAULT '',
    new     text NOT NULL DEFAULT '',
    base    text NOT NULL DEFAULT '',
    tree    text NOT NULL DEFAULT '',
    files   text NOT NULL DEFAULT '[]',
    count   integer NOT NULL DEFAULT 0,
    problem text NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, scope)
);

-- The files under root before and after a turn or a rewind, which id names.
CREATE TABLE restore_points (
    id         text COLLATE "C" PRIMARY KEY,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    root       text NOT NULL,
    before     text NOT NULL DEFAULT '',
    after      text NOT NULL DEFAULT '',
    head       text NOT NULL DEFAULT '',
    problem    text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX restore_points_by_run ON restore_points (run_id, created_at);

-- A rewind is stored before a file is touched, so that a runner can finish it after a crash.
CREATE TABLE rewinds (
    id          text COLLATE "C" PRIMARY KEY,
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    root        text NOT NULL,
    branch_id   text COLLATE "C" NOT NULL,
    target      text COLLATE "C" NOT NULL,
    restore     text NOT NULL,
    path        text NOT NULL,
    key         text NOT NULL,
    -- The branch's turns that were rewound already, which an undo goes back to.
    was_rewound text[] NOT NULL DEFAULT '{}',
    pending     boolean NOT NULL DEFAULT true,
    problem     text NOT NULL DEFAULT '',
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX rewinds_by_run ON rewinds (run_id, created_at);
CREATE INDEX rewinds_pending ON rewinds (root) WHERE pending;

-- position marks a turn's end in the agent's session, if the agent can fork there.
ALTER TABLE turns ADD rewound boolean NOT NULL DEFAULT false, ADD session_id text NOT NULL DEFAULT '', ADD position text NOT NULL DEFAULT '';

-- A cut branch's next session starts from the end of the turn cut_after, or from nothing.
-- A shelved one has no turns: it only keeps the session that a rewind set aside.
-- A fork from an earlier turn does not inherit its parent's turns in left_out.
ALTER TABLE branches ADD cut boolean NOT NULL DEFAULT false, ADD cut_after text NOT NULL DEFAULT '', ADD shelved boolean NOT NULL DEFAULT false,
    ADD left_out text[];

-- A run that was forked into a new worktree. point is emptied once the worktree has its files.
CREATE TABLE forked_runs (
    run_id    text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    source_id text COLLATE "C" NOT NULL,
    point     text NOT NULL,
    told      text NOT NULL
);
