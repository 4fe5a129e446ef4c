-- operator: older processes keep working
-- +goose Up

-- A worktree's merge base when the point was taken. By this a rewind knows what a turn merged in.
ALTER TABLE restore_points ADD base text NOT NULL DEFAULT '';

-- The git tree of a worktree as its set-up left it, before any agent worked there.
ALTER TABLE worktrees ADD setup_tree text NOT NULL DEFAULT '';
