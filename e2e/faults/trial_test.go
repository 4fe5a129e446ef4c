package faults

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/PuerkitoBio/goquery"
	"github.com/jmoiron/sqlx"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/localpg"
	"operator/store/transcript"
)

// trial is a World, and a record of all that Operator told its user there.
type trial struct {
	*rig.World
	t      *testing.T
	db     *sqlx.DB
	studio *rig.Studio
	// worlds starts with the trial's own. servers are the processes that may outlive their work.
	worlds  []*rig.World
	servers []*rig.Process

	// keepOpen has sessions stay open between turns, as those of a page do.
	keepOpen bool

	// ledger is a file to which each command that an agent runs adds a line.
	ledger string

	// mu guards what follows, for as long as several people are at work.
	mu       sync.Mutex
	commands int
	// sent holds the prompt of each acknowledged turn, and decided the state of each acknowledged decision.
	sent    map[string]string
	decided map[string]transcript.RequestState
	readers map[string]*reader
}

func newTrial(t *testing.T, options ...rig.Option) *trial {
	w := rig.New(t, options...)
	url := w.DatabaseURL
	if url == "" {
		server, err := localpg.Open(t.Context(), w.State, nil)
		must(t, err)
		t.Cleanup(func() { server.Close() })
		url = server.URL()
	}
	w.Store() // opened now, while the database is up
	db, err := sqlx.Open("postgres", url)
	must(t, err)
	db.SetMaxIdleConns(1) // so that the first count after an outage is rid of the only stale one
	t.Cleanup(func() { db.Close() })
	return &trial{World: w, t: t, db: db, worlds: []*rig.World{w}, ledger: filepath.Join(t.TempDir(), "ledger"),
		sent: map[string]string{}, decided: map[string]transcript.RequestState{}, readers: map[string]*reader{}}
}

// otherHost returns a World that shares nothing with the others but the database.
func (tr *trial) otherHost(options ...rig.Option) *rig.World {
	w := rig.New(tr.t, append(options, rig.Database(tr.DatabaseURL))...)
	tr.worlds = append(tr.worlds, w)
	return w
}

// serve starts the studio, or starts it again at the address that it had.
func (tr *trial) serve(args ...string) {
	tr.t.Helper()
	if tr.studio == nil {
		tr.studio = tr.Studio(args...)
	} else {
		tr.studio = tr.studio.Restart()
	}
	tr.servers = append(tr.servers, tr.studio.Process)
}

func (tr *trial) runner(w *rig.World, args ...string) *rig.Process {
	tr.t.Helper()
	p := w.Runner(args...)
	tr.servers = append(tr.servers, p)
	return p
}

// command returns a line of a prompt that asks for a command no other line asks for.
func (tr *trial) command() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.commands++
	return fmt.Sprintf("run: echo mark-%d >> %s\n", tr.commands, tr.ledger)
}

// work returns a prompt that streams, asks for a command and streams again.
func (tr *trial) work() string { return "stamp: 20 10\n" + tr.command() + "stamp: 20 10" }

// gate returns a line of a prompt whose command lasts until open is called.
func (tr *trial) gate() (line string, open func()) {
	file := filepath.Join(filepath.Dir(tr.ledger), rand.Text())
	return fmt.Sprintf("run: until [ -e %s ]; do sleep 0.1; done\n", file), func() { tr.Write(file, "") }
}

// post repeats a form, as a person would, until the studio has accepted or refused it.
func (tr *trial) post(path string, fields ...string) (answer rig.Response) {
	tr.t.Helper()
	client := *tr.studio.Client
	client.Timeout = rig.Patience
	rig.Eventually(tr.t, "an answer to POST "+path, func() bool {
		resp, err := client.Do(tr.studio.Request(http.MethodPost, path, fields...))
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		answer = rig.Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
		return answer.Status < http.StatusInternalServerError
	})
	return answer
}

// act posts a form that must be accepted.
func (tr *trial) act(path string, fields ...string) http.Header {
	tr.t.Helper()
	answer := tr.post(path, fields...)
	if answer.Status != http.StatusSeeOther {
		tr.t.Fatalf("POST %s answered %d: %s", path, answer.Status, words(answer))
	}
	return answer.Header
}

// words returns what the main part of a page says.
func words(answer rig.Response) string {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(answer.Body))
	if err != nil {
		return answer.Body
	}
	return transcript.Headline(strings.Join(strings.Fields(cmp.Or(page.Find("main").Text(), page.Text())), " "), 1000)
}

// send sends a prompt to a path.
func (tr *trial) send(to, prompt string, fields ...string) (run, turn string) {
	tr.t.Helper()
	header := tr.act(to, append([]string{"prompt", prompt, "key", rand.Text(), "keep_open", strconv.FormatBool(tr.keepOpen)}, fields...)...)
	run, turn = path.Base(header.Get("Location")), header.Get("Operator-Turn-Id")
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.sent[turn] = prompt
	return run, turn
}

// submit sends a prompt to a path, and returns the run.
func (tr *trial) submit(to, prompt string, fields ...string) string {
	tr.t.Helper()
	run, _ := tr.send(to, prompt, fields...)
	return run
}

// start starts a run, and a reader that watches it from now on.
func (tr *trial) start(prompt string, fields ...string) string {
	tr.t.Helper()
	run := tr.submit("/runs", prompt, fields...)
	tr.watch(run)
	return run
}

func (tr *trial) watch(run string) *reader {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.readers[run] = tr.follow(run)
	return tr.readers[run]
}

func (tr *trial) followUp(run, prompt string, fields ...string) {
	tr.t.Helper()
	tr.submit("/runs/"+run+"/turns", prompt, fields...)
}

// decide reports whether the decision was accepted; a crash may have cancelled the request first.
func (tr *trial) decide(request string, state transcript.RequestState) bool {
	tr.t.Helper()
	verb := map[transcript.RequestState]string{transcript.StateAllowed: "allow", transcript.StateDenied: "deny"}[state]
	switch status := tr.post("/requests/" + request + "/" + verb).Status; status {
	case http.StatusSeeOther:
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.decided[request] = state
	case http.StatusConflict:
		return false
	default:
		tr.t.Fatalf("to %s %s answered %d", verb, request, status)
	}
	return true
}

func (tr *trial) allowNext(run string) {
	tr.t.Helper()
	if !tr.decide(tr.WaitRequest(run).ID, transcript.StateAllowed) {
		tr.t.Fatal("Allow was refused")
	}
}

// answer decides the pending requests. It denies about one in four, chosen by id.
func (tr *trial) answer() {
	tr.t.Helper()
	pending, _ := tr.Store().PendingRequests(tr.t.Context()) // an outage only delays them
	for _, request := range pending {
		state := transcript.StateAllowed
		if request.ID[len(request.ID)-1]%4 == 0 {
			state = transcript.StateDenied
		}
		tr.decide(request.ID, state)
	}
}

// finish answers requests until every run is idle.
func (tr *trial) finish() {
	tr.t.Helper()
	rig.Eventually(tr.t, "every run to be idle", func() bool {
		tr.answer()
		return tr.count(`FROM turns WHERE ended_at IS NULL AND NOT held`) == 0
	})
}

// count counts rows, and returns -1 while the database is away.
func (tr *trial) count(from string, args ...any) (n int) {
	if err := tr.db.Get(&n, `SELECT count(*) `+from, args...); store.Passing(err) {
		return -1
	} else if err != nil {
		tr.t.Fatal(err)
	}
	return n
}

func (tr *trial) waitRows(n int, from string, args ...any) {
	tr.t.Helper()
	rig.Eventually(tr.t, fmt.Sprint(n, " rows ", from), func() bool { return tr.count(from, args...) >= n })
}

// waitShown waits until a run's reader has seen text stream in.
func (tr *trial) waitShown(run string) {
	tr.t.Helper()
	rig.Eventually(tr.t, "text on the stream", func() bool { return len(tr.readers[run].stamps()) > 0 })
}
