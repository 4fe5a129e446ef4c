-- +goose Up

-- An older runner would write no alerts.

-- One row. push_key is the pair that push services know this Operator by, and base_url where the latest studio was reached.
CREATE TABLE alert_origin (
    one         boolean PRIMARY KEY DEFAULT true CHECK (one),
    base_url    text NOT NULL DEFAULT '',
    public_key  text NOT NULL DEFAULT '',
    private_key text NOT NULL DEFAULT ''
);
INSERT INTO alert_origin DEFAULT VALUES;

-- A webhook, whose URL and secret stay in config.toml, or a person's device.
CREATE TABLE receivers (
    id            text COLLATE "C" PRIMARY KEY,
    name          text NOT NULL,
    format        text NOT NULL,
    -- A webhook's. A device gets those of its person.
    events        text[],
    -- The config files that have the webhook, or that of the studio which took the device.
    sources       text[] NOT NULL,
    person        text COLLATE "C" REFERENCES people ON DELETE CASCADE,
    sign_in       text COLLATE "C" UNIQUE REFERENCES sign_ins ON DELETE CASCADE,
    -- Changes with that studio's token, as its cookies do.
    token_mark    text NOT NULL DEFAULT '',
    endpoint      text NOT NULL DEFAULT '',
    p256dh        text NOT NULL DEFAULT '',
    auth          text NOT NULL DEFAULT '',
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    ends_at       timestamptz,
    -- Until then a studio sends to it, and other processes leave it alone.
    served_until  timestamptz,
    -- The lease of the one process that is sending to it.
    lease         text NOT NULL DEFAULT '',
    leased_until  timestamptz,
    delivered_at  timestamptz,
    failed_at     timestamptz,
    -- Tries that failed since the last delivery.
    failures      integer NOT NULL DEFAULT 0,
    problem       text NOT NULL DEFAULT '',
    retry_at      timestamptz,
    dropped       integer NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- The outbox. A row goes when it has been delivered.
CREATE TABLE alerts (
    receiver_id text COLLATE "C" NOT NULL REFERENCES receivers ON DELETE CASCADE,
    id          text COLLATE "C" NOT NULL,
    event       text NOT NULL,
    run_id      text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    request_id  text COLLATE "C" NOT NULL,
    run_title   text NOT NULL,
    status      text NOT NULL,
    cause       text NOT NULL,
    title       text NOT NULL,
    detail      text NOT NULL,
    path        text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    rejections  integer NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver_id, id)
);
CREATE INDEX alerts_due ON alerts (receiver_id, due_at);
CREATE INDEX alerts_by_run ON alerts (run_id);

-- A person without a row gets every event.
CREATE TABLE alert_choices (
    person text COLLATE "C" PRIMARY KEY REFERENCES people ON DELETE CASCADE,
    events text[] NOT NULL
);

-- What a browser's focused tab shows: ids of runs and requests, or 'inbox'.
CREATE TABLE in_view (
    sign_in text COLLATE "C" PRIMARY KEY REFERENCES sign_ins ON DELETE CASCADE,
    person  text COLLATE "C" NOT NULL,
    tab     text NOT NULL,
    shown   text[] NOT NULL,
    until   timestamptz NOT NULL
) WITH (fillfactor = 50);
