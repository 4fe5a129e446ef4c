package store

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"operator/store/transcript"
)

// Topic names a part of the database that can be watched.
type Topic string

// The topics that span runs.
const (
	// TopicRuns is any run's creation, status, title or removal.
	TopicRuns Topic = "runs"
	// TopicActivity is what any running run is doing now. It can be very frequent.
	TopicActivity Topic = "activity"
	// TopicInbox is the set of requests, and of tickets that wait for review.
	TopicInbox     Topic = "inbox"
	TopicMachines  Topic = "machines"
	TopicTickets   Topic = "tickets"
	TopicSchedules Topic = "schedules"
	// TopicQueue is anything that a runner should look at: a turn, a free slot, a stop.
	TopicQueue Topic = "queue"
	TopicJobs  Topic = "jobs"
	// TopicTrouble is what Store.Trouble returns. It is announced only within a process.
	TopicTrouble Topic = "trouble"
)

// TopicEvents is a run's log.
func TopicEvents(runID string) Topic { return Topic("events:" + runID) }

// TopicState is everything else about a run: what RunState returns.
func TopicState(runID string) Topic { return Topic("state:" + runID) }

const (
	channel = "operator"
	// topicsPerPayload keeps a notification under Postgres's limit of 8,000 bytes.
	topicsPerPayload = 150
)

// Watcher is told when its topics may have changed, in any process. It carries
// no data: start watching, read from the store, then wait and read again.
type Watcher struct {
	// C receives once for any number of changes.
	C <-chan struct{}

	signal  chan struct{}
	hub     *hub
	topics  []Topic
	changed map[Topic]bool
	log     *Log
}

// Watch starts watching topics. The caller closes the Watcher.
func (s *Store) Watch(topics ...Topic) *Watcher {
	signal := make(chan struct{}, 1)
	w := &Watcher{C: signal, signal: signal, hub: s.hub, topics: topics, changed: map[Topic]bool{}}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.listen()
	for _, topic := range topics {
		if s.hub.watchers[topic] == nil {
			s.hub.watchers[topic] = map[*Watcher]bool{}
		}
		s.hub.watchers[topic][w] = true
	}
	return w
}

// Changed returns the topics that were announced since it was last called.
func (w *Watcher) Changed() map[Topic]bool {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	changed := w.changed
	w.changed = map[Topic]bool{}
	return changed
}

// Close stops the Watcher.
func (w *Watcher) Close() {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	for _, topic := range w.topics {
		delete(w.hub.watchers[topic], w)
		if len(w.hub.watchers[topic]) == 0 {
			delete(w.hub.watchers, topic)
		}
	}
}

// hub shares one LISTEN connection among a process's watchers.
type hub struct {
	// pool makes the store's other connections.
	pool *dialer
	// origin marks this process's notifications, which it has already acted on.
	origin string
	// open ends when the store is closed or abandoned.
	open context.Context
	end  context.CancelFunc
	done sync.WaitGroup

	mu       sync.Mutex
	listener *dialer
	watchers map[Topic]map[*Watcher]bool
}

func newHub(pool *dialer) *hub {
	h := &hub{pool: pool, origin: rand.Text()[:8], watchers: map[Topic]map[*Watcher]bool{}}
	h.open, h.end = context.WithCancel(context.Background())
	return h
}

func (h *hub) payloads(topics []Topic) (payloads []string) {
	for chunk := range slices.Chunk(topics, topicsPerPayload) {
		words := []string{h.origin}
		for _, topic := range chunk {
			words = append(words, string(topic))
		}
		payloads = append(payloads, strings.Join(words, " "))
	}
	return payloads
}

// wake signals topics. committed has all the new events of some of them.
func (h *hub) wake(topics []Topic, committed map[Topic][]transcript.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		h.signal(topic, committed[topic])
	}
}

func (h *hub) wakeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for topic := range h.watchers {
		h.signal(topic, nil)
	}
}

func (h *hub) signal(topic Topic, events []transcript.Event) {
	for w := range h.watchers[topic] {
		w.changed[topic] = true
		if w.log != nil {
			w.log.hand(events)
		}
		select {
		case w.signal <- struct{}{}:
		default:
		}
	}
}
