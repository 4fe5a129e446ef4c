-- +goose Up

-- One rewrite of runs ranks running ones above those that wait their turn, and adds
-- the words of each run's folder to its title's. cause is the code of its reason.
ALTER TABLE runs DROP urgency,
    ADD urgency smallint GENERATED ALWAYS AS (CASE status WHEN 'awaiting_input' THEN 3 WHEN 'running' THEN 2
        WHEN 'queued' THEN 1 WHEN 'paused' THEN 1 ELSE 0 END) STORED,
    ADD cause text NOT NULL DEFAULT '',
    ALTER words TYPE tsvector USING words || array_to_tsvector(array_remove(string_to_array(regexp_replace(
        lower(left(dir, 500)), '[\x01-\x2f\x3a-\x60\x7b-\x7f]|([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])', ' \1 ', 'g'), ' '), ''));

UPDATE turns SET cause = 'request_expired' WHERE status = 'completed' AND cause = ''
    AND id IN (SELECT turn_id FROM requests WHERE state = 'expired');
UPDATE runs r SET cause = t.cause FROM turns t WHERE t.run_id = r.id AND t.cause <> '' AND t.status = r.status AND NOT t.waiting
    AND NOT EXISTS (SELECT FROM turns WHERE run_id = r.id AND ended_at > t.ended_at AND NOT waiting);

CREATE INDEX runs_order ON runs (archived, urgency, updated_at, id);
CREATE INDEX runs_by_status ON runs (status, archived, urgency, updated_at, id);
CREATE INDEX runs_by_kind ON runs (kind, archived, urgency, updated_at, id);
CREATE INDEX runs_by_tool ON runs (tool, archived, urgency, updated_at, id);
CREATE INDEX runs_by_show ON runs (show_name, archived, urgency, updated_at, id) WHERE show_name <> '';
CREATE INDEX runs_in_dock ON runs (archived, urgency, updated_at, id) WHERE dock;
CREATE INDEX runs_to_prune ON runs (machine, updated_at) WHERE pruned = '' AND urgency = 0;
-- A path may be longer than a B-tree takes.
CREATE INDEX runs_by_dir ON runs USING spgist ((dir || '/'));
ANALYZE runs;
-- Every reading of a run looks for its runners. Without an index that is costed as a
-- forbidden sequential scan, beside which the planner finds all ways to the run alike.
CREATE INDEX runners_by_machine ON runners (machine);

CREATE INDEX turns_unpriced ON turns (run_id) WHERE cost_usd IS NULL AND started_at IS NOT NULL AND ended_at IS NOT NULL;

-- What Overview needs of the turns of deleted runs.
CREATE TABLE deleted_turns (
    status     text NOT NULL,
    tool       text NOT NULL,
    cost_usd   double precision,
    started_at timestamptz,
    ended_at   timestamptz NOT NULL
);
CREATE INDEX deleted_turns_by_end ON deleted_turns (ended_at);

-- A decision outlasts its run, but its input does not outlast the run's events.
ALTER TABLE requests DROP CONSTRAINT requests_run_id_fkey;
UPDATE requests SET answers = '{}', ask = '{' || concat_ws(',', substring(substr(ask, 1, 40) FROM '"kind":"\w+"'),
    '"call":{' || substring(substr(ask, 1, 400) FROM '"action":"\w+"') || '}') || '}'
    WHERE run_id IN (SELECT id FROM runs WHERE pruned <> '');
