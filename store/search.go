package store

import (
	"maps"
	"slices"
)

const (
	// indexedWords bounds the work of ending a turn that flooded.
	indexedWords = 500_000
	// wordsPerRow keeps a vector under Postgres's limit of 1 MiB.
	wordsPerRow = 12_000
	// walkedRuns is how many runs for each row wanted a search reads before it turns to the index.
	walkedRuns = 20
	// countedMatches is where a search stops counting a term's matches, and takes it for common.
	countedMatches = 5000
)

// indexTurn makes an ended turn searchable. Until then, search reads its events.
func (tx *txn) indexTurn(turn Turn) {
	limit := indexedWords
	if tx.cramped() {
		limit = wordsPerRow
	}
	tx.exec(`WITH span AS (SELECT min(seq) AS first, (SELECT last_seq FROM runs WHERE id = $1) AS last FROM events WHERE item = $2)
		INSERT INTO turn_words (run_id, first_seq, last_seq, words) SELECT $1, first, last, array_to_tsvector(array_agg(word)) FROM span, (
			SELECT word, (row_number() OVER () - 1) / $4 AS part FROM (
				SELECT DISTINCT word COLLATE "C" FROM (
					SELECT unnest(tsvector_to_array(words)) AS word FROM events
					WHERE run_id = $1 AND turn_id = $2 AND seq >= (SELECT first FROM span) LIMIT $3
				) w) w) w GROUP BY part, first, last`, turn.RunID, turn.ID, limit, wordsPerRow)
}

// search returns the first runs that have every term of the query, each in their title,
// their folder or any turn, and those that the query names by id. Common words are found
// fastest by reading the first runs, and rare ones from the index, which has to gather
// every match. Postgres cannot tell the two apart, so a bounded reading is tried first.
// OFFSET 0 keeps the planner to the order written here.
func (tx *txn) search(where condition, query string, limit int) []Row {
	terms := searchTerms(query)
	if terms == nil {
		return nil
	}
	byID := tx.hitsByID(query)
	named := where.arg(texts(slices.Collect(maps.Keys(byID)))) + "::text[]"
	var params []string
	for _, term := range terms {
		params = append(params, where.arg(term))
	}
	matching := func(params []string) string {
		each := "true"
		for _, term := range params {
			each += ` AND (r.words @@ ` + term + `::tsquery OR ` + inRun("turn_words", term) + ` OR r.urgency > 0 AND ` + inRun("events", term) + `)`
		}
		return ` WHERE r.id = ANY(` + named + `) OR ` + each + firstRuns(limit)
	}
	const candidates = `SELECT r.id, r.words, r.urgency, r.updated_at FROM runs r WHERE `
	first := func(from string) []Row {
		return allRuns[Row](tx, selectRows+`runs r WHERE r.id = ANY(ARRAY(SELECT r.id FROM `+from+`))`+fleetOrder, where.args...)
	}
	rows := first(`(` + candidates + where.sql + firstRuns(limit*walkedRuns) + `) r` + matching(params))
	if len(rows) < limit {
		tx.exec(`SET LOCAL max_parallel_workers_per_gather = 0`)
		i := tx.rarest(terms)
		rare, others := params[i], slices.Concat(params[:i], params[i+1:])
		rows = first(`(SELECT r.id, r.words, r.urgency, r.updated_at FROM (
				` + indexedRuns(rare) + ` UNION SELECT unnest(` + named + `)
				UNION SELECT id FROM runs r WHERE NOT archived AND urgency > 0 AND ` + inRun("events", rare) + `
			) m, LATERAL (` + candidates + `r.id = m.id AND ` + where.sql + ` OFFSET 0) r` + fleetOrder + ` OFFSET 0) r` + matching(others))
	}
	tx.addPassages(rows, terms, query)
	for i, row := range rows {
		if hit, found := byID[row.ID]; found {
			rows[i].Passage, rows[i].Hit = Passage{}, hit
		}
	}
	return rows
}

// inRun tests whether a row of table, of the run r, matches a term.
func inRun(table, term string) string {
	return `EXISTS (SELECT FROM (SELECT words FROM ` + table + ` WHERE run_id = r.id OFFSET 0) w WHERE w.words @@ ` + term + `::tsquery)`
}

// indexedRuns selects a run's id for each title and ended turn that matches a term.
func indexedRuns(term string) string {
	return `SELECT run_id AS id FROM turn_words WHERE words @@ ` + term + `::tsquery
		UNION ALL SELECT id FROM runs WHERE words @@ ` + term + `::tsquery`
}

// rarest returns the place of the term with the fewest matches, as far as counting them is cheap.
func (tx *txn) rarest(terms []string) (best int) {
	fewest := countedMatches
	for i := 0; len(terms) > 1 && i < len(terms) && fewest > 0; i++ {
		var count int
		tx.get(&count, `SELECT count(*) FROM (`+indexedRuns("$1")+` LIMIT $2) m`, terms[i], fewest)
		if count < fewest {
			best, fewest = i, count
		}
	}
	return best
}
