-- +goose Up

-- A folder of tickets is a board. It need not be the top of its project.
CREATE TABLE boards (
    machine text NOT NULL,
    dir     text NOT NULL,
    problem text NOT NULL DEFAULT '',
    PRIMARY KEY (machine, dir)
);
INSERT INTO boards (machine, dir, problem) SELECT machine, dir, problem FROM projects;
DROP TABLE projects CASCADE;
ALTER TABLE tickets ADD FOREIGN KEY (machine, project) REFERENCES boards ON DELETE CASCADE;

CREATE TABLE projects (
    id          text COLLATE "C" PRIMARY KEY,
    machine     text NOT NULL,
    host        text NOT NULL,
    dir         text NOT NULL,
    -- The working directories that are known to belong to it.
    folders     text[] NOT NULL,
    -- False until a runner has looked at the disk; dir may be a part of another project.
    located     boolean NOT NULL DEFAULT false,
    tool        text NOT NULL DEFAULT '',
    model       text NOT NULL DEFAULT '',
    permissions text NOT NULL DEFAULT '',
    trusted_at  timestamptz,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX projects_by_place ON projects (machine, host, md5(dir));

-- setup is what the latest turn loaded of its project, and what it left out.
ALTER TABLE runs ADD project_id text COLLATE "C" NOT NULL DEFAULT '', ADD setup text NOT NULL DEFAULT '{}';

INSERT INTO projects (id, machine, host, dir, folders)
SELECT 'prj_' || left(md5(machine || ':' || host || ':' || dir), 16), machine, host, dir, ARRAY[dir]
FROM (SELECT machine, host, dir FROM runs UNION SELECT machine, '', dir FROM boards) places;
UPDATE runs SET project_id = 'prj_' || left(md5(machine || ':' || host || ':' || dir), 16);
CREATE INDEX runs_by_project ON runs (project_id, archived, urgency, updated_at, id);

-- Each version of a file that a person has seen and trusted. text is empty for one that cannot be shown.
CREATE TABLE trusted_files (
    project_id text COLLATE "C" NOT NULL REFERENCES projects ON DELETE CASCADE,
    path       text NOT NULL,
    hash       text NOT NULL,
    text       text NOT NULL,
    trusted_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX trusted_files_once ON trusted_files (project_id, md5(path), hash);

CREATE TABLE rules (
    id         text COLLATE "C" PRIMARY KEY,
    project_id text COLLATE "C" REFERENCES projects ON DELETE CASCADE,
    run_id     text COLLATE "C" REFERENCES runs ON DELETE CASCADE,
    effect     text NOT NULL,
    kind       text NOT NULL,
    pattern    text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    uses       bigint NOT NULL DEFAULT 0,
    used_at    timestamptz,
    CHECK ((project_id IS NULL) <> (run_id IS NULL))
);
CREATE UNIQUE INDEX rules_once ON rules (coalesce(project_id, run_id), effect, kind, md5(pattern));
CREATE INDEX rules_by_project ON rules (project_id);
CREATE INDEX rules_by_run ON rules (run_id);
