-- +goose Up

-- The pull request of a worktree's git branch. push says what was last pushed, and where.
-- ask is stored before git is touched, so that a runner can finish it after a crash; it is pending while asks > answered.
-- seen is what the host last said, sent names what of that the agent has been given, and look_at is when to ask again.
CREATE TABLE pull_requests (
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    git_branch  text NOT NULL,
    ask         text NOT NULL,
    asks        integer NOT NULL DEFAULT 1,
    answered    integer NOT NULL DEFAULT 0,
    auto_push   boolean NOT NULL DEFAULT false,
    push        text NOT NULL DEFAULT '{}',
    pushed_at   timestamptz,
    seen        text NOT NULL DEFAULT '{}',
    seen_at     timestamptz,
    sent        text[] NOT NULL DEFAULT '{}',
    look_at     timestamptz,
    problem     text NOT NULL DEFAULT '',
    unreachable text NOT NULL DEFAULT '',
    PRIMARY KEY (run_id, git_branch)
);
CREATE INDEX pull_requests_due ON pull_requests (look_at) WHERE look_at IS NOT NULL;
