-- +goose Up

-- A follow-up that ended while it waited never reached the agent, and one that a person stopped was withdrawn.
UPDATE turns SET cause = 'withdrawn', reason = 'Follow-up withdrawn' WHERE waiting AND cause = 'stopped';
UPDATE events SET body = CASE
        WHEN t.cause <> 'withdrawn' THEN '{"unsent":true,' || substr(body, 2)
        WHEN type = 'prompt' THEN '{"unsent":true,"cause":"withdrawn",' || substr(body, 2)
        ELSE '{"unsent":true,"cause":"withdrawn","status":"cancelled","reason":"Follow-up withdrawn","role":"prompt"}'
    END
FROM turns t WHERE t.waiting AND t.ended_at IS NOT NULL AND item IN (t.id, t.id || '-end') AND opens;
