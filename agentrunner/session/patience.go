package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// stopwatch is a turn's timeout, which can stand still. A nil one is no timeout.
type stopwatch struct {
	mu     sync.Mutex
	timer  *time.Timer
	ends   time.Time
	left   time.Duration
	pauses int
	over   bool
}

func startStopwatch(left time.Duration, ring func()) *stopwatch {
	return &stopwatch{timer: time.AfterFunc(left, ring), ends: time.Now().Add(left)}
}

// pause stops the time until each caller has resumed it.
func (w *stopwatch) pause() (resume func()) {
	if w == nil {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauses++; w.pauses == 1 {
		w.left, w.over = time.Until(w.ends), !w.timer.Stop()
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.pauses--; w.pauses == 0 && !w.over {
			w.ends = time.Now().Add(w.left)
			w.timer.Reset(w.left)
		}
	}
}

// patience is how long one of the turn's requests waits for a person.
func (t *turn) patience() time.Duration {
	return cmp.Or(time.Duration(t.Run.Terms.RequestTimeout), t.service.machine.RequestTimeout)
}

// toolPatience is patience for one of Operator's own tools, on which an agent may give up sooner.
func (t *turn) toolPatience() time.Duration {
	patience := t.patience()
	if d, ok := t.service.driverFor(t.tool).(driver.Impatient); ok {
		if most := d.MCPPatience(t.tool.Name); most > 0 && (store.Patience(patience) == store.Never || patience > most) {
			return most
		}
	}
	return patience
}

// regainSlot keeps the answer to a request from the agent until its turn, if that was parked, has a slot again.
func (t *turn) regainSlot(ctx context.Context, req store.Request) error {
	if !req.Parked || !req.TurnGoesOn || req.State == transcript.StateCancelled {
		return nil
	}
	defer t.timeout.pause()()
	watcher := t.service.store.Watch(store.TopicQueue)
	defer watcher.Close()
	for regained := false; ; {
		err := store.Persist(ctx, func() (err error) {
			regained, err = t.service.store.RegainSlot(t.service.life, t.Work)
			return err
		})
		if regained || err != nil {
			return err
		}
		if !watcher.Await(ctx, store.Backstop) {
			return ctx.Err()
		}
	}
}
