package handlers

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"operator/store"
)

// asFilled returns what a browser would send for a form that nobody has touched.
func asFilled(form *goquery.Selection) (fields []string) {
	for _, field := range form.Find("[name]").EachIter() {
		value := field.AttrOr("value", field.Text())
		if field.Is("select") {
			value = field.Find("option[selected]").AttrOr("value", field.Find("option").AttrOr("value", ""))
		}
		if !field.Is("button, [type=checkbox]:not([checked]), [type=radio]:not([checked])") {
			fields = append(fields, field.AttrOr("name", ""), value)
		}
	}
	return fields
}

func (s *site) schedule(id string) store.Schedule {
	s.Helper()
	schedule, err := s.store.Schedule(s.Context(), id)
	s.must(err)
	return schedule
}

func asGiven(_ context.Context, run store.CheckedRun) (store.PreparedRun, error) {
	run.Permissions = cmp.Or(run.Permissions, store.ModeAsk)
	return store.PreparedRun{NewRun: run.NewRun}, nil
}

func TestSavingAnUntouchedScheduleChangesNothing(t *testing.T) {
	s := newSite(t, "")
	for _, n := range []struct {
		store.When
		store.NewRun
	}{
		{store.When{Every: "90m"}, store.NewRun{Prompt: "two\nlines", Tool: "gone", Model: "m", Host: "far", Dir: "~", Machine: "attic", Timeout: 1500e6}},
		{store.When{Cron: "0 9 * * *", Zone: "Asia/Tokyo"}, store.NewRun{Kind: store.KindFlow, Prompt: "go", Tool: "plain", Dir: "/other",
			Permissions: store.ModeAll, Worktree: true, DryRun: true, MaxOps: 3, MaxConcurrent: 2, SaveDir: "/out"}},
		{store.When{At: "2101-02-03 04:05:06"}, store.NewRun{Kind: store.KindPlay, Tool: "demo", Playbook: "local", Show: "s",
			Args: map[string]string{"a": "x=y", "b": "two\nlines", "c": ""}}},
	} {
		run, err := n.Check()
		s.must(err)
		was, err := s.store.CreateSchedule(t.Context(), store.NewSchedule{Cron: n.Cron, Every: n.Every, At: n.At, Zone: n.Zone, Run: run}, asGiven)
		s.must(err)
		path := "/schedules/" + was.ID
		s.post(path, asFilled(s.get(path).Find("#edit-schedule"))...).want(http.StatusSeeOther)
		if now := s.schedule(was.ID); !reflect.DeepEqual(now, was) {
			t.Errorf("the schedule was\n%+v\nand is\n%+v", was, now)
		}
	}
}

func TestEditingAScheduleChangesWhatIsSent(t *testing.T) {
	s := newSite(t, "")
	run, _ := store.NewRun{Prompt: "tidy", Tool: "demo", Dir: "/project", Permissions: store.ModeEdits, Worktree: true}.Check()
	schedule, err := s.store.CreateSchedule(t.Context(), store.NewSchedule{Every: "1h", Run: run}, asGiven)
	s.must(err)
	path := "/schedules/" + schedule.ID
	form := s.get(path).Find("#edit-schedule")
	form.Find("[type=checkbox]").RemoveAttr("checked")
	s.post(path, asFilled(form)...).want(http.StatusSeeOther)
	s.post(path, "prompt", "sweep", "cron", "0 9 * * *").want(http.StatusSeeOther)
	s.post(path, "prompt", "lost", "cron", "61 * * * *").want(http.StatusUnprocessableEntity, cause("61"))
	s.post(path, "tool", "nonesuch").want(http.StatusUnprocessableEntity, cause("no tool"))
	s.post(path, "prompt", "").want(http.StatusUnprocessableEntity, cause("empty"))
	s.post("/schedules/sch_none", "name", "x").want(http.StatusNotFound)

	run.Prompt, run.Worktree = "sweep", false
	if now := s.schedule(schedule.ID); !reflect.DeepEqual(now.Run.CheckedRun, run) || now.Name != "tidy" || now.Every != 0 || now.Cron != "0 9 * * *" {
		t.Errorf("the schedule is %+v", now)
	}
}

func TestPagesSayWhenAMachineHasNoRunner(t *testing.T) {
	s := newSite(t, "")
	schedule := "/schedules/" + s.post("/schedules", "prompt", "tidy", "every", "1h").header.Get("Operator-Schedule-Id")
	s.get("/schedules").want(http.StatusOK, `[data-schedule-id] > .green`, `dt:contains("Next")`)
	s.get("/runners").lacks(`[action$="/delete"]`)
	s.post("/machines/local/delete", "confirm", "true").want(http.StatusConflict, cause("alive"))

	s.must(s.store.RemoveRunner(t.Context(), s.runner.ID, store.Stopped))
	for _, path := range []string{"/schedules", schedule, "/tools", "/tickets", "/runners"} {
		s.get(path).want(http.StatusOK, `main .amber:contains("No runner"), main .grey:contains("No runner")`).lacks(`main .green, dt:contains("Next")`)
	}
	s.post("/machines/local/delete").want(http.StatusUnprocessableEntity, cause("1 schedule is disabled"))
	form := s.get("/runners").want(http.StatusOK, `.dialog:contains("1 schedule is disabled")`).Find(`[action="/machines/local/delete"]`)
	s.post("/machines/local/delete", asFilled(form)...).want(http.StatusSeeOther)
	s.get("/runners").lacks("#runners .row")
	s.get(schedule).want(http.StatusOK, `[data-enabled=false]`)
}

func TestAnOpenRunnersPageAgesAHeartbeat(t *testing.T) {
	s := newSite(t, "")
	ctx, stop := context.WithCancel(t.Context())
	var upkeep sync.WaitGroup
	upkeep.Go(func() { s.store.Upkeep(t.TempDir()).Run(ctx) })
	defer upkeep.Wait()
	defer stop()
	stream := s.openStream("/stream?page=runners", "")
	first := regexp.MustCompile(`\d+s old`).FindString(stream.until("s old"))
	for strings.Contains(stream.until("s old"), ">"+first) { // the runner never beats, so nothing is announced
	}
}

func TestARefusedTicketEditKeepsItsTextAndItsVersion(t *testing.T) {
	s := newSite(t, "")
	project := store.Board{Machine: "attic", Dir: "/project"}
	s.must(s.store.SyncTickets(t.Context(), project, func([]store.Ticket) ([]store.Ticket, error) {
		return []store.Ticket{{Name: "a.md", Folder: store.FolderQueue, Text: "<b>theirs</b>", Version: "2"}}, nil
	}))
	tickets, err := s.store.Tickets(t.Context(), project)
	s.must(err)
	page := "/tickets/" + tickets[0].ID
	s.postFrom(page, page, "version", "1", "text", "mine").want(http.StatusServiceUnavailable, cause("No runner"),
		`[open] #edit-ticket textarea:contains("mine")`, `#edit-ticket [name=version][value="1"]`, `#ticket .prose:contains("<b>theirs</b>")`)
}
