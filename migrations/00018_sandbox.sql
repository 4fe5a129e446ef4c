-- +goose Up

-- An older runner would take a turn in the mode sandbox, and run it unconfined.

-- What a project's sandboxes get besides the workspace.
ALTER TABLE projects ADD sandbox text NOT NULL DEFAULT '{}';

-- The result of a runner's probe.
ALTER TABLE offers ADD sandbox text NOT NULL DEFAULT '{}';
ALTER TABLE machines ADD sandbox text NOT NULL DEFAULT '{}';

-- The web servers that listen in the sandbox of a branch's open session.
CREATE TABLE servers (
    run_id    text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    branch_id text COLLATE "C" NOT NULL,
    port      integer NOT NULL,
    url       text NOT NULL,
    PRIMARY KEY (run_id, url)
);
