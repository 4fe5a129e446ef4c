-- +goose Up

-- A row is a browser that is signed in. Its cookie holds the id, signed with a key that is not in the database.
CREATE TABLE sign_ins (
    id         text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL
);
