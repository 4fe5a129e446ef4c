package agents

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// run is a run that a user follows.
type run struct {
	*user
	id string
}

// card is a pending request, with its text on the run's page.
type card struct {
	store.Request
	user *user
	text string
}

func (u *user) post(path string, fields ...string) rig.Response {
	u.Helper()
	resp := u.studio.Post(path, fields...)
	if resp.Status != http.StatusSeeOther {
		u.Fatalf("POST %s answered %d, want 303: %.2000s", path, resp.Status, strings.Join(strings.Fields(resp.Text()), " "))
	}
	return resp
}

// start submits a prompt for the user's tool and project, unless the fields name others.
func (u *user) start(prompt string, fields ...string) run {
	u.Helper()
	fields = append(slices.Clone(fields), "prompt", prompt, "tool", u.tool, "cwd", u.dir)
	return u.follow(path.Base(u.post("/runs", fields...).Header.Get("Location")))
}

// follow adopts a run, whose transcript is logged if the test fails.
func (u *user) follow(id string) run {
	u.Cleanup(func() {
		if u.Failed() {
			items, _ := u.world.Store().Items(context.Background(), id, "")
			u.Logf("%s:\n%.6000s", id, transcript.Markdown(items))
		}
	})
	return run{u, id}
}

func (r run) send(prompt string, fields ...string) run {
	r.Helper()
	r.post("/runs/"+r.id+"/turns", append([]string{"prompt", prompt}, fields...)...)
	return r
}

func (r run) page() rig.Response {
	r.Helper()
	page := r.studio.Get("/runs/" + r.id)
	equal(r, "the status of the run's page", page.Status, http.StatusOK)
	return page
}

func (r run) state() store.RunState {
	r.Helper()
	state, err := r.world.Store().RunState(r.Context(), r.id)
	r.check(err)
	return state
}

func (r run) turns() []store.Turn {
	r.Helper()
	turns, err := r.world.Store().Turns(r.Context(), r.id)
	r.check(err)
	return turns
}

func (r run) items(typ transcript.EventType) []transcript.Item {
	r.Helper()
	items, err := r.world.Store().Items(r.Context(), r.id, "")
	r.check(err)
	return slices.DeleteFunc(items, func(item transcript.Item) bool { return item.Type != typ })
}

// record lists the run's requests by state, with who granted the automatic ones.
func (r run) record() string {
	r.Helper()
	var states []string
	for _, item := range r.items(transcript.EventRequest) {
		state := string(item.Request.State)
		if item.Request.Automatic {
			state += " by " + item.Request.DecidedBy
		}
		states = append(states, state)
	}
	return strings.Join(states, ", ")
}

// rest waits until the run has ended or needs a person.
func (r run) rest() (state store.RunState) {
	r.Helper()
	rig.Eventually(r, "a card or the run's end", func() bool {
		state = r.state()
		return state.Run.Status.Ended() || len(state.Requests) > 0
	})
	return state
}

// ends waits for the run to end with a status and no further card, and returns its last turn.
func (r run) ends(status store.Status) store.Turn {
	r.Helper()
	if state := r.rest(); state.Run.Status != status {
		r.Fatalf("the run is %s (%s), want %s", state.Run.Status, state.Run.Reason, status)
	}
	turns := r.turns()
	return turns[len(turns)-1]
}

// answer waits for the run to complete, and returns its last answer.
func (r run) answer() string {
	r.Helper()
	return r.ends(store.Completed).Result
}

// card waits for the next card, which must show each of the texts.
func (r run) card(texts ...string) card {
	r.Helper()
	state := r.rest()
	if len(state.Requests) == 0 {
		r.Fatalf("the run ended as %s (%s), want a card with %q", state.Run.Status, state.Run.Reason, texts)
	}
	c := card{Request: state.Requests[0], user: r.user}
	shown := r.page().Find(`[data-request-id="` + c.ID + `"][data-state="pending"]`)
	if c.text = shown.Text(); shown.Length() == 0 {
		r.Fatalf("the page has no card for %+v", c.Ask)
	}
	contains(r, c.text, texts...)
	return c
}

func (c card) allow(fields ...string) {
	c.user.Helper()
	c.user.post("/requests/"+c.ID+"/allow", fields...)
}

func (c card) deny(reason string) {
	c.user.Helper()
	c.user.post("/requests/"+c.ID+"/deny", "reason", reason)
}

func (r run) stop() {
	r.Helper()
	r.post("/runs/" + r.id + "/stop")
	equal(r, "the reason", r.ends(store.Cancelled).Reason, store.Stopped.Reason)
}

// watch reads the run's stream until the texts have come, each in a later message than the one before.
func (r run) watch(texts ...string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), rig.Patience)
	defer cancel()
	resp, err := r.studio.Client.Do(r.studio.Request(http.MethodGet, "/runs/"+r.id+"/events?until=idle").WithContext(ctx))
	r.check(err)
	defer resp.Body.Close()
	stream := bufio.NewScanner(resp.Body)
	stream.Buffer(nil, 1<<20)
	for message := ""; len(texts) > 0; {
		if !stream.Scan() {
			r.Fatalf("the stream ended without %q: %v", texts[0], stream.Err())
		}
		if message += stream.Text(); stream.Text() == "" {
			if strings.Contains(message, texts[0]) {
				texts = texts[1:]
			}
			message = ""
		}
	}
}

// longCommand lasts until it is ended, and leaves its process id in the project.
const longCommand = "echo $$ > pid && exec sleep 600"

// startLongCommand allows longCommand, and returns its process id once it runs.
func (r run) startLongCommand() (pid int) {
	r.Helper()
	r.card(longCommand).allow()
	rig.Eventually(r, "the command to start", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(r.world.Read(r.path("pid"))))
		return pid > 0
	})
	equal(r, "the command is running", gone(pid), false)
	return pid
}

func gone(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
