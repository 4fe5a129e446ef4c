package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"operator/store/transcript"
)

// A list of pending requests has the whole input of its first few, within these bounds. The rest are abridged.
const (
	wholeRequests = 50
	wholeBytes    = 64 << 10
	allWholeBytes = 128 << 10
)

// listed is a request that was read without its input.
type listed struct {
	Request
	Size int `db:"size"`
	// Opening is the body of the event that opened its line, which holds its summary.
	Opening []byte `db:"opening"`
}

// selectListed reads a bounded number of bytes, whatever the request holds.
const selectListed = `SELECT ` + requestColumns + `, ` + askOutline + ` AS ask, substr(q.reason, 1, 200) AS reason,
	octet_length(q.ask) AS size, (SELECT body FROM events WHERE item = q.id AND opens) AS opening` + fromRequests

func (tx *txn) listRequests(clauses string, args ...any) (requests []Request, sizes []int) {
	for _, l := range all[listed](tx, selectListed+clauses, args...) {
		var opening transcript.Body
		if !l.InputRemoved && l.Opening != nil {
			tx.err = cmp.Or(tx.err, json.Unmarshal(l.Opening, &opening))
		}
		l.Ask.Abridged = cmp.Or(opening.Request.Summary, l.Ask.Outline())
		requests, sizes = append(requests, l.Request), append(sizes, l.Size)
	}
	return requests, sizes
}

// fitting returns the ids of the requests that a list has room to show whole. It lets none
// pass one that waits for room, so that no card is displaced while a person fills it in.
func fitting(requests []Request, sizes []int) (ids []string) {
	room := allWholeBytes
	for i, size := range sizes {
		if size > wholeBytes {
			continue
		}
		if room -= size; room < 0 || len(ids) == wholeRequests {
			break
		}
		ids = append(ids, requests[i].ID)
	}
	return ids
}

// unabridge reads the whole input of the requests with these ids.
func (tx *txn) unabridge(requests []Request, ids []string) {
	if len(ids) == 0 {
		return
	}
	for _, whole := range all[Request](tx, `SELECT id, ask FROM requests WHERE id = ANY($1)`, texts(ids)) {
		requests[slices.IndexFunc(requests, func(r Request) bool { return r.ID == whole.ID })].Ask = whole.Ask
	}
}

// Unabridge reads the whole input of each request that lacks it.
func (s *Store) Unabridge(ctx context.Context, requests []Request) error {
	var ids []string
	for _, req := range requests {
		if !req.Ask.Whole() {
			ids = append(ids, req.ID)
		}
	}
	return s.direct(ctx, func(tx *txn) error {
		tx.unabridge(requests, ids)
		return nil
	})
}

// pendingRequests returns all of a run's, oldest first. The oldest is whole whatever its size.
func (tx *txn) pendingRequests(runID string) []Request {
	requests, sizes := tx.listRequests(`WHERE q.run_id = $1 AND q.state = 'pending' ORDER BY q.created_at`, runID)
	if len(requests) > 0 {
		sizes[0] = 0
	}
	tx.unabridge(requests, fitting(requests, sizes))
	return requests
}

// PendingRequests returns the pending requests of every run, abridged, oldest first.
func (s *Store) PendingRequests(ctx context.Context) (requests []Request, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		requests, _ = tx.listRequests(`WHERE q.state = 'pending' ORDER BY q.created_at`)
		return nil
	})
	return requests, err
}

// NewestRequests returns the last few of PendingRequests.
func (s *Store) NewestRequests(ctx context.Context, limit int) (requests []Request, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		requests, _ = tx.listRequests(`WHERE q.state = 'pending' ORDER BY q.created_at DESC LIMIT $1`, limit)
		return nil
	})
	slices.Reverse(requests)
	return requests, err
}

// RequestPage is a page of a list of requests.
type RequestPage struct {
	Requests []Request
	// Next is the cursor of the following page, or empty on the last.
	Next string
}

func requestPage(requests []Request, limit int) RequestPage {
	if len(requests) > limit {
		return RequestPage{requests[:limit], requests[limit-1].ID}
	}
	return RequestPage{Requests: requests}
}

// PendingPage returns a page of every run's pending requests, oldest first, and how many there are in all.
func (s *Store) PendingPage(ctx context.Context, after string, limit int) (page RequestPage, count int, err error) {
	err = s.view(ctx, func(tx *txn) error {
		requests, sizes := tx.listRequests(`WHERE q.state = 'pending'
			AND (q.created_at, q.id) > (coalesce((SELECT created_at FROM requests WHERE id = $1), '-infinity'), $1)
			ORDER BY q.created_at, q.id LIMIT $2`, clean(after), limit+1)
		page = requestPage(requests, limit)
		tx.unabridge(page.Requests, fitting(page.Requests, sizes[:len(page.Requests)]))
		tx.get(&count, `SELECT count(*) FROM requests WHERE state = 'pending'`)
		return nil
	})
	return page, count, err
}

// Trail returns a page of the settled requests, abridged, newest first.
func (s *Store) Trail(ctx context.Context, before string, limit int) (page RequestPage, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		requests, _ := tx.listRequests(`WHERE q.state <> 'pending'
			AND (q.decided_at, q.id) < (coalesce((SELECT decided_at FROM requests WHERE id = $1), 'infinity'), $1)
			ORDER BY q.decided_at DESC, q.id DESC LIMIT $2`, clean(before), limit+1)
		page = requestPage(requests, limit)
		return nil
	})
	return page, err
}
