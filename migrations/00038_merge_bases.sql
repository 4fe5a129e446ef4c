-- operator: older processes keep working
-- +goose Up

-- A worktree's merge base when the point was taken. By this a rewind knows what a turn merged in.
ALTER TABLE restore_points ADD base text NOT NULL DEFAULT '';
