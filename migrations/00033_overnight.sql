-- +goose Up
-- operator: older processes keep working

-- Queued turns that go on with work which has begun.
CREATE INDEX turns_going_on ON turns (created_at) WHERE ended_at IS NULL AND status = 'queued' AND (fix_round > 0 OR continues <> '' OR correction);

CREATE INDEX runs_failing_checks ON runs (archived, urgency, updated_at, id) WHERE check_result = 'failed';

CREATE INDEX tickets_to_move ON tickets (machine, project) WHERE move_to <> '';
