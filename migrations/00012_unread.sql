-- +goose Up

-- A run is unread from the end of a turn until a person looks at it.
ALTER TABLE runs ADD unread boolean NOT NULL DEFAULT false;
CREATE INDEX runs_unread ON runs (project_id, updated_at) WHERE unread AND NOT archived;

CREATE INDEX worktrees_open ON worktrees (run_id) WHERE state NOT IN ('merged', 'discarded');
