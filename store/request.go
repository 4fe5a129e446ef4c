package store

import (
	"context"
	"time"

	"github.com/lib/pq"
)

// RequestState is where a request stands. It leaves StatePending once.
type RequestState string

// The request states.
const (
	StatePending   RequestState = "pending"
	StateAllowed   RequestState = "allowed"
	StateDenied    RequestState = "denied"
	StateExpired   RequestState = "expired"
	StateCancelled RequestState = "cancelled"
)

// RequestKind says what an agent waits for.
type RequestKind string

// The kinds of request.
const (
	AskPermission RequestKind = "permission"
	AskQuestion   RequestKind = "question"
	AskPlan       RequestKind = "plan"
)

// Ask is the content of a request. It is never cut or cleaned.
type Ask struct {
	Kind      RequestKind `json:"kind"`
	Call      Call        `json:"call,omitzero"`
	Questions []Question  `json:"questions,omitempty"`
	// Plan is Markdown.
	Plan string `json:"plan,omitempty"`
}

// Scan implements sql.Scanner.
func (a *Ask) Scan(src any) error { return scanJSON(src, a) }

// Summary describes the request in one short line.
func (a Ask) Summary() string {
	switch {
	case a.Kind == AskPlan:
		return Headline("Plan: "+a.Plan, 160)
	case len(a.Questions) > 0:
		return Headline("Question: "+a.Questions[0].Text, 160)
	}
	return a.Call.Summary()
}

// Question is one question of an AskQuestion.
type Question struct {
	Header   string   `json:"header,omitempty"`
	Text     string   `json:"text"`
	Multiple bool     `json:"multiple,omitempty"`
	Options  []Option `json:"options,omitempty"`
}

// Option is a suggested answer.
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// Request is something an agent waits on a person for.
type Request struct {
	ID       string `db:"id" json:"id"`
	RunID    string `db:"run_id" json:"run_id"`
	RunTitle string `db:"run_title" json:"run_title"`
	BranchID string `db:"branch_id" json:"branch_id"`
	// Branch is the branch's name, which in a flow is the op's id.
	Branch string `db:"branch" json:"branch"`
	TurnID string `db:"turn_id" json:"turn_id"`
	Ask    Ask    `db:"ask" json:"ask"`
	// Passes is the narrowest mode that grants the request, or ModeAsk if none does.
	Passes Mode         `db:"passes" json:"-"`
	State  RequestState `db:"state" json:"state"`
	// DecidedBy is where a person decided, or the mode or list that did so for them.
	DecidedBy string `db:"decided_by" json:"decided_by,omitempty"`
	Automatic bool   `db:"automatic" json:"automatic"`
	// Reason is what a person gave with a denial.
	Reason    string         `db:"reason" json:"reason,omitempty"`
	Answers   pq.StringArray `db:"answers" json:"answers,omitempty"`
	CreatedAt time.Time      `db:"created_at" json:"created_at"`
	ExpiresAt time.Time      `db:"expires_at" json:"expires_at"`
	// Left is the time until expiry on the database's clock, as of reading.
	Left time.Duration `db:"time_left" json:"-"`
	// TurnGoesOn is false once the request's turn has ended or been told to.
	TurnGoesOn bool       `db:"turn_goes_on" json:"-"`
	DecidedAt  *time.Time `db:"decided_at" json:"decided_at,omitempty"`
}

// RequestLine is what the transcript shows of a request.
type RequestLine struct {
	ID        string       `json:"id"`
	Kind      RequestKind  `json:"kind"`
	Summary   string       `json:"summary"`
	State     RequestState `json:"state"`
	DecidedBy string       `json:"decided_by,omitempty"`
	Automatic bool         `json:"automatic,omitempty"`
	Reason    string       `json:"reason,omitempty"`
	Answers   []string     `json:"answers,omitempty"`
}

// Line returns the request's line in the transcript.
func (r Request) Line() RequestLine {
	return RequestLine{ID: r.ID, Kind: r.Ask.Kind, Summary: r.Ask.Summary(), State: r.State,
		DecidedBy: r.DecidedBy, Automatic: r.Automatic, Reason: r.Reason, Answers: r.Answers}
}

const selectRequests = `SELECT q.*, r.title AS run_title, b.name AS branch,
	(extract(epoch FROM q.expires_at - clock_timestamp()) * 1e9)::bigint AS time_left,
	EXISTS (SELECT FROM turns WHERE id = q.turn_id AND ended_at IS NULL AND stop_as = '') AS turn_goes_on
	FROM requests q JOIN runs r ON r.id = q.run_id JOIN branches b ON b.id = q.branch_id `

// Request returns one request.
func (s *Store) Request(ctx context.Context, id string) (req Request, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		req, err = tx.request(id)
		return err
	})
	return req, err
}

func (tx *txn) request(id string) (req Request, err error) {
	if !tx.get(&req, selectRequests+`WHERE q.id = $1`, clean(id)) {
		return req, Refuse(NotFound, "There is no request %q.", id)
	}
	return req, nil
}

func (tx *txn) pendingRequests(runID string) []Request {
	return all[Request](tx, selectRequests+`WHERE q.run_id = $1 AND q.state = 'pending' ORDER BY q.created_at`, runID)
}

// PendingRequests returns the pending requests of every run, oldest first.
func (s *Store) PendingRequests(ctx context.Context) ([]Request, error) {
	return list[Request](ctx, s, selectRequests+`WHERE q.state = 'pending' ORDER BY q.created_at`)
}

// SettledRequests returns a page of the audit trail, newest first. before is
// empty, or the id of the last request of the previous page.
func (s *Store) SettledRequests(ctx context.Context, before string, limit int) ([]Request, error) {
	return list[Request](ctx, s, selectRequests+`WHERE q.state <> 'pending'
		AND ($1 = '' OR (q.decided_at, q.id) < ((SELECT decided_at FROM requests WHERE id = $1), $1))
		ORDER BY q.decided_at DESC, q.id DESC LIMIT $2`, clean(before), limit)
}

// InboxCount is the number of pending requests and of tickets that wait for review.
func (s *Store) InboxCount(ctx context.Context) (count int, err error) {
	err = s.db.GetContext(ctx, &count, `SELECT (SELECT count(*) FROM requests WHERE state = 'pending')
		+ (SELECT count(*) FROM (`+selectTickets+`) t WHERE stage = 'review')`)
	return count, err
}
