-- +goose Up

-- With its ops, a flow's row is its checkpoint.
CREATE TABLE flows (
    run_id         text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    branch_id      text COLLATE "C" NOT NULL,
    goal           text NOT NULL,
    playbook       text NOT NULL,
    max_ops        integer NOT NULL,
    max_concurrent integer NOT NULL,
    tools          text[] NOT NULL,
    timeout        bigint NOT NULL,
    deadline       timestamptz,
    dry_run        boolean NOT NULL,
    planned        boolean NOT NULL DEFAULT false,
    paused         boolean NOT NULL DEFAULT false,
    -- Once set, nothing more is scheduled; the run takes it when its turns have ended.
    outcome        text NOT NULL DEFAULT '',
    reason         text NOT NULL DEFAULT '',
    synthesis      text NOT NULL DEFAULT '',
    -- The path and hash of each artifact that has been written to the run's save_dir.
    saved          text[] NOT NULL DEFAULT '{}'
);
CREATE INDEX flows_deadline ON flows (deadline) WHERE outcome = '' AND deadline IS NOT NULL;

CREATE TABLE ops (
    run_id    text COLLATE "C" NOT NULL REFERENCES flows ON DELETE CASCADE,
    id        text NOT NULL,
    position  integer NOT NULL,
    spec      text NOT NULL,
    status    text NOT NULL DEFAULT 'pending',
    reason    text NOT NULL DEFAULT '',
    branch_id text COLLATE "C" NOT NULL DEFAULT '',
    degraded  boolean NOT NULL DEFAULT false,
    result    text NOT NULL DEFAULT '',
    value     text NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, id)
);

CREATE TABLE steers (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id      text COLLATE "C" NOT NULL REFERENCES flows ON DELETE CASCADE,
    message     text NOT NULL,
    received_by text[] NOT NULL DEFAULT '{}',
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX steers_by_run ON steers (run_id);
