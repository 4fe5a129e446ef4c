-- +goose Up

-- An older runner would start turns that are held back.

-- An account that cannot be used. From retry_at on it is due: one turn, the probe, finds out whether that is still so.
-- stated is true if the tool named that time. A command's machine has no row to refer to.
CREATE TABLE account_holds (
    machine  text NOT NULL,
    host     text NOT NULL,
    tool     text NOT NULL,
    cause    text NOT NULL DEFAULT '',
    reason   text NOT NULL DEFAULT '',
    since    timestamptz NOT NULL DEFAULT 'epoch',
    retry_at timestamptz NOT NULL DEFAULT 'epoch',
    stated   boolean NOT NULL DEFAULT false,
    due      boolean NOT NULL DEFAULT false,
    failures integer NOT NULL DEFAULT 0,
    probe    text COLLATE "C" NOT NULL DEFAULT '',
    PRIMARY KEY (machine, host, tool)
);

ALTER TABLE runners ADD on_limit text NOT NULL DEFAULT '';

-- A deferred turn was held back, so its timeout counts from its start. continues names a turn that was cut short.
-- A parked one is live but has no slot. recalled_at is when it asked for one again, and then when it got it.
ALTER TABLE turns
    ADD deferred    boolean NOT NULL DEFAULT false,
    ADD continues   text COLLATE "C" NOT NULL DEFAULT '',
    ADD parked      boolean NOT NULL DEFAULT false,
    ADD recalled_at timestamptz;

-- A flow's deadline stands still from stalled_at on.
ALTER TABLE flows ADD stalled_at timestamptz;
CREATE INDEX flows_stalled ON flows (run_id) WHERE stalled_at IS NOT NULL;
