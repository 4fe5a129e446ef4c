-- +goose Up

-- Any number of turns wait behind a branch's current one, in the order of their
-- place. A held one waits for a person as well. The note says why one that
-- was meant for the live turn did not join it.
ALTER TABLE turns ADD delivery text NOT NULL DEFAULT '', ADD place integer NOT NULL DEFAULT 0,
    ADD held boolean NOT NULL DEFAULT false, ADD note text NOT NULL DEFAULT '',
    ADD attachments text NOT NULL DEFAULT '[]';
DROP INDEX turns_current_and_follow_up;
CREATE UNIQUE INDEX turns_current ON turns (branch_id) WHERE ended_at IS NULL AND NOT waiting;

-- A file's bytes are stored once, under their SHA-256, for as long as a run has it attached.
CREATE TABLE blobs (
    digest text COLLATE "C" PRIMARY KEY,
    data   bytea NOT NULL
);

CREATE TABLE attachments (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest text COLLATE "C" NOT NULL REFERENCES blobs,
    name   text NOT NULL,
    PRIMARY KEY (run_id, digest)
);
CREATE INDEX attachments_by_digest ON attachments (digest);

-- Overview's counts leave out the messages that joined another turn.
DROP INDEX turns_by_end;
CREATE INDEX turns_by_end ON turns (ended_at) INCLUDE (status, cost_usd, role);
