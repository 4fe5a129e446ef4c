-- +goose Up
-- operator: older processes keep working

-- line and end_line are where the comment stood when the workspace was seen. anchor finds it again afterwards.
CREATE TABLE review_comments (
    id         text COLLATE "C" PRIMARY KEY,
    run_id     text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    author     text NOT NULL,
    path       text NOT NULL,
    side       text NOT NULL,
    line       integer NOT NULL,
    end_line   integer NOT NULL,
    outdated   boolean NOT NULL,
    seen       text NOT NULL,
    anchor     text NOT NULL,
    text       text NOT NULL,
    key        text NOT NULL,
    sent_in    text COLLATE "C" NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX review_comments_by_run ON review_comments (run_id, created_at);

-- What a reviewer did with one diff of one file. wider is that diff with more context, read from the side named.
CREATE TABLE reviewed_files (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest text COLLATE "C" NOT NULL,
    viewed boolean NOT NULL DEFAULT false,
    side   text NOT NULL DEFAULT '',
    wider  text NOT NULL DEFAULT '',
    length integer NOT NULL DEFAULT 0,
    PRIMARY KEY (run_id, digest)
);

CREATE INDEX worktrees_to_review ON worktrees (run_id) WHERE state NOT IN ('merged', 'discarded') AND changes <> '[]';
