-- +goose Up

-- An older runner would count nothing.

-- The totals behind /metrics, which outlive runs. A total is the sum of its parts:
-- a transaction adds to a part that nobody holds, so that counting never waits.
CREATE TABLE counters (
    name  text COLLATE "C" NOT NULL,
    tool  text COLLATE "C" NOT NULL,
    label text COLLATE "C" NOT NULL,
    part  uuid NOT NULL,
    value numeric NOT NULL,
    PRIMARY KEY (name, tool, label, part)
) WITH (fillfactor = 50);

-- device is empty for a sign-in from before devices had names. used_at is right to a minute.
ALTER TABLE sign_ins ADD device text NOT NULL DEFAULT '', ADD used_at timestamptz NOT NULL DEFAULT now();
UPDATE sign_ins SET used_at = created_at;
