package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"
)

// JobKind names a sort of job, and fixes the types of its input and output.
type JobKind[In, Out any] string

// The kinds of job.
const (
	JobPrepare       JobKind[CheckedRun, PreparedRun] = "prepare"
	JobCheckTools    JobKind[Nothing, Nothing]        = "check_tools"
	JobRemoveRunDir  JobKind[RunJob, Nothing]         = "remove_run_dir"
	JobCloseWorktree JobKind[RunJob, Nothing]         = "close_worktree"
	JobOpenBoard     JobKind[Board, Board]            = "open_project"
	JobOpenProject   JobKind[Place, Project]          = "locate_project"
	JobSurvey        JobKind[Workspace, Survey]       = "survey"
	JobCompletePath  JobKind[Place, Completion]       = "complete_path"
	JobNewTicket     JobKind[NewTicket, Ticket]       = "new_ticket"
	JobLaunchTicket  JobKind[Launch, Submission]      = "launch_ticket"
	JobEditTicket    JobKind[TicketEdit, Nothing]     = "edit_ticket"
	JobDeleteTicket  JobKind[TicketJob, Nothing]      = "delete_ticket"
)

// Nothing is the input or output of a job that has none.
type Nothing struct{}

// RunJob is the input of a job about one run.
type RunJob struct {
	RunID string `json:"run_id"`
}

// jobPatience is how long a caller waits for a job.
const jobPatience = 45 * time.Second

// Job is idempotent work, other than a turn, that needs a machine's disk. If
// its runner dies, another does it again.
type Job struct {
	ID    string `db:"id"`
	Kind  string `db:"kind"`
	Input string `db:"input"`
	Asker Asker  `db:"actor"`
}

// JobHandlers holds what a runner does for each kind of job, from JSON to JSON.
type JobHandlers map[string]func(ctx context.Context, input string) (output string, err error)

// Handle adds the function that does this kind of job.
func (k JobKind[In, Out]) Handle(handlers JobHandlers, do func(context.Context, In) (Out, error)) {
	handlers[string(k)] = func(ctx context.Context, input string) (string, error) {
		var in In
		if err := json.Unmarshal([]byte(input), &in); err != nil {
			return "", err
		}
		out, err := do(ctx, in)
		if err != nil {
			return "", err
		}
		output, err := json.Marshal(out)
		return string(output), err
	}
}

func (k JobKind[In, Out]) queue(tx *txn, machine string, input In) string {
	return k.queueFor(tx, machine, "", input)
}

// queueFor keeps a job for one runner, for as long as that serves.
func (k JobKind[In, Out]) queueFor(tx *txn, machine, runnerID string, input In) string {
	id := NewID("job")
	tx.exec(`INSERT INTO jobs (id, machine, for_runner, kind, input, actor) VALUES ($1, $2, $3, $4, $5, $6)`,
		id, machine, runnerID, string(k), asJSON{input}, asJSON{tx.actor()})
	tx.notify(TopicJobs)
	return id
}

func (tx *txn) checkServed(machine string) error {
	if !tx.exists(`SELECT FROM runners WHERE machine = $1 AND NOT pinned AND NOT draining`, clean(machine)) {
		return Refuse(Unavailable, `No runner is serving %s; start "operator studio" or "operator runner --machine %s" there.`, machine, machine)
	}
	return nil
}

// do has a runner do a job now.
func (k JobKind[In, Out]) do(ctx context.Context, s *Store, machine string, input In) (out Out, err error) {
	var id string
	if err := s.change(ctx, func(tx *txn) error {
		id = k.queue(tx, machine, input)
		return tx.checkServed(machine)
	}); err != nil {
		return out, err
	}
	return k.await(ctx, s, id)
}

// doOnEach has every runner that has published an offer do a job now. For the others, any one does.
func (k JobKind[In, Out]) doOnEach(ctx context.Context, s *Store, machine string, input In) error {
	var ids []string
	err := s.change(ctx, func(tx *txn) error {
		for _, runnerID := range all[string](tx, `SELECT DISTINCT coalesce(runner_id, '') FROM runners LEFT JOIN offers ON runner_id = id
			WHERE machine = $1 AND NOT pinned AND NOT draining`, clean(machine)) {
			ids = append(ids, k.queueFor(tx, machine, runnerID, input))
		}
		return tx.checkServed(machine)
	})
	for _, id := range ids {
		if err == nil {
			_, err = k.await(ctx, s, id)
		}
	}
	return err
}

func (JobKind[In, Out]) await(ctx context.Context, s *Store, id string) (out Out, err error) {
	type ended struct {
		Output  string `db:"output"`
		Code    Code   `db:"error_code"`
		Message string `db:"error"`
	}
	watcher := s.Watch(Topic(id))
	defer watcher.Close()
	patience := time.After(jobPatience)
	for {
		jobs, err := list[ended](ctx, s, `SELECT output, error_code, error FROM jobs WHERE id = $1 AND ended_at IS NOT NULL`, id)
		switch {
		case err != nil:
			return out, err
		case len(jobs) == 0:
		case jobs[0].Code != "":
			return out, &Error{Code: jobs[0].Code, Message: jobs[0].Message}
		default:
			err = json.Unmarshal([]byte(jobs[0].Output), &out)
			return out, err
		}
		select {
		case <-watcher.C:
		case <-ctx.Done():
			return out, ctx.Err()
		case <-patience:
			return out, Refuse(Unavailable, "The runner has not finished this after %s; it will go on with it.", jobPatience)
		}
	}
}

// ClaimJob gives a runner its machine's oldest job, or nil. It also hands back
// a job that the runner owns but is not in busy, whose claim was never confirmed.
func (s *Store) ClaimJob(ctx context.Context, runner Runner, busy []string) (*Job, error) {
	jobs, err := list[Job](ctx, s, `UPDATE jobs SET runner_id = $1 WHERE id = (
			SELECT id FROM jobs WHERE machine = $2 AND ended_at IS NULL AND runner_id IN ('', $1) AND id <> ALL($3)
			AND NOT EXISTS (SELECT FROM runners WHERE id = for_runner AND id <> $1 AND NOT draining)
			AND EXISTS (SELECT FROM runners WHERE id = $1 AND NOT draining FOR KEY SHARE)
			ORDER BY created_at LIMIT 1 FOR UPDATE SKIP LOCKED
		) RETURNING id, kind, input, actor`, runner.ID, runner.Machine, texts(busy))
	if len(jobs) == 0 {
		return nil, err
	}
	return &jobs[0], err
}

// EndJob stores a job's output or failure, and forgets jobs that nobody can still be waiting for.
func (s *Store) EndJob(ctx context.Context, id, output string, failure error) error {
	refusal := &Error{}
	if failure != nil && !errors.As(failure, &refusal) {
		refusal = &Error{Code: Conflict, Message: failure.Error()}
	}
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE jobs SET output = $2, error_code = $3, error = $4, ended_at = now() WHERE id = $1 AND ended_at IS NULL`,
			id, cmp.Or(output, "null"), refusal.Code, clean(refusal.Message))
		tx.exec(`DELETE FROM jobs WHERE ended_at < now() - interval '1 hour'`)
		tx.notify(Topic(id))
		return nil
	})
}
