package store

import (
	"context"
	"math"
	"slices"
	"strings"
)

const (
	pageItems = 100
	// pageBytes bounds a page of the transcript and a batch of events. The
	// first item or event is returned whatever its size.
	pageBytes   = 1 << 20
	batchEvents = 500
)

// Item is an element of a transcript as it stands now: its latest whole event,
// with the Seq and At of the one that opened it.
type Item struct {
	Event
	// Blocks and Tail are the finished and unfinished text of an EventOpening.
	Blocks []string
	Tail   string
}

// Transcript is a page of a run's items, oldest first, and the run's state at
// the same instant. Events after Run.LastSeq bring the page up to date.
type Transcript struct {
	RunState
	Items []Item
	// Older is the Before of the previous page, or 0 if there is none.
	Older int64
}

// Page selects a part of a transcript.
type Page struct {
	// BranchID keeps to one branch and the notices about the whole run.
	BranchID string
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
		type opener struct {
			Item string `db:"item"`
			Seq  int64  `db:"seq"`
			Size int64  `db:"size"`
		}
		var ids []string
		var size, oldest int64
		for _, o := range all[opener](tx, `
			SELECT item, seq, (SELECT sum(octet_length(body)) FROM events WHERE item = e.item) AS size
			FROM events e WHERE run_id = $1 AND seq < $2 AND opens AND ($3 = '' OR branch_id IN ($3, ''))
			ORDER BY seq DESC LIMIT $4`, runID, page.Before, clean(page.BranchID), pageItems+1) {
			if size += o.Size; len(ids) == pageItems || ids != nil && size > pageBytes {
				t.Older = oldest
				break
			}
			ids, oldest = append(ids, o.Item), o.Seq
		}
		t.Items = tx.items(ids)
		return nil
	})
	return t, err
}

func (tx *txn) items(ids []string) []Item {
	if len(ids) == 0 {
		return nil
	}
	return Fold(tx.events(`SELECT `+eventColumns+` FROM events e WHERE item = ANY($1) ORDER BY seq`, texts(ids)))
}

// Fold applies events in order, as a page does, and returns the items they open.
func Fold(events []Event) []Item {
	var items []Item
	place := map[string]int{}
	tails := map[int][]string{}
	for _, e := range events {
		if e.Opens {
			place[e.Item] = len(items)
			items = append(items, Item{Event: e})
			continue
		}
		i, known := place[e.Item]
		if !known {
			continue
		}
		switch item := &items[i]; e.Type {
		case EventStatus:
			item.Status = e.Status
		case EventDelta:
			tails[i] = append(tails[i], e.Text)
		case EventBlock:
			item.Blocks, tails[i] = append(item.Blocks, e.Text), nil
		default:
			item.Type, item.Body, item.Blocks, tails[i] = e.Type, e.Body, nil, nil
		}
	}
	for i, parts := range tails {
		items[i].Tail = strings.Join(parts, "")
	}
	return items
}

// EventsAfter returns the next batch of a run's events past a cursor. The
// reader is up to date when the batch is empty or ends with more false.
func (s *Store) EventsAfter(ctx context.Context, runID string, after int64) (events []Event, more bool, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		events = tx.events(`SELECT `+eventColumns+` FROM (
				SELECT *, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS before
				FROM events WHERE run_id = $1 AND seq > $2 ORDER BY seq LIMIT $3
			) e WHERE before < $4 ORDER BY seq`, clean(runID), after, batchEvents, pageBytes)
		return nil
	})
	// A short batch of small deltas, the common case, cannot have met either bound.
	more = len(events) == batchEvents || slices.ContainsFunc(events, func(e Event) bool {
		return e.Type != EventDelta || len(e.Text) > pageBytes/batchEvents/8
	})
	return events, more, err
}

// Items returns a run's whole transcript, or one branch's, oldest first.
func (s *Store) Items(ctx context.Context, runID, branchID string) (items []Item, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		items = Fold(tx.events(`SELECT `+eventColumns+` FROM events e
			WHERE run_id = $1 AND ($2 = '' OR branch_id = $2) ORDER BY seq`, clean(runID), clean(branchID)))
		return nil
	})
	return items, err
}
