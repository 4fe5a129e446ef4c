-- :runs ended runs, one every five minutes, in 40 folders, of 50 events each, and one run of
-- half as many events as there are runs. A message has twelve words out of
-- 20,000, which are as unevenly common as those of real text.
SELECT setseed(0.5);
SET maintenance_work_mem = '1GB';

INSERT INTO runs (id, kind, title, words, status, tool, model, dir, host, machine, permissions, show_name, save_dir, instructions,
    dock, unattended, key_text, last_seq, exported, created_at, updated_at)
SELECT CASE n WHEN 0 THEN 'run_long' ELSE 'run_' || left(md5(n::text), 16) END,
    (ARRAY['agent', 'operator'])[1 + n % 2], 'Task ' || n, ('task ' || n || ' project p' || n % 40)::tsvector,
    CASE n % 10 WHEN 7 THEN 'failed' ELSE 'completed' END, (ARRAY['claude', 'codex', 'gemini'])[1 + n % 3],
    '', '/project/p' || n % 40, '', 'local', 'ask', '', '', '', n % 2 = 1, false, '', CASE n WHEN 0 THEN :runs / 2 ELSE 50 END, 1,
    now() - n * interval '5 minutes', now() - n * interval '5 minutes'
FROM generate_series(:runs - 1, 0, -1) AS n;

INSERT INTO branches (id, run_id, name, parent_id, tool, model) SELECT 'br_' || id, id, 'main', '', tool, '' FROM runs;

INSERT INTO turns (id, run_id, branch_id, role, correction, prompt, answer_schema, permissions, key, timeout, waiting, status,
    cost_usd, created_at, started_at, ended_at)
SELECT 'turn_' || id || '_' || n, id, 'br_' || id, 'prompt', false, title, '', 'ask', '', 0, false, status, 0.05,
    created_at, created_at, updated_at
FROM runs, generate_series(1, last_seq / 50) AS n;

-- Indexes build faster at the end.
CREATE TEMP TABLE later AS SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ('events', 'turn_words') AND indexname <> 'events_pkey';
DO $$ DECLARE name text; BEGIN FOR name IN SELECT indexname FROM later LOOP EXECUTE 'DROP INDEX ' || name; END LOOP; END $$;

INSERT INTO events (run_id, seq, item, opens, type, branch_id, turn_id, body, words, at)
SELECT id, seq, id || '-' || seq, true, CASE seq % 50 WHEN 1 THEN 'prompt' ELSE 'message' END, 'br_' || id,
    'turn_' || id || '_' || (seq + 49) / 50, '{"status":"completed","text":"' || text || '"}', text::tsvector, created_at
FROM runs, generate_series(1, last_seq) AS seq, LATERAL (
    SELECT string_agg('w' || floor(20000 ^ random() - 1)::int || 'x', ' ') AS text FROM generate_series(seq, seq + 11)) t;

INSERT INTO turn_words SELECT r.id, first, first + 49, array_to_tsvector(ARRAY(
    SELECT DISTINCT unnest(tsvector_to_array(words)) FROM events WHERE run_id = r.id AND seq BETWEEN first AND first + 49))
FROM runs r, generate_series(1, last_seq, 50) AS first;

DO $$ DECLARE def text; BEGIN FOR def IN SELECT indexdef FROM later LOOP EXECUTE def; END LOOP; END $$;
