package rig

import (
	"context"
	"slices"
	"testing"
	"time"

	"operator/store"
	"operator/store/transcript"
)

// Patience is how long any one wait may take. It only ends a hang, so it leaves room for the slowest wait
// on a busy machine: opencode's start takes ten seconds of CPU, and may get a tenth of a core.
const Patience = 4 * time.Minute

// Eventually waits until a condition holds, and ends the test if it never does.
func Eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	if !holds(condition) {
		tb.Fatalf("waited %s for %s", Patience, what)
	}
}

func holds(condition func() bool) bool {
	for start := time.Now(); !condition(); {
		waited := time.Since(start)
		if waited > Patience {
			return false
		}
		// Asking often would take the processor from what is waited for.
		time.Sleep(min(5*time.Millisecond+waited/3, 400*time.Millisecond))
	}
	return true
}

// RunState returns a run's state as the database has it.
func (w *World) RunState(runID string) store.RunState {
	w.tb.Helper()
	return w.WaitRun(runID, "the database", func(store.RunState) bool { return true })
}

// WaitRun waits until a run's state meets a condition. It rides out a database outage.
func (w *World) WaitRun(runID, what string, condition func(store.RunState) bool) (state store.RunState) {
	w.tb.Helper()
	var err error
	if !holds(func() bool {
		state, err = w.Store().RunState(context.Background(), runID)
		return err == nil && condition(state) || store.CodeOf(err) != ""
	}) {
		w.tb.Fatalf("waited %s for %s; the run is %s: %s (error: %v)", Patience, what, state.Run.Status, state.Run.Reason, err)
	}
	check(w.tb, err)
	return state
}

// WaitStatus waits until a run has one of the statuses. It ends the test at
// once if the run ends with another.
func (w *World) WaitStatus(runID string, statuses ...store.Status) store.RunState {
	w.tb.Helper()
	state := w.WaitRun(runID, "the status "+string(statuses[0]), func(s store.RunState) bool {
		return slices.Contains(statuses, s.Run.Status) || s.Run.Status.Ended()
	})
	if !slices.Contains(statuses, state.Run.Status) {
		w.tb.Fatalf("the run ended as %s (%s), want %s", state.Run.Status, state.Run.Reason, statuses)
	}
	return state
}

// WaitRequest waits for a run's oldest pending request.
func (w *World) WaitRequest(runID string) store.Request {
	w.tb.Helper()
	return w.WaitStatus(runID, store.AwaitingInput).Requests[0]
}

// Transcript returns a run's whole transcript as Markdown.
func (w *World) Transcript(runID string) string {
	w.tb.Helper()
	items, err := w.Store().Items(context.Background(), runID, "")
	check(w.tb, err)
	return transcript.Markdown(items)
}
