-- +goose Up

-- An older runner would let a reviewer write, and would land a second attempt.

-- attempt_of is the id of the first attempt at the same task, which may since have been deleted. attempt counts from 1.
-- attempt_landed is true once its changes have been merged. review_of is the run whose changes this one reviews.
ALTER TABLE runs ADD attempt_of text COLLATE "C" NOT NULL DEFAULT '', ADD attempt smallint NOT NULL DEFAULT 0,
    ADD attempt_landed boolean NOT NULL DEFAULT false, ADD review_of text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX runs_by_attempt ON runs (attempt_of, attempt) WHERE attempt_of <> '';
CREATE INDEX runs_by_review ON runs (review_of, created_at) WHERE review_of <> '';

-- The review whose finding a comment is.
ALTER TABLE review_comments ADD review_id text COLLATE "C" NOT NULL DEFAULT '';

-- What a reviewer was shown, kept until its findings have been placed, and what it concluded.
CREATE TABLE agent_reviews (
    run_id   text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seen     text NOT NULL,
    files    text NOT NULL,
    summary  text NOT NULL DEFAULT '',
    findings integer NOT NULL DEFAULT 0
);
