package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// JobKind says what a job does, and so what its input and output are.
type JobKind string

// The kinds of job, with their input and output.
const (
	JobPrepare       JobKind = "prepare"        // NewRun → NewRun
	JobCheckTools    JobKind = "check_tools"    // nothing
	JobRemoveRunDir  JobKind = "remove_run_dir" // RunJob
	JobCloseWorktree JobKind = "close_worktree" // RunJob
	JobOpenProject   JobKind = "open_project"   // Project → Project
	JobNewTicket     JobKind = "new_ticket"     // NewTicket → Ticket
	JobLaunchTicket  JobKind = "launch_ticket"  // Launch → Submission
)

// jobPatience is how long a caller waits for a job.
const jobPatience = 45 * time.Second

// Job is idempotent work, other than a turn, that needs a machine's disk. If
// its runner dies, another does it again.
type Job struct {
	ID        string  `db:"id"`
	Kind      JobKind `db:"kind"`
	Input     string  `db:"input"`
	Output    string  `db:"output"`
	ErrorCode Code    `db:"error_code"`
	Error     string  `db:"error"`
}

// RunJob is the input of a job about one run.
type RunJob struct {
	RunID string `json:"run_id"`
}

func (tx *txn) queueJob(machine string, kind JobKind, input any) string {
	id := NewID("job")
	tx.exec(`INSERT INTO jobs (id, machine, kind, input) VALUES ($1, $2, $3, $4)`, id, machine, kind, asJSON{input})
	tx.notify(TopicJobs)
	return id
}

func (tx *txn) checkServed(machine string) error {
	if !tx.exists(`SELECT FROM runners WHERE machine = $1 AND NOT pinned AND NOT draining`, clean(machine)) {
		return Refuse(Unavailable, `No runner is serving %s; start "operator studio" or "operator runner --machine %s" there.`, machine, machine)
	}
	return nil
}

// doJob has a runner do a job now, and decodes its output.
func (s *Store) doJob(ctx context.Context, machine string, kind JobKind, input, output any) error {
	var id string
	if err := s.change(ctx, func(tx *txn) error {
		id = tx.queueJob(machine, kind, input)
		return tx.checkServed(machine)
	}); err != nil {
		return err
	}
	return s.awaitJob(ctx, id, output)
}

func (s *Store) awaitJob(ctx context.Context, id string, output any) error {
	watcher := s.Watch(Topic(id))
	defer watcher.Close()
	patience := time.After(jobPatience)
	for {
		jobs, err := list[Job](ctx, s, `SELECT output, error_code, error FROM jobs WHERE id = $1 AND ended_at IS NOT NULL`, id)
		switch {
		case err != nil:
			return err
		case len(jobs) == 0:
		case jobs[0].ErrorCode != "":
			return &Error{Code: jobs[0].ErrorCode, Message: jobs[0].Error}
		case output == nil:
			return nil
		default:
			return json.Unmarshal([]byte(jobs[0].Output), output)
		}
		select {
		case <-watcher.C:
		case <-ctx.Done():
			return ctx.Err()
		case <-patience:
			return Refuse(Unavailable, "The runner has not finished this after %s; it will go on with it.", jobPatience)
		}
	}
}

// ClaimJob gives a runner its machine's oldest job, or nil. It also hands back
// a job that the runner owns but is not in busy, whose claim was never confirmed.
func (s *Store) ClaimJob(ctx context.Context, runner Runner, busy []string) (*Job, error) {
	jobs, err := list[Job](ctx, s, `UPDATE jobs SET runner_id = $1 WHERE id = (
			SELECT id FROM jobs WHERE machine = $2 AND ended_at IS NULL AND runner_id IN ('', $1) AND id <> ALL($3)
			AND EXISTS (SELECT FROM runners WHERE id = $1 AND NOT draining FOR KEY SHARE)
			ORDER BY created_at LIMIT 1 FOR UPDATE SKIP LOCKED
		) RETURNING id, kind, input`, runner.ID, runner.Machine, texts(busy))
	if len(jobs) == 0 {
		return nil, err
	}
	return &jobs[0], err
}

// EndJob stores a job's output or failure, and forgets jobs that nobody can still be waiting for.
func (s *Store) EndJob(ctx context.Context, id string, output any, failure error) error {
	refusal := &Error{}
	if failure != nil && !errors.As(failure, &refusal) {
		refusal = &Error{Code: Conflict, Message: failure.Error()}
	}
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE jobs SET output = $2, error_code = $3, error = $4, ended_at = now() WHERE id = $1 AND ended_at IS NULL`,
			id, asJSON{output}, refusal.Code, clean(refusal.Message))
		tx.exec(`DELETE FROM jobs WHERE ended_at < now() - interval '1 hour'`)
		tx.notify(Topic(id))
		return nil
	})
}
