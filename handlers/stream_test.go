package handlers

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/PuerkitoBio/goquery"

	"operator/store"
	"operator/store/transcript"
)

type events struct {
	*site
	io.Closer
	lines *bufio.Reader
	// id is the last one seen, and bytes counts everything read.
	id    string
	bytes int
}

func (s *site) openStream(path, lastID string) *events {
	s.Helper()
	req := s.request("GET", path)
	req.Header.Set("Last-Event-ID", lastID)
	res, err := s.client.Do(req)
	s.must(err)
	s.Cleanup(func() { res.Body.Close() })
	if res.StatusCode != http.StatusOK || res.Header.Get("Content-Type") != "text/event-stream" {
		s.Fatalf("%s answered %s", path, res.Status)
	}
	return &events{site: s, Closer: res.Body, lines: bufio.NewReader(res.Body), id: lastID}
}

// next returns the next message's data, or the error that ended the stream.
func (e *events) next() (string, error) {
	var data []string
	for {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			return "", err
		}
		e.bytes += len(line)
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case field == "id":
			e.id = value
		case field == "data":
			data = append(data, value)
		case line == "\n" && data != nil:
			return strings.Join(data, "\n"), nil
		}
	}
}

// until reads up to a message that holds text, and returns all that it read.
func (e *events) until(text string) (all string) {
	e.Helper()
	for {
		data, err := e.next()
		e.must(err)
		if all += data; strings.Contains(data, text) {
			return all
		}
	}
}

var partial = regexp.MustCompile(`(?s)<hx-partial hx-target="(.*?)" hx-swap="(.*?)">(.*?)</hx-partial>`)

// apply does to a page what htmx does with a message, which includes finding every target first.
func apply(t *testing.T, page *goquery.Document, message string) {
	t.Helper()
	parts := partial.FindAllStringSubmatch(message, -1)
	targets := make([]*goquery.Selection, len(parts))
	for i, part := range parts {
		if targets[i] = page.Find(part[1]); targets[i].Length() != 1 {
			t.Fatalf("%d elements match the target of %s", targets[i].Length(), part[0])
		}
	}
	for i, part := range parts {
		switch target, html := targets[i], part[3]; {
		case part[2] == "beforeend":
			target.AppendHtml(html)
		case part[2] == "innerHTML":
			target.SetHtml(html)
		case part[2] == "outerMorph" && target.Is("[hx-morph-skip-children]"):
			children, _ := target.Html()
			target.ReplaceWithHtml(html[:strings.Index(html, ">")+1] + children + "</div>")
		default:
			target.ReplaceWithHtml(html)
		}
	}
}

// formState is what no event holds: a fresh key, and the mode that Retry sends without JavaScript.
var formState = regexp.MustCompile(`key_\w+|<input type="hidden" name="permissions" value="ask"/>`)

func logOf(page *goquery.Document, scope string) string {
	html, _ := page.Find("#" + scope + "-log").Html()
	return formState.ReplaceAllString(html, "")
}

func TestStreamCutAtRandomEndsEqualToAReload(t *testing.T) {
	s := newSite(t, "")
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 1))
		run := s.submit("first"+transcript.ContextRule+"added", "kind", "operator")
		cookies := append(s.session(), dockRunCookie+"="+run)
		load := func() *goquery.Document {
			return s.anonymous("GET", "/runs/"+run, cookies).want(http.StatusOK).Document
		}
		page := load()
		seq := page.Find("#p-thread").AttrOr("data-seq", "")
		path := "/stream?" + page.Find("#main").AttrOr("data-live", "") + "&" + page.Find("#dock-body").AttrOr("data-live", "") + "&at=" + seq + "." + seq
		stream := s.openStream(path, "")
		// step follows each change. It may fall behind, cut the stream, or catch up and compare.
		step := func(compare bool) {
			if random.IntN(4) == 0 {
				stream.Close()
				stream = s.openStream(path, stream.id)
			}
			if !compare && random.IntN(4) > 0 {
				return
			}
			reloaded := load()
			last := reloaded.Find("#p-thread").AttrOr("data-seq", "")
			for stream.id != last+"."+last {
				data, err := stream.next()
				s.must(err)
				apply(t, page, data)
				if random.IntN(6) == 0 {
					stream.Close()
					stream = s.openStream(path, stream.id)
				}
			}
			for _, scope := range []string{"p", "d"} {
				if got, want := logOf(page, scope), logOf(reloaded, scope); got != want {
					t.Fatalf("seed %d: streamed\n%s\nreloaded\n%s", seed, got, want)
				}
			}
		}
		for turn := range 2 {
			a := s.claim()
			for range 3 {
				body := transcript.Body{Thinking: random.IntN(3) == 0}
				message, tail := a.emit("", transcript.EventOpening, body), ""
				for range random.IntN(8) {
					text := []string{"a <b> ", " ", "**c**\n", "\n\n", "- d\r.", "é & "}[random.IntN(6)]
					a.emit(message, transcript.EventDelta, transcript.Body{Text: text})
					if body.Text, tail = body.Text+text, tail+text; text == "\n\n" {
						a.emit(message, transcript.EventBlock, transcript.Body{Text: tail})
						tail = ""
					}
					step(false)
				}
				if random.IntN(4) > 0 { // the end of the turn closes the rest
					a.emit(message, transcript.EventMessage, body)
				}
				ask := command("ls")
				call := a.emit("", transcript.EventCall, transcript.Body{Call: ask.Call})
				request := a.askAbout([]string{"", call}[random.IntN(2)], ask)
				step(false)
				for range random.IntN(5) {
					a.emit(call, transcript.EventOutput, transcript.Body{Text: "\n<line>", Restart: random.IntN(3) == 0})
					inner := a.emitUnder(call, "", transcript.EventCall, transcript.Body{Call: ask.Call})
					step(false)
					a.emitUnder(inner, "", transcript.EventMessage, transcript.Body{Text: "deeper"})
					a.emitUnder(call, "", transcript.EventOpening, transcript.Body{})
					a.emitUnder(call, inner, transcript.EventOutput, transcript.Body{Text: "left open"})
				}
				s.post("/requests/" + request + "/allow")
				a.emit(call, transcript.EventResult, transcript.Body{Call: ask.Call, Text: "out\r\n", Failed: random.IntN(2) == 0})
				step(false)
			}
			if turn == 0 {
				s.post("/runs/"+run+"/turns", "prompt", "second")
			}
			a.end(store.Failed, "")
			step(true)
		}
		stream.Close()
	}
}

func TestASubagentsStepsComeWithTheirCall(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("go")
	a := s.claim()
	agent := a.emit("", transcript.EventCall, transcript.Body{Call: transcript.Call{Name: "Agent", Action: transcript.ActionOther}})
	for range 100 {
		a.emit("", transcript.EventNotice, transcript.Body{Text: "meanwhile"})
	}
	step := a.emitUnder(agent, "", transcript.EventCall, transcript.Body{Call: command("grep needle").Call})
	request := a.askAbout(step, command("grep needle"))
	s.post("/requests/" + request + "/allow")
	a.emitUnder(agent, step, transcript.EventResult, transcript.Body{Call: command("grep needle").Call})
	a.end(store.Completed, "")

	nested := `.call > .nested > .call:contains("grep needle") > .marks > [data-request-id=` + request + `][data-state=allowed]`
	newest := s.get("/runs/" + run)
	newest.lacks("#p-log .call, #p-log .request")
	s.get(newest.Find("[data-older]").AttrOr("hx-get", "")).want(http.StatusOK, nested)
	hit, _, _ := strings.Cut(s.get("/fleet?q=needle").Find(".run-row").AttrOr("href", ""), "#")
	s.get(hit).want(http.StatusOK, nested)
	if export := s.get("/runs/" + run + "/export").body; !strings.Contains(export, "**Agent**\n\n> Its subagent:\n>\n> **Run**\n> \n> > Request allowed") {
		t.Errorf("the export is %.400s", export)
	}
}

func TestAnAgentsOwnTurnIsNobodysMessage(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("go")
	first := s.claim()
	s.must(s.store.EndTurn(t.Context(), first.turn, store.Outcome{Status: store.Completed, Open: true}))
	s.must(s.store.BeginOwnTurn(t.Context(), first.turn.Hold(), "The build ended."))
	page := s.get("/runs/" + run)
	stream := s.openStream("/stream?"+page.Find("#main").AttrOr("data-live", "")+"&at="+page.Find("#p-thread").AttrOr("data-seq", "")+".0", "")
	s.claim().end(store.Completed, "")
	for page.Find(".turn-end").Length() < 2 {
		data, err := stream.next()
		s.must(err)
		if strings.Contains(data, `hx-target="#p-log"`) || strings.Contains(data, `hx-target="#p-turn_`) {
			apply(t, page.Document, data)
		}
	}
	for _, shown := range []reply{page, s.get("/runs/" + run)} {
		shown.want(http.StatusOK, `.own-turn[data-status=completed]:contains("The build ended.")`).lacks(`[data-role=user]:contains("The build")`)
	}
}

func TestBytesGrowWithTheReply(t *testing.T) {
	s := newSite(t, "")
	streamed := func(paragraphs int) int {
		run := s.submit("go on")
		stream := s.openStream("/stream?"+s.get("/runs/"+run).Find("#main").AttrOr("data-live", ""), "")
		defer stream.Close()
		a := s.claim()
		message, whole := a.emit("", transcript.EventOpening, transcript.Body{}), ""
		stream.until(message)
		stream.bytes = 0
		for i := range paragraphs {
			block := ""
			for _, text := range []string{strings.Repeat("word ", 60), fmt.Sprintf("mark%04d\n\n", i)} {
				a.emit(message, transcript.EventDelta, transcript.Body{Text: text})
				stream.until(strings.TrimSpace(text))
				block += text
			}
			a.emit(message, transcript.EventBlock, transcript.Body{Text: block})
			stream.until("<p>word")
			whole += block
		}
		a.emit(message, transcript.EventMessage, transcript.Body{Text: whole + "finished"})
		stream.until("finished")
		return stream.bytes
	}
	if short, long := streamed(8), streamed(80); long > 11*short {
		t.Errorf("a reply ten times as long took %d bytes against %d", long, short)
	}
}

func TestScriptStream(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("hello")
	// drain reads to the stream's clean end.
	drain := func(e *events) (all string) {
		for last := -1; ; {
			before := e.id
			data, err := e.next()
			if errors.Is(err, io.EOF) {
				return all
			}
			s.must(err)
			if id, err := strconv.Atoi(e.id); e.id != before && (err != nil || id <= last) {
				t.Fatalf("id %q follows %d", e.id, last)
			} else {
				last, all = id, all+data
			}
		}
	}
	untilInput, untilIdle, endless := s.openStream(run+"/events?until=input", ""), s.openStream(run+"/events?until=idle", ""), s.openStream(run+"/events", "")
	a := s.claim()
	request := a.ask(command("make"))
	card := `data-request-id="` + request + `" data-state="pending"`
	if got := drain(untilInput); strings.Count(got, card) != 1 || !strings.Contains(got, `data-status="awaiting_input"`) {
		t.Errorf("until=input gave %s", got)
	}
	if got := drain(s.openStream(run+"/events?until=input&after=0", untilInput.id)); !strings.Contains(got, card) || strings.Contains(got, "hello") {
		t.Errorf("from past the card, until=input gave %s", got)
	}
	s.post("/requests/" + request + "/allow")
	a.emit("", transcript.EventMessage, transcript.Body{Text: "built"})
	a.end(store.Completed, "")
	if got := drain(untilIdle); !strings.Contains(got, "built") || !regexp.MustCompile(`data-run-id="\w+" data-status="completed"`).MatchString(got) {
		t.Errorf("until=idle gave %s", got)
	}
	if got := drain(s.openStream(run+"/events?until=input", "")); strings.Contains(got, card) || !strings.Contains(got, `data-state="allowed"`) {
		t.Errorf("a replay gave %s", got)
	}
	s.get(run + "/events?until=never").want(http.StatusUnprocessableEntity)
	s.get(run + "/events?after=x").want(http.StatusUnprocessableEntity)
	s.get("/runs/run_none/events").want(http.StatusNotFound)

	endless.until("turn-end")
	s.server.Close()
	if _, err := io.ReadAll(endless.lines); err == nil {
		t.Error("a stream that the server's closing cut short ended as if it were complete")
	}
}

func TestIdleTabsMakeNoQueries(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("hello", "kind", "operator")
	a := s.claim()
	a.ask(command("true"))
	var fleet *events
	for _, page := range []string{"run&run=" + run, "overview", "inbox", "tools", "runners", "tickets", "schedules", "fleet"} {
		fleet = s.openStream("/stream?page="+page+"&branch="+a.turn.BranchID+"&dock="+run+"&dock_branch="+a.turn.BranchID, "")
	}
	s.openStream("/runs/"+run+"/events", "")

	db, err := sql.Open("postgres", s.database)
	s.must(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	lastQuery := func() (at time.Time) {
		s.must(db.QueryRow(`SELECT max(query_start) FROM pg_stat_activity
			WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()`).Scan(&at))
		return at
	}
	// The streams' first reads end at some point; anything periodic would never leave a quiet spell.
	for spells := 0; ; spells++ {
		before := lastQuery()
		for range 4 {
			s.get("/inbox/count").want(http.StatusOK, "[data-count='1'] [data-alert]")
			time.Sleep(listPace)
		}
		if lastQuery().Equal(before) {
			break
		} else if spells == 10 {
			t.Fatal("the database is still being queried")
		}
	}
	s.submit("a new run")
	fleet.until("a new run")
}

func TestAReaderThatNeverReadsHoldsNobodyUp(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("hello")
	a := s.claim()
	s.openStream("/runs/"+run+"/events", "")
	reader := s.openStream("/runs/"+run+"/events", "")
	for i := range 40 { // more than a socket's buffers hold
		a.emit("", transcript.EventNotice, transcript.Body{Text: strings.Repeat("<", 64<<10) + fmt.Sprint("mark", i)})
		reader.until(fmt.Sprint("mark", i))
	}
	s.server.Close()
	for deadline := time.Now().Add(writePatience / 2); s.server.streams.Load() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a blocked stream outlived the server")
		}
	}
}
