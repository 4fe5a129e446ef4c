-- +goose Up

-- An older runner would not keep to a run's terms.

-- A run's terms, and a project's defaults for them, as JSON.
ALTER TABLE projects ADD terms text NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD terms text NOT NULL DEFAULT '{}';
UPDATE runs SET terms = json_build_object('check', check_command) WHERE check_command <> '';
ALTER TABLE runs DROP check_command;

-- What the latest check says of a run's work as it now is, for lists.
ALTER TABLE runs ADD check_result text NOT NULL DEFAULT '';
UPDATE runs SET check_result = CASE WHEN c.result = 'failed' THEN 'failed'
        WHEN c.result = 'passed' AND c.tree = (SELECT tree FROM change_sets WHERE run_id = runs.id AND scope = 'all') THEN 'passed' ELSE 'not_checked' END
    FROM (SELECT DISTINCT ON (run_id) run_id, result, tree FROM checks ORDER BY run_id, created_at DESC) c WHERE c.run_id = runs.id;

-- The check of the trusted project file that a run started with.
ALTER TABLE runs ADD file_check text NOT NULL DEFAULT '';

-- From 1 for a turn that was sent a failed check.
ALTER TABLE turns ADD fix_round integer NOT NULL DEFAULT 0;
