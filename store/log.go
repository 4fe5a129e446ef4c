package store

import (
	"context"
	"encoding/json"
	"slices"

	"operator/store/transcript"
)

// A Log holds this many events of this size for its reader. Past either, the reader asks the database.
const (
	handedEvents = 32
	handedBytes  = 2 << 10
)

// Log follows a run's events. Small ones that this process has just committed
// are handed over in memory, which spares a query for each reader and token.
type Log struct {
	*Watcher
	store *Store
	runID string
	after int64

	// While complete is true, handed has every event announced since the last read. The hub's lock guards both.
	handed   []transcript.Event
	complete bool
}

// Follow starts following a run's events past a cursor, and watching any other topics. The caller closes the Log.
func (s *Store) Follow(runID string, after int64, others ...Topic) *Log {
	l := &Log{Watcher: s.Watch(append(others, TopicEvents(runID))...), store: s, runID: runID, after: after}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	l.log = l
	return l
}

// hand keeps an event, as the database would return it, for the readers in this process.
func (tx *txn) hand(e transcript.Event, body string) {
	if tx.handed == nil {
		tx.handed = map[Topic][]transcript.Event{}
	}
	topic := TopicEvents(e.RunID)
	events, seen := tx.handed[topic]
	e.Body = transcript.Body{}
	if seen && events == nil || len(body) > handedBytes || json.Unmarshal([]byte(body), &e.Body) != nil {
		tx.handed[topic] = nil
	} else {
		tx.handed[topic] = append(events, e)
	}
}

// hand takes the events behind an announcement, which are nil if they are only in the database.
func (l *Log) hand(events []transcript.Event) {
	if l.complete = l.complete && events != nil && len(l.handed)+len(events) <= handedEvents; l.complete {
		l.handed = append(l.handed, events...)
	}
}

// Read passes on, in batches, the events that have been announced and at least those up to seq.
func (l *Log) Read(ctx context.Context, seq int64, use func([]transcript.Event) error) (err error) {
	l.hub.mu.Lock()
	events, complete := l.handed, l.complete
	l.handed, l.complete = nil, true
	l.hub.mu.Unlock()

	events = slices.DeleteFunc(events, func(e transcript.Event) bool { return e.Seq <= l.after })
	for i, e := range events { // a gap is another process's commit, whose announcement is on its way
		complete = complete && e.Seq == l.after+int64(i)+1
	}
	more := !complete || l.after+int64(len(events)) < seq
	if !more && len(events) > 0 {
		l.after += int64(len(events))
		return use(events)
	}
	for more && err == nil {
		if events, more, err = l.store.EventsAfter(ctx, l.runID, l.after); len(events) > 0 && err == nil {
			l.after = events[len(events)-1].Seq
			err = use(events)
		}
	}
	return err
}
