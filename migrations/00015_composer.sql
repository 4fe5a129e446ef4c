-- +goose Up

-- A turn records the settings that it was sent with. With expand, the agent honours
-- its /command and @files. viewing is the run whose page was beside the dock.
ALTER TABLE turns ADD model text NOT NULL DEFAULT '', ADD effort text NOT NULL DEFAULT '', ADD plan boolean NOT NULL DEFAULT false,
    ADD expand boolean NOT NULL DEFAULT false, ADD viewing text NOT NULL DEFAULT '';
UPDATE turns t SET model = b.model FROM branches b WHERE b.id = t.branch_id AND b.model <> '';

-- A branch has the settings of its latest turn, and what its agent last said of itself.
ALTER TABLE branches ADD effort text NOT NULL DEFAULT '', ADD plan boolean NOT NULL DEFAULT false,
    ADD menu text, ADD meter text;

-- What a tool last said of the account that it works with.
CREATE TABLE accounts (
    machine text NOT NULL REFERENCES machines ON DELETE CASCADE,
    host    text NOT NULL,
    tool    text NOT NULL,
    menu    text,
    limits  text NOT NULL DEFAULT '[]',
    PRIMARY KEY (machine, host, tool)
);
