-- +goose Up

-- An older runner would take a trial merge for a real one, and start a ticket before those that it depends on.

-- The runs of each Merge all. tree is the one that may land: the one that the person saw, and then that with the target merged in.
-- driver is the runner of the command that asked, if one did, and turn_id the check. tries counts the starts.
CREATE TABLE merges (
    batch      text COLLATE "C" NOT NULL,
    place      integer NOT NULL,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    machine    text NOT NULL,
    driver     text NOT NULL,
    tree       text NOT NULL,
    target     text NOT NULL,
    squash     boolean NOT NULL,
    step       text NOT NULL DEFAULT 'waiting',
    ended      boolean GENERATED ALWAYS AS (step IN ('merged', 'set_aside', 'stopped')) STORED,
    stopping   boolean NOT NULL DEFAULT false,
    tries      integer NOT NULL DEFAULT 0,
    turn_id    text COLLATE "C" NOT NULL DEFAULT '',
    reason     text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (run_id, batch)
);
CREATE INDEX merges_under_way ON merges (machine, place) WHERE NOT ended;
CREATE INDEX merges_by_batch ON merges (batch, place);
CREATE INDEX merges_by_age ON merges (created_at);

-- Up to when someone has seen the morning's page.
CREATE TABLE looks (
    person    text PRIMARY KEY,
    looked_at timestamptz NOT NULL
);

-- The file names of the tickets that must land first. A name that matches none is kept as it was written.
ALTER TABLE tickets ADD depends_on text[] NOT NULL DEFAULT '{}';
CREATE INDEX tickets_that_depend ON tickets (run_id) WHERE depends_on <> '{}';

-- Says which of a worktree's changes could have swayed its check, for lists.
ALTER TABLE worktrees ADD caution text NOT NULL DEFAULT '';
