-- +goose Up

-- An older server would take a viewer's sign-in for an owner's.

-- A row is a named token. Revoking deletes it, and with it whatever refers to it.
-- The first owner's token is a file or a variable of the server's, so that row has no hash.
CREATE TABLE people (
    name       text COLLATE "C" PRIMARY KEY,
    role       text NOT NULL CHECK (role IN ('viewer', 'member', 'owner')),
    token_hash bytea UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz
);
INSERT INTO people (name, role) VALUES ('owner', 'owner');

ALTER TABLE sign_ins ADD person text COLLATE "C" NOT NULL DEFAULT 'owner' REFERENCES people ON DELETE CASCADE;

-- A link that signs one browser in as a person, once.
CREATE TABLE sign_in_links (
    code_hash  bytea PRIMARY KEY,
    person     text COLLATE "C" NOT NULL REFERENCES people ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
