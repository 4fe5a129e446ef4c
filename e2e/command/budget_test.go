package command

import (
	"net/http"
	"testing"

	"operator/store"
)

func TestBudgetsFromCommandsAndPages(t *testing.T) {
	w := world(t)
	w.Run("agent", "demo", "--budget", "5", "x").Want(2, "dollars or tokens")
	w.Run("agent", "demo", "--budget", "", "x").Want(2, "a shell")
	w.Run("project", "set", "--budget", "10 tokens").Want(0)
	run := w.Run("agent", "demo", "--permissions", "all", "Say nothing, since this is longer than the budget.\nrun: touch late").
		Want(1, "budget is used up", "operator ctl budget").ID("run")
	equal(t, "whether a command ran past the budget", w.Exists("late"), false)
	w.Run("agent", "-r", run, "history").Want(1, "budget is used up", "operator ctl budget")
	agents := w.Command("ctl", "budget", run, "none")
	agents.Env = append(agents.Env, "OPERATOR_AGENT=1")
	w.StartCommand(agents).Wait().Want(1, "Only a person")

	studio := w.Studio()
	stopped := studio.Submit("slow: 60")
	w.WaitStatus(stopped, store.Interrupted)
	raise := studio.Get("/runs/" + stopped).Find("form[data-budget=used_up]")
	wantText(t, "the offer", raise.Text(), "Raise and continue")
	equal(t, "the answer to an ambiguous amount", studio.Post(raise.AttrOr("action", ""), "budget", "5000").Status, http.StatusUnprocessableEntity)
	studio.Act(raise.AttrOr("action", ""), "budget", "5k", "continue", "true")
	w.WaitStatus(stopped, store.Completed)

	w.Write("work", "old\n")
	w.Commit()
	attempt := w.Run("agent", "slow: 60", "--attempts", "demo").Want(1, "To raise the budget").ID("run")
	equal(t, "the offers", studio.Get("/runs/"+attempt).Find("form[data-budget]").Length(), 1)
	w.Run("ctl", "discard", attempt, "--yes").Want(0)
	equal(t, "the offers once it is discarded", studio.Get("/runs/"+attempt).Find("form[data-budget]").Length(), 0)

	w.Run("project", "budget", "20", "tokens", "--zone", "UTC").Want(0, "of 20 tokens today (UTC), used up")
	held := studio.Submit("Reply with exactly: late", "budget", "none")
	w.Run("ctl", "status", held).Want(0, "queued", "until midnight", "operator project budget")
	equal(t, "the marks on the list of projects", studio.Get("/projects").Find("#projects [data-budget=used_up]").Length(), 1)
	studio.Act(studio.Get("/").Find("#spending form").AttrOr("action", ""), "daily_budget", "$5")
	w.WaitStatus(held, store.Completed)
	wantText(t, "the run", studio.Get("/runs/"+held).Find("[data-budget-gap]").Text(), "No price is reported by demo")

	var spent store.Spending
	if w.Run("spending", "--json").Want(0).Decode(&spent); len(spent.Lines) == 0 || spent.Lines[0].InputTokens == 0 || spent.Lines[0].CostUSD != nil {
		t.Fatalf("the spending is %+v", spent)
	}
	equal(t, "an unknown cost", studio.Get("/").Find("#spending [data-tool=demo] td:last-child").Text(), "")
	w.Run("spending").Want(0, "demo", "leaves out what has no price: demo")
}
