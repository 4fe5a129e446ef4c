-- +goose Up

-- An older runner would do a member's job, or fire their schedule, with an owner's rights.

-- A row is a change and its actor. It refers to nothing, so that it outlives runs and tokens.
CREATE TABLE actions (
    id      text COLLATE "C" PRIMARY KEY,
    done_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    person  text COLLATE "C" NOT NULL,
    via     text NOT NULL,
    via_id  text NOT NULL,
    action  text NOT NULL,
    run_id  text COLLATE "C" NOT NULL,
    subject text NOT NULL
);
CREATE INDEX actions_by_age ON actions (done_at, id);
CREATE INDEX actions_by_person ON actions (person, done_at, id);
CREATE INDEX actions_by_run ON actions (run_id, done_at, id);

-- Who started a run, and who last said what a schedule does.
ALTER TABLE runs ADD person text COLLATE "C" NOT NULL DEFAULT 'owner';
CREATE INDEX runs_by_person ON runs (person, archived, urgency, updated_at, id) WHERE person <> 'owner';
ALTER TABLE schedules ADD person text COLLATE "C" NOT NULL DEFAULT 'owner';

-- decider stays empty while the first owner is the only person.
ALTER TABLE requests ADD decider text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX requests_decided_by_hand ON requests (decided_at, id) WHERE NOT automatic AND decided_by <> '';

-- Who asked for a job, as JSON.
ALTER TABLE jobs ADD actor text NOT NULL DEFAULT '{}';

-- Its one row has the settings that hold for all people.
CREATE TABLE team (
    one             boolean PRIMARY KEY DEFAULT true CHECK (one),
    sandbox_members boolean NOT NULL DEFAULT false
);
INSERT INTO team DEFAULT VALUES;
