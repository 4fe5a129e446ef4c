//go:build linux

package agents

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// nightTicket is a ticket, what its model does after the everyday commands, and the turns that should come of that.
type nightTicket struct {
	name, tool string
	script     []string
	turns      string
}

const question = `call: AskUserQuestion {"questions":[{"question":"Which currency?","header":"Currency","multiSelect":false,` +
	`"options":[{"label":"Euro","description":"EUR"},{"label":"Yen","description":"JPY"}]}]}`

// nightTickets are in the order that they start. The three that are in the middle of something hold every slot until the restart.
func nightTickets() []nightTicket {
	breaks := func(name string, inRound ...string) []string {
		return slices.Concat([]string{"run: echo broken > src/" + name, "--- fix ---"}, inRound, []string{"run: echo works > src/" + name})
	}
	return []nightTicket{
		{"mid-reply", "codex", []string{"slow: 600", "--- rest ---", "run: CI=1 make test"}, "shutdown, continued"},
		{"fails-once", "codex", breaks("fails-once"), "completed, round 1"},
		{"plain-a", "gemini", nil, "completed"},
		{"limit", "codex", []string{"limit: 3", "run: CI=1 make test"}, "usage_limit, continued"},
		{"question", "claude", []string{"--- rest ---", question}, "shutdown, continued"},
		{"fails-always", "claude", []string{"run: echo broken > src/fails-always"}, "completed, round 1, round 2"},
		{"fails-too", "claude", breaks("fails-too"), "completed, round 1"},
		{"mid-check", "claude", []string{`run: echo 'if mkdir ~/once; then touch waiting; sleep 600; fi' > tests/slow.sh`}, "shutdown, continued"},
		{"mid-round", "claude", breaks("mid-round", "run: touch waiting && exec sleep 600", "--- rest ---"), "completed, shutdown, continued"},
		{"plain-b", "claude", nil, "completed"},
		{"plain-c", "claude", nil, "completed"},
		{"plain-d", "claude", nil, "completed"},
	}
}

func (k nightTicket) text(place int) string {
	return lines(slices.Concat([]string{"# " + k.name, "",
		"run: echo begun >> src/" + k.name + ".log && make test 2>&1 | tail -5",
		fmt.Sprintf("write: .github/workflows/%s.yml name: job %d", k.name, place),
		"run: CI=1 make test"}, k.script)...) + "\n"
}

// story tells a run's turns by what began or cut each.
func (r run) story() string {
	var told []string
	for _, turn := range r.turns() {
		switch {
		case turn.Cause != "":
			told = append(told, string(turn.Cause))
		case turn.Continues != "":
			told = append(told, "continued")
		case turn.FixRound > 0:
			told = append(told, fmt.Sprint("round ", turn.FixRound))
		default:
			told = append(told, string(turn.Status))
		}
	}
	return strings.Join(told, ", ")
}

// TestOvernight leaves twelve tickets to the sandbox, with no card clicked, and restarts Operator under them as a service manager would.
func TestOvernight(t *testing.T) {
	soakOnly(t)
	t.Parallel()
	pinned.System(t, "make")
	tickets := nightTickets()
	w := rig.New(t, rig.Config("drain_timeout = \"1s\"\n[llm]\nmax_concurrent = 3"), rig.Tools("claude", "codex", "gemini"), rig.Speed(2))
	u := newUser(t, w, w.Studio(), "claude")
	needSandbox(t, w)
	u.write("Makefile", "test:\n\t@for t in tests/*.sh; do sh $$t || exit 1; done; echo all passed\n")
	u.write("tests/words.sh", "! grep -r broken src\n")
	u.write("src/app", "works\n")
	u.write(".gitignore", "waiting\n")
	u.write(store.ProjectFile, `check = "make test"`)
	u.commit()
	u.operator("project", "trust", "--yes")
	u.operator("project", "set", "--permissions", "sandbox", "--request-timeout", "never")
	for i, k := range tickets {
		u.write(fmt.Sprintf(".tickets/queue/20300131-09%02d-FIX-%s.md", i, k.name), k.text(i))
	}

	runs := u.launch(tickets)
	// Waiting for each in turn gives a busy machine its time.
	for _, name := range []string{"plain-a", "fails-always", "fails-too"} {
		runs[name].ends(store.Completed)
	}
	for _, name := range []string{"mid-check", "mid-round"} {
		rig.Eventually(t, name+" to be under way", func() bool { return w.Exists(filepath.Join(runs[name].workspace(), "waiting")) })
	}
	contains(t, runs["mid-reply"].output(), "all passed")
	asked := runs["question"].card("Which currency?")
	equal(t, "a ticket behind those", runs["plain-b"].state().Run.Status, store.Queued)

	u.studio.Signal(syscall.SIGTERM)
	u.studio.Wait().Want(0)
	equal(t, "a ticket while nothing serves", runs["mid-round"].state().Run.Wait.Cause, transcript.CauseNoRunner)
	u.studio = u.studio.Restart()

	for _, k := range tickets {
		r := runs[k.name]
		r.rest()
		equal(t, "the turns of "+k.name, r.story(), k.turns)
		equal(t, "how often "+k.name+" was begun", w.Read(filepath.Join(r.workspace(), "src", k.name+".log")), "begun\n")
		contains(t, r.output(), "all passed")
		for _, item := range r.items(transcript.EventRequest) {
			if req := item.Request; !req.Automatic && k.name != "question" {
				t.Errorf("%s had a card: %+v", k.name, req)
			}
		}
	}
	again := runs["question"].card("Which currency?")
	equal(t, "the question is asked anew", again.ID != asked.ID, true)

	page := u.wantMorning(map[store.Standing]int{store.StandingReady: 10, store.StandingCheckFailed: 1, store.StandingNeedsYou: 1})
	said := u.operator("morning").Stdout
	for _, left := range []struct{ name, row, note string }{
		{"fails-always", "[data-group=check-failed] [data-check=failed][data-next=continue]", "make test: exit status 2"},
		{"question", "[data-group=needs-you] [data-status=awaiting_input][data-next=answer]", "Which currency?"},
	} {
		contains(t, page.Find(left.row).Text(), left.name, left.note)
		contains(t, said, runs[left.name].id, left.note)
	}
	equal(t, "the passing rows", page.Find("[data-group=ready] [data-check=passed]").Length(), 10)

	var fields []string
	page.Find("#merge-ready [type=hidden]").Each(func(_ int, field *goquery.Selection) {
		fields = append(fields, field.AttrOr("name", ""), field.AttrOr("value", ""))
	})
	u.post("/morning/merge", fields...)
	for _, k := range tickets {
		if k.name != "question" && k.name != "fails-always" {
			rig.Eventually(t, k.name+" to land", func() bool {
				done, _ := filepath.Glob(u.path(".tickets/completed/*-" + k.name + ".md"))
				return done != nil
			})
			u.wantFile("src/"+k.name+".log", "begun\n")
			contains(t, w.Read(u.path(".github/workflows/"+k.name+".yml")), "name: job")
		}
	}
	rig.Eventually(t, "the end of Merge all", func() bool { return u.studio.Get("/morning").Find("#merge-all[data-active]").Length() == 0 })
	u.wantMorning(map[store.Standing]int{store.StandingDone: 10, store.StandingCheckFailed: 1, store.StandingNeedsYou: 1})
	u.wantNoFile("src/fails-always", "src/question.log")
	u.wantFile("src/mid-round", "works\n")
}

// launch starts the tickets of other tools one by one, works the queue with the user's, and returns their runs by title.
func (u *user) launch(tickets []nightTicket) map[string]run {
	var listed []store.Ticket
	u.operator("ticket", "list", "--json").Decode(&listed)
	for i, k := range tickets {
		if k.tool != u.tool {
			u.post(path.Join("/tickets", listed[i].ID, "launch"), "tool", k.tool)
		}
	}
	u.post("/tickets/work", "project", u.dir, "tool", u.tool)
	u.operator("ticket", "list", "--json").Decode(&listed)
	runs := map[string]run{}
	for _, k := range listed {
		runs[k.Title] = u.follow(k.RunID)
	}
	return runs
}

// wantMorning checks every count of the command and of the page, which it returns.
func (u *user) wantMorning(counts map[store.Standing]int) rig.Response {
	u.Helper()
	var morning store.Morning
	u.operator("morning", "--json").Decode(&morning)
	page := u.studio.Get("/morning")
	for _, standing := range store.Standings {
		equal(u, "the command's "+standing.Label(), morning.Pile(standing).Count, counts[standing])
		equal(u, "the page's "+standing.Label(), page.Find("#count-"+string(standing)).AttrOr("data-count", "0"), fmt.Sprint(counts[standing]))
	}
	return page
}
