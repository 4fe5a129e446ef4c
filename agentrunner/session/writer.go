package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"operator/store"
	"operator/store/transcript"
)

const (
	// writerBuffer is how many bytes may wait before agents are held up.
	writerBuffer = 2 << 20
	// maxJoined is the size up to which waiting deltas of a message become one.
	maxJoined = 16 << 10
	// maxBatch keeps Postgres's answer within a socket's buffer, so that it never waits for a frozen process.
	maxBatch = 1000
)

// writer commits the events of all of a process's turns. It takes whatever is
// waiting as one batch, with no timer: a lone event goes at once, and under load
// batches grow instead of queueing behind Postgres's global lock for NOTIFY.
type writer struct {
	store *store.Store
	// fail ends a turn whose events the database refuses.
	fail func(turnID string, cause error)
	done chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	waiting []store.Entry
	size    int
	// since is when the oldest of waiting was added.
	since time.Time
	// latest is the place in waiting of each turn's newest entry.
	latest           map[string]int
	added, committed int64
	closed           bool
	// unsaved is what the database had not taken when the writer closed.
	unsaved []store.Entry
}

func startWriter(ctx context.Context, st *store.Store, fail func(string, error)) *writer {
	w := &writer{store: st, fail: fail, done: make(chan struct{}), latest: map[string]int{}}
	w.changed = sync.NewCond(&w.mu)
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.closed = true
		w.changed.Broadcast()
	})
	go w.run(ctx)
	return w
}

// add blocks while the buffer is full. Once the writer has closed, the entry stays waiting.
func (w *writer) add(e store.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.size > writerBuffer && !w.closed {
		w.changed.Wait()
	}
	w.size += sizeOf(e.Event)
	w.added++
	w.changed.Broadcast()
	if at, ok := w.latest[e.TurnID]; ok && e.Type == transcript.EventDelta {
		if last := &w.waiting[at]; last.Type == e.Type && last.Item == e.Item && len(last.Text) < maxJoined {
			last.Text, last.N = last.Text+e.Text, e.N
			return
		}
	}
	if len(w.waiting) == 0 {
		w.since = time.Now()
	}
	w.latest[e.TurnID] = len(w.waiting)
	w.waiting = append(w.waiting, e)
}

// flush returns once everything added so far is committed.
func (w *writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for goal := w.added; w.committed < goal && !w.closed; {
		w.changed.Wait()
	}
}

// wait returns, once the writer has closed, the entries that it could not store.
func (w *writer) wait() []store.Entry {
	<-w.done
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.unsaved, w.waiting)
}

func (w *writer) run(ctx context.Context) {
	defer close(w.done)
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed {
		if len(w.waiting) == 0 {
			w.changed.Wait()
			continue
		}
		batch, goal, since := w.waiting, w.added, w.since
		w.waiting, w.size = nil, 0
		clear(w.latest)
		w.changed.Broadcast()
		w.mu.Unlock()
		for part := range slices.Chunk(batch, maxBatch) {
			w.commit(ctx, part)
		}
		w.store.NoteCommitDelay(time.Since(since))
		w.mu.Lock()
		w.committed = goal
		w.changed.Broadcast()
	}
}

// commit stores a batch. If that is refused, it finds the turn at fault and fails that one alone.
func (w *writer) commit(ctx context.Context, batch []store.Entry) {
	err := store.Persist(ctx, func() error { return w.store.Append(ctx, batch) })
	if err == nil {
		return
	}
	if ctx.Err() != nil {
		w.unsaved = append(w.unsaved, batch...)
		return
	}
	first := func(e store.Entry) bool { return e.TurnID == batch[0].TurnID }
	others := slices.DeleteFunc(slices.Clone(batch), first)
	if len(others) == 0 {
		w.fail(batch[0].TurnID, store.Ending{Status: store.Failed, Cause: transcript.CauseDatabase,
			Reason: "The agent's output could not be stored: " + err.Error()})
		return
	}
	w.commit(ctx, slices.DeleteFunc(slices.Clone(batch), func(e store.Entry) bool { return !first(e) }))
	w.commit(ctx, others)
}
