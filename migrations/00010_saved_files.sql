-- +goose Up

-- What Operator has written to the folders that flows save in, so that it can tell
-- its own files from a person's after their runs are gone. A digest is the MD5 of
-- the machine, the file's path and the MD5 of its content.
CREATE TABLE saved_files (digest text COLLATE "C" PRIMARY KEY);

INSERT INTO saved_files (digest)
SELECT DISTINCT md5(r.machine || r.save_dir || '/' || saved) FROM runs r, LATERAL (SELECT unnest(saved) AS saved FROM flows WHERE run_id = r.id) f;
