-- +goose Up

-- An older runner would give a check's turn to the agent.

-- check_command is one that a person gave. commands is what the worktree's project file held when it was last read.
ALTER TABLE runs ADD check_command text NOT NULL DEFAULT '', ADD commands text NOT NULL DEFAULT '{}';

-- The base as a person named it.
ALTER TABLE worktrees ADD base_name text NOT NULL DEFAULT '';

-- The check that a turn ended with, or consisted of.
CREATE TABLE checks (
    turn_id    text COLLATE "C" PRIMARY KEY,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    command    text NOT NULL,
    tree       text NOT NULL,
    result     text NOT NULL,
    reason     text NOT NULL,
    output     text NOT NULL,
    duration   bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX checks_by_run ON checks (run_id, created_at);

-- The latest start of each of a worktree's services. runner_id is its owner until it has ended.
CREATE TABLE services (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    name      text NOT NULL,
    id        text COLLATE "C" NOT NULL UNIQUE,
    command   text NOT NULL,
    runner_id text COLLATE "C" NOT NULL,
    confined  boolean NOT NULL,
    port      integer NOT NULL,
    url       text NOT NULL DEFAULT '',
    status    text NOT NULL DEFAULT 'running',
    stopping  text NOT NULL DEFAULT '',
    reason    text NOT NULL DEFAULT '',
    log       text NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, name)
);
