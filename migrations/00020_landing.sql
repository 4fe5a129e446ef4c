-- +goose Up

-- target is the checkout's git branch when it was last read. landing is how the merge or discard under way was asked for.
-- remedy is what to tell the agent about a problem that it can put right, and obstacle the kind of that problem.
-- landed is the target's commit after the last merge, and landed_work the worktree's; empty says that it had nothing to merge.
-- leaving lasts from then until its folder is gone. title names the work that has gone on since.
ALTER TABLE worktrees ADD target text NOT NULL DEFAULT '', ADD landing text NOT NULL DEFAULT '{}',
    ADD obstacle text NOT NULL DEFAULT '', ADD remedy text NOT NULL DEFAULT '',
    ADD landed text NOT NULL DEFAULT '', ADD landed_work text NOT NULL DEFAULT '', ADD empty boolean NOT NULL DEFAULT false,
    ADD leaving boolean NOT NULL DEFAULT false, ADD title text NOT NULL DEFAULT '';
UPDATE worktrees SET leaving = true WHERE state = 'merged'
    AND run_id IN (SELECT input::json->>'run_id' FROM jobs WHERE kind = 'close_worktree' AND ended_at IS NULL);
