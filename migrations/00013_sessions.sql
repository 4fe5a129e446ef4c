-- +goose Up

-- The holder is the runner whose process has the branch's session open. While
-- closing gives a reason, it has been told to close that, and no turn is claimed.
ALTER TABLE branches ADD holder text NOT NULL DEFAULT '', ADD closing text NOT NULL DEFAULT '';
CREATE INDEX branches_held ON branches (holder) WHERE holder <> '';

-- A lasting turn leaves its session open.
ALTER TABLE turns ADD lasting boolean NOT NULL DEFAULT false;

CREATE TABLE tasks (
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    id         text COLLATE "C" NOT NULL,
    branch_id  text COLLATE "C" NOT NULL,
    title      text NOT NULL,
    status     text NOT NULL,
    output     text NOT NULL,
    stopping   boolean NOT NULL DEFAULT false,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (run_id, id)
);

-- How many of the run's tasks are running.
ALTER TABLE runs ADD background integer NOT NULL DEFAULT 0;
