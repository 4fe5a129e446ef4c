-- +goose Up

CREATE TABLE worktrees (
    run_id     text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    repo       text NOT NULL,
    subdir     text NOT NULL,
    path       text NOT NULL,
    git_branch text NOT NULL,
    base       text NOT NULL,
    state      text NOT NULL DEFAULT 'open',
    problem    text NOT NULL DEFAULT '',
    changes    text NOT NULL DEFAULT '[]'
);

CREATE TABLE projects (
    machine text NOT NULL,
    dir     text NOT NULL,
    problem text NOT NULL DEFAULT '',
    PRIMARY KEY (machine, dir)
);

-- The files are the tickets; a row is what a runner last read, and the run working on it.
CREATE TABLE tickets (
    id         text COLLATE "C" PRIMARY KEY,
    machine    text NOT NULL,
    project    text NOT NULL,
    name       text NOT NULL,
    folder     text NOT NULL,
    -- Where the file has yet to be moved. Recording this first makes a crash harmless.
    move_to    text NOT NULL DEFAULT '',
    label      text NOT NULL,
    type       text NOT NULL,
    title      text NOT NULL,
    priority   integer NOT NULL,
    paired     boolean NOT NULL,
    problem    text NOT NULL,
    created_at timestamptz NOT NULL,
    run_id     text COLLATE "C" UNIQUE REFERENCES runs ON DELETE SET NULL,
    UNIQUE (machine, project, name),
    FOREIGN KEY (machine, project) REFERENCES projects ON DELETE CASCADE
);

CREATE TABLE schedules (
    id         text COLLATE "C" PRIMARY KEY,
    name       text NOT NULL,
    machine    text NOT NULL,
    cron       text NOT NULL,
    zone       text NOT NULL,
    every      bigint NOT NULL,
    once_at    timestamptz,
    run        text NOT NULL,
    key        text UNIQUE,
    enabled    boolean NOT NULL DEFAULT true,
    next_at    timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE firings (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id text COLLATE "C" NOT NULL REFERENCES schedules ON DELETE CASCADE,
    due_at      timestamptz NOT NULL,
    fired_at    timestamptz NOT NULL DEFAULT now(),
    manual      boolean NOT NULL,
    outcome     text NOT NULL,
    reason      text NOT NULL,
    run_id      text COLLATE "C" REFERENCES runs ON DELETE SET NULL
);
CREATE INDEX firings_by_schedule ON firings (schedule_id, id);
CREATE INDEX firings_by_run ON firings (run_id);
