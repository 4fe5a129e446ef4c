-- +goose Up

-- The codes of a turn's reason and stop_reason.
ALTER TABLE turns ADD cause text NOT NULL DEFAULT '', ADD stop_cause text NOT NULL DEFAULT '';

-- A stop is the one earlier reason that is shown differently from the rest.
UPDATE turns SET stop_cause = 'stopped' WHERE stop_reason = 'Turn stopped' AND ended_at IS NULL;
WITH stopped AS (UPDATE turns SET cause = 'stopped' WHERE reason = 'Turn stopped' RETURNING id)
UPDATE events SET body = '{"cause":"stopped",' || substr(body, 2) FROM stopped WHERE item = stopped.id || '-end';
