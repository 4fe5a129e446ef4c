-- +goose Up

-- The agent's own command for going on with the branch's session in a terminal.
ALTER TABLE branches ADD terminal_command text NOT NULL DEFAULT '';
CREATE INDEX branches_by_session ON branches (session_id) WHERE session_id <> '';

-- The sessions that Operator began. Their files outlast their runs, and are not offered for import.
CREATE TABLE own_sessions (id text COLLATE "C" PRIMARY KEY);
INSERT INTO own_sessions SELECT DISTINCT session_id FROM branches WHERE session_id <> '';
