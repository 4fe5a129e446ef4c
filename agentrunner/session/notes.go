package session

import (
	"errors"
	"reflect"
	"sync"
	"time"

	"operator/store"
	"operator/store/transcript"
)

// noteDelay keeps the storing of notes out of the way of the text that follows them.
const noteDelay = 200 * time.Millisecond

// notes are what a turn learns of itself as it goes. They are no events, since only the latest counts.
type notes struct {
	spent transcript.Usage
	setup store.Setup
}

// notebook stores a turn's notes a moment after they change.
type notebook struct {
	mu      sync.Mutex
	notes   notes
	pending *time.Timer
	// saving orders the saves, and guards saved.
	saving sync.Mutex
	saved  notes
}

func (t *turn) note(change func(*notes)) {
	b := &t.notebook
	b.mu.Lock()
	defer b.mu.Unlock()
	if change(&b.notes); b.pending == nil {
		b.pending = time.AfterFunc(noteDelay, t.saveNotes)
	}
}

func (t *turn) saveNotes() {
	b, s := &t.notebook, t.service
	b.saving.Lock()
	defer b.saving.Unlock()
	b.mu.Lock()
	now := b.notes
	if b.pending != nil {
		b.pending.Stop()
		b.pending = nil
	}
	b.mu.Unlock()
	var err error
	if now.spent != b.saved.spent {
		_, err = t.saveUsage(now.spent)
	}
	if !reflect.DeepEqual(now.setup, b.saved.setup) {
		err = errors.Join(err, s.store.SaveSetup(s.life, t.Turn, now.setup))
	}
	if store.Report(s.life, "record a turn's usage and setup", err); err == nil {
		b.saved = now
	}
}
