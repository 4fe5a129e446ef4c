package store

import (
	"context"
	"math"
	"slices"

	"operator/store/transcript"
)

const (
	pageItems = 100
	// pageBytes bounds a page of the transcript and a batch of events. The
	// first item or event is returned whatever its size.
	pageBytes   = 1 << 20
	batchEvents = 500
)

// Transcript is a page of a run's items, oldest first, and the run's state at
// the same instant. Events after Run.LastSeq bring the page up to date.
type Transcript struct {
	RunState
	Items []transcript.Item
	// Older is the Before of the previous page, or 0 if there is none.
	Older int64
}

// Page selects a part of a transcript.
type Page struct {
	// BranchID keeps to one branch and the notices about the whole run.
	BranchID string
	// Inherited adds what was said before the conversation was handed over to that branch's tool.
	Inherited bool
	// Before is 0 for the newest page.
	Before int64
}

// Transcript reads a page of a run.
func (s *Store) Transcript(ctx context.Context, runID string, page Page) (t Transcript, err error) {
	if page.Before <= 0 {
		page.Before = math.MaxInt64
	}
	err = s.view(ctx, func(tx *txn) error {
		if t.RunState, err = tx.runState(runID); err != nil {
			return err
		}
		from, heir := handedOver(t.Branches, page.BranchID)
		if !page.Inherited || t.Run.Kind.IsFlow() {
			from = nil
		}
		ids, last, more := firstPage(all[opener](tx, selectOpeners+`seq < $2 AND ($3 = '' OR branch_id IN ($3, '') OR branch_id = ANY($5) AND at < $6)
			ORDER BY seq DESC LIMIT $4`, runID, page.Before, clean(page.BranchID), pageItems+1, texts(from), heir.CreatedAt))
		if t.Items = tx.families(ids); more {
			t.Older = last
		}
		return nil
	})
	return t, err
}

// opener is the event that opens an item, with the size of all the events of its family.
type opener struct {
	Item string `db:"item"`
	Seq  int64  `db:"seq"`
	Size int64  `db:"size"`
}

// family is a table of some items and all that stand under them, which are always read together.
func family(items string) string {
	return `WITH RECURSIVE family (item) AS (SELECT ` + items + ` COLLATE "C" UNION ALL
		SELECT c.item FROM family f, LATERAL (SELECT item FROM events WHERE parent = f.item AND opens AND parent <> '' OFFSET 0) c) `
}

var selectOpeners = `SELECT item, seq, (` + family("e.item") + `SELECT sum(octet_length(body)) FROM family f,
		LATERAL (SELECT body FROM events WHERE item = f.item OFFSET 0) b) AS size
	FROM events e WHERE run_id = $1 AND opens AND parent = '' AND `

// firstPage returns as many items as fit a page, and the seq of the last of them.
func firstPage(openers []opener) (ids []string, last int64, more bool) {
	var size int64
	for _, o := range openers {
		if size += o.Size; len(ids) == pageItems || ids != nil && size > pageBytes {
			return ids, last, true
		}
		ids, last = append(ids, o.Item), o.Seq
	}
	return ids, last, false
}

// families returns items with all that stand under them.
func (tx *txn) families(ids []string) []transcript.Item {
	if len(ids) == 0 {
		return nil
	}
	return tx.items(all[string](tx, family("unnest($1::text[])")+`SELECT item FROM family`, texts(ids)))
}

// topSeq returns the place in its transcript of the top item that an item stands under.
func (tx *txn) topSeq(item string) (seq int64) {
	tx.get(&seq, `WITH RECURSIVE up AS (SELECT seq, parent FROM events WHERE item = $1 AND opens UNION ALL
		SELECT p.seq, p.parent FROM up, LATERAL (SELECT seq, parent FROM events WHERE item = up.parent AND opens OFFSET 0) p)
		SELECT seq FROM up ORDER BY seq LIMIT 1`, item)
	return seq
}

func (tx *txn) items(ids []string) []transcript.Item {
	if len(ids) == 0 {
		return nil
	}
	return transcript.Fold(tx.events(`SELECT `+eventColumns+` FROM events e WHERE item = ANY($1) ORDER BY seq`, texts(ids)))
}

// selectBatch selects the events of run $1 past $2 that meet a condition: at most $3, of about $4 bytes.
func selectBatch(condition string) string {
	return `SELECT ` + eventColumns + ` FROM (
			SELECT ` + eventColumns + `, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS before
			FROM events e WHERE run_id = $1 AND seq > $2 AND ` + condition + ` ORDER BY seq LIMIT $3
		) e WHERE before < $4 ORDER BY seq`
}

// EventsAfter returns the next batch of a run's events past a cursor. The
// reader is up to date when the batch is empty or ends with more false.
func (s *Store) EventsAfter(ctx context.Context, runID string, after int64) (events []transcript.Event, more bool, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		events = tx.events(selectBatch("true"), clean(runID), after, batchEvents, pageBytes)
		return nil
	})
	// A short batch of small deltas, the common case, cannot have met either bound.
	more = len(events) == batchEvents || slices.ContainsFunc(events, func(e transcript.Event) bool {
		return e.Type != transcript.EventDelta || len(e.Text) > pageBytes/batchEvents/8
	})
	return events, more, err
}

// WalkItems passes on a run's whole transcript, or one branch's, oldest first and a page at a time.
func (s *Store) WalkItems(ctx context.Context, runID, branchID string, visit func([]transcript.Item) error) error {
	for after, more := int64(0), true; more; {
		var items []transcript.Item
		if err := s.direct(ctx, func(tx *txn) error {
			var ids []string
			ids, after, more = firstPage(all[opener](tx, selectOpeners+`seq > $2 AND ($3 = '' OR branch_id = $3) ORDER BY seq LIMIT $4`,
				clean(runID), after, clean(branchID), pageItems+1))
			items = tx.families(ids)
			return nil
		}); err != nil {
			return err
		}
		if err := visit(items); err != nil {
			return err
		}
	}
	return nil
}

// Items collects what WalkItems passes on, for a run that is known to be small.
func (s *Store) Items(ctx context.Context, runID, branchID string) (items []transcript.Item, err error) {
	err = s.WalkItems(ctx, runID, branchID, func(page []transcript.Item) error {
		items = append(items, page...)
		return nil
	})
	return items, err
}
