package store

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"operator/store/transcript"
)

// entries opens a message and streams pieces into it, counting from n.
func entries(turn Turn, n int64, pieces ...string) []Entry {
	item := fmt.Sprint(turn.ID, "-", n)
	batch := []Entry{{turn.event(item, true, transcript.EventOpening, transcript.Body{}), n}}
	for i, piece := range pieces {
		batch = append(batch, Entry{turn.event(item, false, transcript.EventDelta, transcript.Body{Text: piece}), n + int64(i) + 1})
	}
	return batch
}

func TestRepeatedBatchAddsNothingTwice(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	batch := entries(turn, 1, "a", "\x00", "c")
	f.ok(f.Append(ctx, batch[:2]))
	f.ok(f.Append(ctx, batch[1:3]))
	f.ok(f.Append(ctx, batch))
	items, err := f.Items(ctx, turn.RunID, "")
	f.ok(err)
	want(t, "the text", items[1].Tail, "a\x00c")
}

// Text is stored by one statement, which starts before the lock that it waits for is free.
func TestTextThatWaitedForItsRunSeesWhatHappenedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(tx *txn, run Run, turn Turn, text []Entry)
		want      string
	}{
		"a notice":       {func(tx *txn, run Run, _ Turn, _ []Entry) { tx.notice(run.ID, "news") }, "ab"},
		"the same batch": {func(tx *txn, _ Run, _ Turn, text []Entry) { tx.insert(text, nil) }, "ab"},
		"the turn's end": {func(tx *txn, run Run, turn Turn, _ []Entry) { tx.endTurn(run, turn, Outcome{Status: Cancelled}) }, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			f, ctx := newFixture(t), t.Context()
			turn := f.start("work")
			batch := entries(turn, 1, "a", "b")
			f.ok(f.Append(ctx, batch[:2]))
			appended := make(chan error, 1)
			f.ok(f.changeRun(ctx, turn.RunID, func(tx *txn, run Run) error {
				go func() { appended <- f.Append(ctx, batch[2:]) }()
				for tx.err == nil && !tx.exists(`SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))`) {
					time.Sleep(time.Millisecond)
				}
				c.meanwhile(tx, run, turn, batch[2:])
				return nil
			}))
			f.ok(<-appended)
			items, err := f.Items(ctx, turn.RunID, "")
			f.ok(err)
			want(t, "the text", items[1].Text+items[1].Tail, c.want)
			late, _ := list[int](ctx, f.Store, `SELECT seq FROM events WHERE type = 'delta' AND seq > (SELECT max(seq) FROM events WHERE type = 'end')`)
			want(t, "deltas after the end", len(late), 0)
		})
	}
}

func TestReplayFromAnyPointEqualsAReload(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	var readers [][]transcript.Event
	for _, e := range append(entries(turn, 1, "one ", "two"), entries(turn, 4, "three")...) {
		f.ok(f.Append(ctx, []Entry{e}))
		seen, _, _ := f.EventsAfter(ctx, turn.RunID, 0)
		readers = append(readers, seen)
	}
	f.complete(turn, "")
	reload, err := f.Transcript(ctx, turn.RunID, Page{})
	f.ok(err)
	for cut, seen := range readers {
		rest, _, _ := f.EventsAfter(ctx, turn.RunID, seen[len(seen)-1].Seq)
		if got := transcript.Fold(append(seen, rest...)); !reflect.DeepEqual(got, reload.Items) {
			t.Errorf("cut at %d:\n%+v\nwant\n%+v", cut, got, reload.Items)
		}
	}
	deltas, _ := list[int](ctx, f.Store, `SELECT seq FROM events WHERE type = 'delta'`)
	want(t, "deltas left in the store", len(deltas), 0)
}

// Two stores write to one run, so a Log is handed some events and has to fetch others.
func TestLogHasWhatTheDatabaseHas(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn, other := f.start("work"), f.open()
	log := f.Follow(turn.RunID, 0)
	defer log.Close()
	var read []transcript.Event
	keep := func(events []transcript.Event) error {
		read = append(read, events...)
		return nil
	}
	random := rand.New(rand.NewPCG(1, 0))
	for n := int64(1); n < 600; n += 2 {
		writer := f.Store
		if random.IntN(10) == 0 {
			writer = other
		}
		text := []string{"word", "\x00\xff\xfe", strings.Repeat("x", handedBytes)}[random.IntN(12)%10%3]
		f.ok(writer.Append(ctx, entries(turn, n, text)))
		if random.IntN(2) == 0 && n/100%3 != 1 { // and at times the reader falls far behind
			f.ok(log.Read(ctx, 0, keep))
		}
	}
	run, err := f.Run(ctx, turn.RunID)
	f.ok(err)
	f.ok(log.Read(ctx, run.LastSeq, keep))
	stored, _, _ := f.EventsAfter(ctx, turn.RunID, 0)
	rest, _, _ := f.EventsAfter(ctx, turn.RunID, stored[len(stored)-1].Seq)
	want(t, "the log equals the database", reflect.DeepEqual(read, append(stored, rest...)), true)
}

func TestLogNeedsNoQueryForWhatThisProcessCommitted(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	log := f.Follow(turn.RunID, 0)
	defer log.Close()
	<-log.C // the listener has connected
	f.ok(log.Read(ctx, 0, func([]transcript.Event) error { return nil }))
	f.ok(f.Append(ctx, entries(turn, 1, "word")))
	f.Abandon()
	var read []transcript.Event
	f.ok(log.Read(ctx, 0, func(events []transcript.Event) error {
		read = events
		return nil
	}))
	want(t, "the text", transcript.Fold(read)[0].Tail, "word")
}

func TestTranscriptPagesCoverEveryItemOnce(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	turn := f.start("work")
	var batch []Entry
	for i := range int64(250) {
		text := "small"
		if i%40 == 0 {
			text = strings.Repeat("large ", pageBytes/10)
		}
		batch = append(batch, entries(turn, 2*i+1, text)...)
	}
	f.ok(f.Append(ctx, batch))
	var paged []transcript.Item
	for page := (Page{}); ; {
		got, err := f.Transcript(ctx, turn.RunID, page)
		f.ok(err)
		if paged, page.Before = append(got.Items, paged...), got.Older; got.Older == 0 {
			break
		}
	}
	var streamed []transcript.Event
	for more, after := true, int64(0); more; {
		var events []transcript.Event
		if events, more, _ = f.EventsAfter(ctx, turn.RunID, after); len(events) > 0 {
			streamed, after = append(streamed, events...), events[len(events)-1].Seq
		}
	}
	want(t, "items", len(paged), 251)
	want(t, "pages equal the stream", reflect.DeepEqual(paged, transcript.Fold(streamed)), true)
}

func TestAnotherProcessIsNotified(t *testing.T) {
	f := newFixture(t)
	watcher := f.open().Watch(TopicRuns)
	defer watcher.Close()
	for _, cause := range []string{"connecting", "a new run"} {
		select {
		case <-watcher.C:
		case <-time.After(time.Minute):
			t.Fatal("no signal for", cause)
		}
		want(t, "the topic", watcher.Changed()[TopicRuns], true)
		f.create(NewRun{Prompt: "work"})
	}
}
