package store

import (
	"regexp"
	"slices"
	"strings"
)

// Hit is a place in a run's transcript. Seq is that of the event that opens Item, or the top item that it stands under.
// Seq is 0 for a whole branch, and BranchID too is empty for a whole run.
type Hit struct {
	BranchID string `db:"branch_id"`
	Item     string `db:"item"`
	Seq      int64  `db:"seq"`
}

// searchedID is the start of an id. Without its kind it must be long enough that a word is seldom taken for one.
var searchedID = regexp.MustCompile(`^(?:(?:run|br|turn)_\w+|[a-z0-9]{5,16})$`)

// hitsByID returns the runs in which a run's, branch's or turn's id starts with query.
func (tx *txn) hitsByID(query string) map[string]Hit {
	id, hits := strings.ToLower(strings.TrimSpace(query)), map[string]Hit{}
	if !searchedID.MatchString(id) {
		return hits
	}
	like := func(kind string) string {
		return strings.ReplaceAll(kind+strings.TrimPrefix(id, kind), "_", `\_`) + "%"
	}
	type found struct {
		RunID string `db:"run_id"`
		Hit
	}
	for _, f := range all[found](tx, `SELECT run_id, branch_id, id AS item,
			coalesce((SELECT seq FROM events WHERE item = t.id AND opens), 0) AS seq FROM turns t WHERE id LIKE $1
		UNION ALL SELECT run_id, id, '', 0 FROM branches WHERE id LIKE $2
		UNION ALL SELECT id, '', '', 0 FROM runs WHERE id LIKE $3`, like("turn_"), like("br_"), like("run_")) {
		hits[f.RunID] = f.Hit
	}
	return hits
}

// addPassages quotes, for each run, the best event of its best turn: the latest that has
// every term or, failing that, any. Only an active run may match in a turn that is not indexed yet.
func (tx *txn) addPassages(rows []Row, terms []string, query string) {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	everyTerm, anyTerm := strings.Join(terms, " & "), strings.Join(terms, " | ")
	inTurn := slices.Compact([]string{everyTerm, anyTerm})
	inEvent := slices.Compact([]string{everyTerm, anyTerm, strings.ReplaceAll(anyTerm, "&", "|")})
	for _, e := range tx.events(`SELECT `+eventColumns+` FROM runs r LEFT JOIN LATERAL (
			SELECT first_seq, last_seq FROM unnest($2::tsquery[]) AS wanted, LATERAL (
				SELECT first_seq, last_seq FROM (
					SELECT first_seq, last_seq, words FROM turn_words WHERE run_id = r.id ORDER BY last_seq DESC OFFSET 0
				) w WHERE words @@ wanted LIMIT 1
			) w LIMIT 1
		) turn ON true, LATERAL (
			SELECT `+eventColumns+` FROM unnest($3::tsquery[]) AS wanted, LATERAL (
				SELECT run_id, item, opens, type, parent, branch_id, turn_id, at, body,
					CASE WHEN opens THEN seq ELSE (SELECT min(seq) FROM (SELECT seq FROM events WHERE item = e.item OFFSET 0) i) END AS seq
				FROM events e WHERE run_id = r.id AND words @@ wanted
				AND seq BETWEEN coalesce(turn.first_seq, CASE WHEN r.urgency > 0 THEN 0 END) AND coalesce(turn.last_seq, r.last_seq)
				ORDER BY e.seq DESC LIMIT 1
			) e LIMIT 1
		) e WHERE r.id = ANY($1)`, texts(ids), texts(inTurn), texts(inEvent)) {
		row := &rows[slices.Index(ids, e.RunID)]
		if e.Parent != "" {
			e.Seq = tx.topSeq(e.Parent)
		}
		row.Passage, row.Hit = passage(searchText(e), query), Hit{e.BranchID, e.Item, e.Seq}
	}
}
