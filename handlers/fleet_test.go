package handlers

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"operator/store"
	"operator/store/transcript"
)

func TestOverviewCountsEveryRunAndLinksToThem(t *testing.T) {
	s := newSite(t, "")
	s.get("/").want(http.StatusOK, `[data-count-of=running][data-count="0"]`)
	for i := range 10 {
		s.submit("fails")
		s.claim().end([]store.Status{store.Failed, store.TimedOut, store.Interrupted}[i%3], "")
	}
	s.submit("fails its check")
	checked := s.claim()
	s.must(s.store.SaveCheck(t.Context(), checked.turn, store.Check{Command: "make test", Result: store.CheckFailed}))
	checked.end(store.Completed, "")
	s.submit("asks")
	s.claim().ask(command("ls"))
	running := s.submit("runs")
	s.claim()
	for range 52 {
		s.submit("waits")
	}
	overview := s.get("/").want(http.StatusOK, "[data-run-id="+running+"]", `a:contains("44 more")`)
	for name, want := range map[string]int{"needs-you": 1, "running": 1, "queued": 52, "failed": 10, "check-failed": 1} {
		count := overview.want(http.StatusOK, fmt.Sprintf(`a[data-count-of=%s][data-count="%d"]`, name, want)).Find("[data-count-of=" + name + "]")
		listed := 0
		for link, more := count.Attr("href"); more; {
			page := s.get(link).want(http.StatusOK)
			listed += page.Find("#runs [data-run-id]").Length()
			link, more = page.Find("[rel=next]").Attr("href")
		}
		if listed != want {
			t.Errorf("the count of %s leads to %d runs, want %d", name, listed, want)
		}
	}
	s.get("/fleet").want(http.StatusOK, "#runs [data-status=awaiting_input] + [data-status=running] + [data-status=queued]")
	s.get("/fleet?only=some").want(http.StatusUnprocessableEntity, cause("needs-you"))
	s.get("/fleet?period=1y").want(http.StatusUnprocessableEntity, cause("7d"))
}

func TestCostsOutlastTheirRunAndSayWhatTheyLeaveOut(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("work")
	s.must(s.store.EndTurn(t.Context(), s.claim().turn, store.Outcome{Status: store.Completed, Usage: transcript.Usage{CostUSD: new(1.25)}}))
	s.get("/").want(http.StatusOK, `#charts b:contains("$1.25")`).lacks(`:contains("no price")`)
	s.post("/runs/"+run+"/turns", "prompt", "more").want(http.StatusSeeOther)
	s.must(s.store.Withdraw(t.Context(), run, s.post("/runs/"+run+"/turns", "prompt", "never").header.Get(turnHeader)))
	s.claim().end(store.Failed, "")
	s.get("/").want(http.StatusOK, `#charts [aria-label^="Turns over 24 hours: 2 "]`)
	s.get("/fleet").want(http.StatusOK, `[data-run-id]:contains("$1.25+"):contains("no price")`)
	s.must(s.store.DeleteRun(t.Context(), run))
	s.get("/").want(http.StatusOK, `#charts b:contains("$1.25")`, `#charts:contains("1 failed"):contains("no price: 1 turn of demo")`,
		`#charts [aria-label^="Turns over 24 hours: 2 "]`)
}

func TestARunWhoseRequestExpiredIsNotGreen(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("work")
	s.must(s.store.EndTurn(t.Context(), s.claim().turn, store.Outcome{Status: store.Completed, Cause: transcript.CauseRequestExpired}))
	s.get("/fleet").want(http.StatusOK, `[data-status=completed] .amber:contains("expired")`).lacks("#runs .green")
	s.post("/runs/"+run+"/turns", "prompt", "again").want(http.StatusSeeOther)
	s.claim().end(store.Completed, "")
	s.get("/fleet").want(http.StatusOK, "[data-status=completed] .green")
}

func TestAHitLinksToWhereItsItemOpens(t *testing.T) {
	s := newSite(t, "")
	run, a := s.submit("work"), s.claim()
	item := a.emit("", transcript.EventOpening, transcript.Body{})
	opened, err := s.store.Run(t.Context(), run)
	s.must(err)
	a.emit(item, transcript.EventMessage, transcript.Body{Text: "A Heron flew"})
	a.end(store.Completed, "")
	link := "/runs/" + run + "?at=" + strconv.FormatInt(opened.LastSeq, 10) + "&branch=" + a.turn.BranchID + "&mark=Heron#p-" + item
	s.get("/fleet?q=heron").want(http.StatusOK, `[data-run-id][href="`+link+`"]`)
	s.get("/fleet?q=heron&project=/elsewhere").want(http.StatusOK).lacks("#runs [data-run-id]")
	s.get(link).want(http.StatusOK, "#p-"+item)
}
