-- +goose Up

-- An older runner would neither record its spending nor keep to a budget.

-- The ledger. Every time zone's day begins on a quarter of an hour, so any day is a sum of rows.
-- It outlives runs and projects, and so has the project's place too. cost_usd is NULL where no price was reported.
CREATE TABLE spending (
    project_id    text COLLATE "C" NOT NULL,
    quarter       timestamptz NOT NULL,
    tool          text NOT NULL,
    dir           text NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost_usd      numeric(24, 9),
    PRIMARY KEY (project_id, quarter, tool)
);
CREATE INDEX spending_by_time ON spending (quarter);

INSERT INTO spending (project_id, quarter, tool, dir, input_tokens, output_tokens, cost_usd)
SELECT project_id, to_timestamp(floor(extract(epoch FROM at) / 900) * 900), tool,
    coalesce((SELECT dir FROM projects WHERE id = project_id), ''), sum(input_tokens), sum(output_tokens), sum(round(cost_usd::numeric, 9))
FROM (
    SELECT r.project_id, coalesce(t.ended_at, now()) AS at, b.tool, t.input_tokens, t.output_tokens, t.cost_usd
    FROM turns t JOIN runs r ON r.id = t.run_id JOIN branches b ON b.id = t.branch_id
    UNION ALL SELECT '', ended_at, tool, 0, 0, cost_usd FROM deleted_turns
) spent WHERE input_tokens + output_tokens > 0 OR cost_usd IS NOT NULL GROUP BY 1, 2, 3;

-- A run's budget, or a project's for each day, under the id of its owner. Of a daily one,
-- what is spent holds only before until. reason is empty unless it is used up.
CREATE TABLE budgets (
    id           text COLLATE "C" PRIMARY KEY,
    run_id       text COLLATE "C" UNIQUE REFERENCES runs ON DELETE CASCADE,
    project_id   text COLLATE "C" UNIQUE REFERENCES projects ON DELETE CASCADE,
    usd          numeric(24, 9) NOT NULL DEFAULT 0,
    tokens       bigint NOT NULL DEFAULT 0,
    spent_usd    numeric(24, 9),
    spent_tokens bigint NOT NULL DEFAULT 0,
    zone         text NOT NULL DEFAULT '',
    until        timestamptz,
    warned       boolean NOT NULL DEFAULT false,
    state        text NOT NULL DEFAULT 'ok',
    reason       text NOT NULL DEFAULT '',
    CHECK ((run_id IS NULL) <> (project_id IS NULL) AND id = coalesce(run_id, project_id))
);

-- The runs whose agents started this one, and whose budgets it spends too.
ALTER TABLE runs ADD started_by text[] COLLATE "C" NOT NULL DEFAULT '{}';
