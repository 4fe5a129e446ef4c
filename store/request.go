package store

import (
	"context"
	"time"

	"operator/store/transcript"

	"github.com/lib/pq"
)

// Request is something an agent waits on a person for.
type Request struct {
	ID       string `db:"id" json:"id"`
	RunID    string `db:"run_id" json:"run_id"`
	RunTitle string `db:"run_title" json:"run_title"`
	BranchID string `db:"branch_id" json:"branch_id"`
	// Branch is the branch's name, which in a flow is the op's id.
	Branch string `db:"branch" json:"branch"`
	// Tool is the branch's. Dir and Host are the run's.
	Tool   string         `db:"tool" json:"tool"`
	Dir    string         `db:"dir" json:"cwd"`
	Host   string         `db:"host" json:"host,omitempty"`
	TurnID string         `db:"turn_id" json:"turn_id"`
	Ask    transcript.Ask `db:"ask" json:"ask"`
	// InputRemoved is true when retention or the deletion of the run has left only an outline in Ask.
	InputRemoved bool `db:"input_removed" json:"input_removed,omitempty"`
	RunDeleted   bool `db:"run_deleted" json:"-"`
	// Sandboxed is true while its run's mode is sandbox.
	Sandboxed bool `db:"sandboxed" json:"-"`
	// Passes is the narrowest mode that grants the request, or ModeAsk if none does.
	Passes Mode                    `db:"passes" json:"-"`
	State  transcript.RequestState `db:"state" json:"state"`
	// DecidedBy is where a person decided, or the mode or list that did so for them.
	DecidedBy string `db:"decided_by" json:"decided_by,omitempty"`
	Automatic bool   `db:"automatic" json:"automatic"`
	// Decider is the person who decided. It is empty if the first owner was then the only one.
	Decider string `db:"decider" json:"decider,omitempty"`
	// Reason is what a person gave with a denial.
	Reason    string         `db:"reason" json:"reason,omitempty"`
	Answers   pq.StringArray `db:"answers" json:"answers,omitempty"`
	CreatedAt time.Time      `db:"created_at" json:"created_at"`
	ExpiresAt time.Time      `db:"expires_at" json:"expires_at"`
	// NeverExpires is true of one that waits until it is answered. Its ExpiresAt is a century away.
	NeverExpires bool `db:"never_expires" json:"never_expires,omitempty"`
	// Parked is true while the request's turn has no slot.
	Parked bool `db:"parked" json:"-"`
	// Left is the time until expiry on the database's clock, as of reading.
	Left time.Duration `db:"time_left" json:"-"`
	// TurnGoesOn is false once the request's turn has ended or been told to.
	TurnGoesOn bool       `db:"turn_goes_on" json:"-"`
	DecidedAt  *time.Time `db:"decided_at" json:"decided_at,omitempty"`
}

// Line returns the request's line in the transcript.
func (r Request) Line() transcript.RequestLine {
	return transcript.RequestLine{ID: r.ID, Kind: r.Ask.Kind, Summary: r.Ask.Summary(), State: r.State,
		DecidedBy: r.DecidedBy, Decider: r.Decider, Automatic: r.Automatic, Reason: r.Reason, Answers: r.Answers}
}

// A decision outlasts its run and branch. requestColumns leaves out those that may be large.
const (
	requestColumns = `q.id, q.run_id, q.branch_id, q.turn_id, q.passes, q.state, q.decided_by, q.decider, q.automatic,
		q.created_at, q.expires_at, q.decided_at, r.id IS NULL AS run_deleted, coalesce(r.pruned <> '', true) AS input_removed,
		coalesce(r.title, '') AS run_title, coalesce(r.dir, '') AS dir, coalesce(r.host, '') AS host, coalesce(r.permissions = 'sandbox', false) AS sandboxed,
		coalesce(b.name, '') AS branch, coalesce(b.tool, '') AS tool,
		(extract(epoch FROM q.expires_at - clock_timestamp()) * 1e9)::bigint AS time_left, q.expires_at > q.created_at + interval '99 years' AS never_expires,
		EXISTS (SELECT FROM turns WHERE id = q.turn_id AND ended_at IS NULL AND parked OFFSET 0) AS parked,
		EXISTS (SELECT FROM turns WHERE id = q.turn_id AND ended_at IS NULL AND stop_as = '' OFFSET 0) AS turn_goes_on`
	fromRequests   = ` FROM requests q LEFT JOIN runs r ON r.id = q.run_id LEFT JOIN branches b ON b.id = q.branch_id `
	selectRequests = `SELECT ` + requestColumns + `, q.ask, q.reason, q.answers` + fromRequests
)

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

// askOutline is a request's ask with only its kind and its call's action. It does not
// parse the JSON, which may be large and hold \u0000.
const askOutline = `'{' || concat_ws(',', substring(substr(ask, 1, 40) FROM '"kind":"\w+"'),
	'"call":{' || substring(substr(ask, 1, 400) FROM '"action":"\w+"') || '}') || '}'`

// removeInputs leaves of a run's requests only what sort each was, and its decision.
// Answers go too, since they repeat a question's options.
func (tx *txn) removeInputs(runID string) {
	tx.exec(`UPDATE requests SET ask = `+askOutline+`, answers = '{}' WHERE run_id = $1`, runID)
}

// InboxCount is the number of pending requests and of tickets and other runs that wait for review.
func (s *Store) InboxCount(ctx context.Context) (count int, err error) {
	err = s.db.GetContext(ctx, &count, `SELECT (SELECT count(*) FROM requests WHERE state = 'pending')
		+ (SELECT count(*) FROM (`+selectTickets+`) t WHERE stage = 'review') + (SELECT count(*) FROM runs r WHERE `+runsInReview+`)`)
	return count, err
}
