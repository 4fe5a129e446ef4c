package store

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// indexedWords bounds the work of ending a turn that flooded.
	indexedWords = 500_000
	// wordsPerRow keeps a vector under Postgres's limit of 1 MiB.
	wordsPerRow = 12_000
	// walkedRuns is how many runs for each row wanted a search reads before it turns to the index.
	walkedRuns = 20
)

// indexTurn makes an ended turn searchable. Until then, search reads its events.
func (tx *txn) indexTurn(turn Turn) {
	tx.exec(`WITH span AS (SELECT min(seq) AS first, (SELECT last_seq FROM runs WHERE id = $1) AS last FROM events WHERE item = $2)
		INSERT INTO turn_words SELECT $1, first, last, array_to_tsvector(array_agg(word)) FROM span, (
			SELECT word, (row_number() OVER () - 1) / $4 AS part FROM (
				SELECT DISTINCT word COLLATE "C" FROM (
					SELECT unnest(tsvector_to_array(words)) AS word FROM events
					WHERE run_id = $1 AND turn_id = $2 AND seq >= (SELECT first FROM span) LIMIT $3
				) w) w) w GROUP BY part, first, last`, turn.RunID, turn.ID, indexedWords, wordsPerRow)
}

// search returns the first runs whose title, or one of whose turns, matches the
// tsquery in the last of args. Common words are found fastest by reading the
// first runs, and rare ones from the index, which has to gather every match.
// Postgres cannot tell the two apart, so a bounded reading is tried first.
// OFFSET 0 keeps the planner to the order written here.
func (tx *txn) search(conditions string, args []any, limit int) []Row {
	matches := fmt.Sprintf(`words @@ $%d::tsquery`, len(args))
	within := func(table string) string {
		return `EXISTS (SELECT FROM (SELECT words FROM ` + table + ` WHERE run_id = r.id OFFSET 0) w WHERE w.` + matches + `)`
	}
	active := `r.urgency > 0 AND ` + within("events")
	page := fmt.Sprintf(` %s LIMIT %d`, fleetOrder, limit)
	rows := all[Row](tx, fmt.Sprintf(`SELECT %s, r.urgency FROM (SELECT * FROM runs r WHERE %s %s LIMIT %d) r WHERE r.%s OR %s OR %s`,
		runColumns, conditions, fleetOrder, limit*walkedRuns, matches, within("turn_words"), active)+page, args...)
	if len(rows) == limit {
		return rows
	}
	tx.exec(`SET LOCAL max_parallel_workers_per_gather = 0`)
	return all[Row](tx, `SELECT `+runColumns+`, r.urgency FROM (
			SELECT run_id AS id FROM turn_words WHERE `+matches+` UNION SELECT id FROM runs WHERE `+matches+`
			UNION SELECT id FROM runs r WHERE NOT archived AND `+active+`
		) m, LATERAL (SELECT * FROM runs r WHERE r.id = m.id AND `+conditions+` OFFSET 0) r`+page, args...)
}

// addPassages quotes, for each run, the best event of its latest turn that matches.
// Only an active run may match in a turn that is not indexed yet.
func (tx *txn) addPassages(rows []Row, query string) {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	allWords := searchQuery(query)
	for _, e := range tx.events(`SELECT `+eventColumns+` FROM runs r LEFT JOIN LATERAL (
			SELECT first_seq, last_seq FROM (SELECT * FROM turn_words WHERE run_id = r.id ORDER BY last_seq DESC OFFSET 0) w
			WHERE words @@ $2::tsquery LIMIT 1
		) turn ON true, LATERAL (
			SELECT * FROM (
				SELECT * FROM events WHERE run_id = r.id AND words @@ $3::tsquery
				AND seq BETWEEN coalesce(turn.first_seq, CASE WHEN r.urgency > 0 THEN 0 END) AND coalesce(turn.last_seq, r.last_seq)
				ORDER BY seq DESC LIMIT 20
			) e ORDER BY words @@ $2::tsquery DESC, seq DESC LIMIT 1
		) e WHERE r.id = ANY($1)`, texts(ids), allWords, strings.ReplaceAll(allWords, "&", "|")) {
		rows[slices.Index(ids, e.RunID)].Passage = passage(e.searchText(), query)
	}
}
