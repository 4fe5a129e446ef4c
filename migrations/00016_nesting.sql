-- +goose Up
-- operator: older processes keep working

-- The item that an event's own item stands under: a subagent's call, or the call that a request is about.
ALTER TABLE events ADD parent text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX events_by_parent ON events (parent) WHERE opens AND parent <> '';

-- The latest to-do list of a branch's agent, as JSON.
CREATE TABLE todos (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    branch_id text COLLATE "C" NOT NULL,
    list      text NOT NULL,
    PRIMARY KEY (run_id, branch_id)
);

CREATE INDEX runs_in_background ON runs (project_id, updated_at) WHERE background > 0;
