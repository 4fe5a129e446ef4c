package store

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"operator/store/filelock"
	"operator/store/pace"
	"operator/store/transcript"
)

const (
	upkeepEvery = time.Second
	// lockPatience is how long a round may wait for the runs that it has to change.
	lockPatience = 10 * time.Second
	// stalledAfter is how long a transaction may wait for its client once a runner is suspect.
	stalledAfter = 10 * time.Second
	// deadAfter is how many rounds of upkeep in a row must see a heartbeat stand still.
	// Counting rounds rather than reading a clock is what makes sleep harmless.
	deadAfter = 30
)

// TopicHeartbeats is the passing of a round of this process's upkeep, in which every heartbeat has aged or been renewed.
const TopicHeartbeats Topic = "heartbeats"

var (
	runnerDied   = Interruption(transcript.CauseRunnerDied, "The runner's process died during this turn.")
	runnerSilent = Interruption(transcript.CauseRunnerSilent, "The runner stopped answering for 30 seconds during this turn.")
)

func runnerLockPath(stateDir, id string) string {
	return filepath.Join(stateDir, "runners", id+".lock")
}

// LockRunner takes the lock that tells other processes on this host that a
// runner lives. It is held for as long as any process has the file open.
func LockRunner(stateDir, id string) (*os.File, error) {
	path := runnerLockPath(stateDir, id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return filelock.File(context.Background(), path, filelock.Exclusive)
}

// Upkeep keeps statuses true: it declares runners dead and applies deadlines.
// Any number of processes may do so at once.
type Upkeep struct {
	store    *Store
	stateDir string
	watched  map[string]watchedBeat
}

type watchedBeat struct {
	at     time.Time
	rounds int
}

// Upkeep returns the upkeep of a process with this state directory.
func (s *Store) Upkeep(stateDir string) *Upkeep {
	return &Upkeep{store: s, stateDir: stateDir}
}

// Run does a round every second until ctx ends.
func (u *Upkeep) Run(ctx context.Context) {
	for failing := false; ; {
		err := u.Round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("the database is not answering; retrying", "error", err)
		}
		failing = err != nil
		u.store.hub.wake([]Topic{TopicHeartbeats}, nil)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pace.Of(upkeepEvery)):
		}
	}
}

// Round does one round. A short-lived command does one before it reports a status.
func (u *Upkeep) Round(ctx context.Context) error {
	before := u.watched
	u.watched = nil // an outage starts every count anew
	runners, err := list[Runner](ctx, u.store, `SELECT id, beat_at FROM runners`)
	if err != nil {
		return err
	}
	u.watched = map[string]watchedBeat{}
	suspect := false
	for _, runner := range runners {
		beat := watchedBeat{at: runner.BeatAt}
		if last := before[runner.ID]; last.at.Equal(beat.at) {
			beat.rounds = last.rounds + 1
		}
		u.watched[runner.ID], suspect = beat, suspect || beat.rounds >= deadAfter/2
	}
	limited, cancel := context.WithTimeout(ctx, pace.Of(lockPatience))
	defer cancel()
	if suspect {
		err = u.endStalledTransactions(ctx)
	}
	if err = errors.Join(err, u.removeDead(limited), u.applyDeadlines(limited)); limited.Err() != nil {
		return u.endStalledTransactions(ctx) // the next round goes on where this one stopped
	}
	return err
}

func (u *Upkeep) removeDead(ctx context.Context) (err error) {
	for id, beat := range u.watched {
		switch path := runnerLockPath(u.stateDir, id); {
		case filelock.Free(path):
			if err = u.store.RemoveRunner(ctx, id, runnerDied); err == nil {
				os.Remove(path)
			}
		case beat.rounds >= deadAfter:
			err = u.store.removeRunner(ctx, id, runnerSilent, &beat.at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endStalledTransactions frees the locks of a process that froze halfway through
// sending a statement, which Postgres does not count as idle.
func (u *Upkeep) endStalledTransactions(ctx context.Context) error {
	_, err := u.store.db.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND application_name = $1
		AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => $2)`,
		applicationName, pace.Of(stalledAfter).Seconds())
	return err
}

func (u *Upkeep) applyDeadlines(ctx context.Context) error {
	type overdue struct {
		RunID string `db:"run_id"`
		What  string `db:"what"`
	}
	if err := u.store.deferTimeouts(ctx); err != nil {
		return err
	}
	runs, err := list[overdue](ctx, u.store, `
		SELECT run_id, 'request' AS what FROM requests WHERE state = 'pending' AND expires_at <= now()
		UNION SELECT run_id, 'flow' FROM flows WHERE outcome = '' AND deadline <= now() AND stalled_at IS NULL
		UNION SELECT '', 'hold' FROM account_holds WHERE NOT due AND retry_at <= now()
		UNION SELECT t.run_id, 'park'`+dueToPark+`
		UNION SELECT run_id, 'turn' FROM turns WHERE `+overdueInQueue, parkingArgs()...)
	apply := map[string]func(context.Context, string) error{
		"request": u.store.ExpireRequests, "flow": u.store.timeOutFlow, "turn": u.store.timeOutQueued, "hold": u.store.endDueHolds, "park": u.store.park,
	}
	for _, run := range runs {
		err = errors.Join(err, apply[run.What](ctx, run.RunID))
	}
	return err
}
