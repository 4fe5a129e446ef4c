-- +goose Up

-- An older server could not add a device.

-- By this a studio sees at its start that the first owner's token has changed. source is its state directory and host.
CREATE TABLE token_marks (
    source text PRIMARY KEY,
    mark   text NOT NULL
);
ALTER TABLE receivers DROP token_mark, ALTER sources SET DEFAULT '{}';
UPDATE receivers SET sources = DEFAULT WHERE person IS NOT NULL;

-- Who last wrote a comment's text. It stays empty while the first owner is the only person.
ALTER TABLE review_comments ADD person text COLLATE "C" NOT NULL DEFAULT '';
