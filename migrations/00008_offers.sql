-- +goose Up

-- What one live runner found on its machine. The machine's own row is made from these.
CREATE TABLE offers (
    runner_id    text PRIMARY KEY REFERENCES runners ON DELETE CASCADE,
    default_dir  text NOT NULL,
    default_tool text NOT NULL,
    hosts        text[] NOT NULL,
    tools        text NOT NULL,
    playbooks    text NOT NULL,
    -- Each TOOL@HOST that the runner can launch; HOST is empty for its own machine.
    launches     text[] NOT NULL
);

-- The runner that must do the job, for as long as it serves; empty for any.
ALTER TABLE jobs ADD for_runner text NOT NULL DEFAULT '';

-- The file's text, and the version of the file that it was read from.
ALTER TABLE tickets ADD text text NOT NULL DEFAULT '', ADD version text NOT NULL DEFAULT '';
