package session

import (
	"sync"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// saying stores what an agent says of itself a moment later, during a turn or between two.
type saying struct {
	mu      sync.Mutex
	unsaved store.Said
	pending *time.Timer
	// saving orders the saves.
	saving sync.Mutex
}

func (s *session) heard(event driver.Event) {
	y := &s.saying
	y.mu.Lock()
	defer y.mu.Unlock()
	switch e := event.(type) {
	case driver.Offered:
		y.unsaved.Menu = new(e.Menu.Bounded())
	case driver.Metered:
		y.unsaved.Meter = &e.Meter
	case driver.Limited:
		y.unsaved.Limits = transcript.MergeLimits(y.unsaved.Limits, e.Limits)
	}
	if y.pending == nil {
		y.pending = time.AfterFunc(noteDelay, s.saveSaid)
	}
}

func (s *session) saveSaid() {
	y, life := &s.saying, s.service.life
	y.saving.Lock()
	defer y.saving.Unlock()
	y.mu.Lock()
	said, pending := y.unsaved, y.pending
	y.unsaved, y.pending = store.Said{}, nil
	y.mu.Unlock()
	if pending != nil {
		pending.Stop()
		store.Report(life, "record what an agent said of itself", store.Persist(life, func() error { return s.service.store.SaveSaid(life, s.hold, said) }))
	}
}
