package session

import (
	"errors"
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/pace"
	"operator/store/transcript"
)

// How long an agent may retry a rate limit by itself. Some would sleep for hours, holding
// their slot. An unattended turn is continued later, so little is lost by ending it.
const (
	unattendedRetries = 20 * time.Second
	watchedRetries    = 2 * time.Minute
)

// accountWatch follows whether a turn's account works.
type accountWatch struct {
	mu sync.Mutex
	// retrying ends the turn, unless the model answers first.
	retrying *time.Timer
	proven   sync.Once
}

// watchAccount sees each event of the turn's agent.
func (t *turn) watchAccount(event driver.Event) {
	switch event.(type) {
	case driver.Throttled:
		t.throttled()
	case driver.Delta, driver.MessageEnd, driver.ToolCall:
		t.account.calm()
		t.accountWorks()
	}
}

func (t *turn) throttled() {
	patience := watchedRetries
	if t.Run.Unattended || t.Run.Kind.IsFlow() {
		patience = unattendedRetries
	}
	t.account.mu.Lock()
	defer t.account.mu.Unlock()
	if t.account.retrying == nil {
		t.account.retrying = time.AfterFunc(pace.Of(patience), func() {
			t.End(store.Ending{Status: store.Failed, Cause: transcript.CauseLimit,
				Reason: t.Branch.Tool + " hit a rate limit, and had not got past it after " + store.TypedDuration(patience) + "."})
		})
	}
}

func (w *accountWatch) calm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.retrying != nil {
		w.retrying.Stop()
		w.retrying = nil
	}
}

// accountWorks lets the queue behind a probe go on.
func (t *turn) accountWorks() {
	if life := t.service.life; t.Probes {
		t.account.proven.Do(func() {
			store.Report(life, "end an account's hold", store.Persist(life, func() error { return t.service.store.AccountWorks(life, t.Work) }))
		})
	}
}

// causeOf returns the cause of a driver's error and, for a limit, its reset if that is known.
func causeOf(err error) (transcript.Cause, time.Time) {
	if spent, ok := errors.AsType[driver.SpentError](err); ok {
		return transcript.CauseLimit, spent.ResetsAt
	} else if errors.Is(err, driver.ErrLoggedOut) {
		return transcript.CauseLoggedOut, time.Time{}
	} else if errors.Is(err, driver.ErrBlocked) {
		return transcript.CauseBlocked, time.Time{}
	}
	return transcript.CauseError, time.Time{}
}
