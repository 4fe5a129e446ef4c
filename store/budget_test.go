package store

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"operator/migrations"
	"operator/store/transcript"
)

func TestBudgetsAsTyped(t *testing.T) {
	for typed, canonical := range map[string]string{
		"$5": "$5", "5usd": "$5", "USD 5": "$5", "5 dollars": "$5", "5$": "$5", "2.50": "$2.50", "$1,200.5": "$1200.50", "$0.002": "$0.002",
		"200k": "200k tokens", "200K Tokens": "200k tokens", "1.5M": "1.5M tokens", "30m tokens": "30M tokens", "1,234,567 tokens": "1234567 tokens",
		"1.1k": "1.1k tokens", "2M and 5usd": "$5, 2M tokens", "$1,000, 200,000 tokens": "$1000, 200k tokens", " None ": "none", "": "",
	} {
		b, err := ParseBudget(typed)
		again, _ := ParseBudget(b.String())
		if err != nil || b.String() != canonical || again != b {
			t.Errorf("%q is %q, %v", typed, b, err)
		}
	}
	for typed, why := range map[string]string{
		"5": "dollars or tokens", "200000": "dollars or tokens", "30m": "dollars or tokens", "1.500": "dollars or tokens", "$5 tokens": "dollars or tokens",
		"2,50": "cannot be read", ".50": "cannot be read", "-$5": "cannot be read", "€5": "cannot be read", "1e9": "cannot be read", "0": "nothing run", "$0": "nothing run",
		"$5, $6": "two amounts", "1.5 tokens": "finer", "$9999999": "too large", strings.Repeat("9", 400) + "k": "too large",
	} {
		if _, err := ParseBudget(typed); CodeOf(err) != Invalid || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), "Write dollars as") {
			t.Errorf("%q gave %v", typed, err)
		}
	}
}

func TestADayBeginsWhereTheClocksSkipMidnight(t *testing.T) {
	_, zone, _ := findZone("America/Sao_Paulo")
	want(t, "the start", midnight(time.Date(2018, 11, 3, 15, 0, 0, 0, zone), 1).Format(time.RFC3339), "2018-11-04T01:00:00-02:00")
}

func (f *fixture) spend(turn Turn, tokens int64, usd *float64) (stops bool) {
	f.t.Helper()
	_, stop, err := f.SaveUsage(f.t.Context(), turn, transcript.Usage{InputTokens: tokens, CostUSD: usd})
	f.ok(err)
	return stop != nil
}

// exhaust ends a turn as its runner would after so many tokens.
func (f *fixture) exhaust(turn Turn, tokens int64) {
	f.t.Helper()
	_, stop, err := f.SaveUsage(f.t.Context(), turn, transcript.Usage{InputTokens: tokens})
	if f.ok(err); stop == nil {
		f.t.Fatalf("%d tokens do not stop the turn", tokens)
	}
	f.ok(f.EndTurn(f.t.Context(), turn, stop.Outcome()))
}

func (f *fixture) wantLedger(lines string) {
	f.t.Helper()
	spent, err := f.Spending(f.t.Context(), "", 2, "")
	f.ok(err)
	var got []string
	for _, line := range spent.Lines {
		text := fmt.Sprint(line.Project(), " ", line.Tool, " ", line.InputTokens+line.OutputTokens)
		if line.CostUSD != nil {
			text += fmt.Sprint(" $", *line.CostUSD)
		}
		got = append(got, text)
	}
	want(f.t, "the ledger", strings.Join(got, "; "), lines)
}

func (f *fixture) warnings(runID, words string) (n int) {
	items, err := f.Items(f.t.Context(), runID, "")
	f.ok(err)
	for _, item := range items {
		if item.Warning && strings.Contains(item.Text, words) {
			n++
		}
	}
	return n
}

func (f *fixture) wantHeld(runID string, cause transcript.Cause) {
	f.t.Helper()
	if f.tryClaim(f.runner) != nil {
		f.t.Fatal("a turn was claimed")
	}
	want(f.t, "what it waits for", f.wantStatus(runID, Queued).Wait.Cause, cause)
}

func tokenBudget(n int64) Terms { return Terms{Budget: Budget{Tokens: n}} }

func TestTheLedgerIsExactAndOutlivesItsRuns(t *testing.T) {
	f := newFixture(t)
	f.create(NewRun{Prompt: "one", Dir: "/app"})
	turn := f.claim()
	f.spend(turn, 100, nil)
	f.wantLedger("app demo 100")
	together(4, func(i int) { f.spend(turn, int64(200+100*(i%2)), new(0.1)) })
	f.spend(turn, 150, nil)
	f.wantLedger("app demo 300 $0.1")
	end := Outcome{Status: Completed, Usage: transcript.Usage{InputTokens: 280, OutputTokens: 40, CostUSD: new(0.3)}}
	f.ok(f.EndTurn(t.Context(), turn, end))
	want(t, "a second end", f.EndTurn(t.Context(), turn, end), ErrLost)
	f.spend(turn, 999, nil)
	f.ok(f.DeleteRun(t.Context(), turn.RunID))
	f.wantLedger("app demo 320 $0.3")

	f.create(NewRun{Prompt: "two", Dir: "/app"})
	turn = f.claim()
	f.spend(turn, 80, new(0.6))
	f.ok(f.RemoveRunner(t.Context(), f.runner.ID, runnerDied))
	want(t, "the cost of a crashed run", *f.wantStatus(turn.RunID, Interrupted).CostUSD, 0.6)
	f.wantLedger("app demo 400 $0.9")

	// The folder turns out to be part of a repository.
	_, err := f.SetDailyBudget(t.Context(), f.state(turn.RunID).Run.ProjectID, BudgetChange{Budget: Budget{USD: 1}})
	f.ok(err)
	_, err = f.Locate(t.Context(), Place{Machine: DefaultMachine, Dir: "/app", Checkout: "/repo"})
	f.ok(err)
	f.wantLedger("repo demo 400 $0.9")
	want(t, "the daily budget", f.state(turn.RunID).Budgets[0].Progress(), "$0.90 of $1")
}

func TestEarlierSpendingIsMigrated(t *testing.T) {
	f := newFixture(t)
	f.create(NewRun{Prompt: "one", Dir: "/app"})
	f.ok(f.EndTurn(t.Context(), f.claim(), Outcome{Status: Completed, Usage: transcript.Usage{InputTokens: 5, OutputTokens: 2, CostUSD: new(0.25)}}))
	f.create(NewRun{Prompt: "live", Dir: "/app"})
	f.spend(f.claim(), 30, nil)
	f.sql(`DROP TABLE spending, budgets; ALTER TABLE runs DROP started_by; DELETE FROM goose_db_version WHERE version_id = 26;
		INSERT INTO deleted_turns (status, tool, cost_usd, ended_at) VALUES ('completed', 'claude', 1.5, now()), ('completed', 'codex', NULL, now())`)
	provider, err := goose.NewProvider(goose.DialectPostgres, f.db.DB, migrations.Files)
	f.ok(err)
	_, err = provider.ApplyVersion(t.Context(), 26, true)
	f.ok(err)
	f.wantLedger("deleted runs claude 0 $1.5; app demo 37 $0.25")
}

func TestABudgetWarnsStopsHoldsAndIsRaised(t *testing.T) {
	f := newFixture(t)
	run := f.create(NewRun{Prompt: "work", Permissions: ModeEdits, Terms: tokenBudget(1000)}).RunID
	turn := f.claim()
	for tokens, warned := range []int{0, 1, 1} {
		want(t, "the order to stop", f.spend(turn, int64(799+tokens), nil), false)
		want(t, "the warnings", f.warnings(run, "80% spent"), warned)
	}
	_, err := f.AddTurn(t.Context(), NewTurn{RunID: run, Prompt: "next", Permissions: ModeEdits})
	f.ok(err)
	f.exhaust(turn, 1000)
	want(t, "the cause", f.wantStatus(run, Interrupted).Cause, transcript.CauseBudget)

	_, err = f.SetRunBudget(t.Context(), run, BudgetChange{Budget: Budget{Tokens: 900}, Continue: true})
	f.refused(err, Conflict, "larger budget")
	for _, turns := range []int{1, 0} { // a double click
		continued, err := f.SetRunBudget(t.Context(), run, BudgetChange{Budget: Budget{Tokens: 2000}, Continue: true})
		f.ok(err)
		want(t, "the runs continued", len(continued), turns)
	}
	turn = f.claim()
	want(t, "the next turn", turn.Prompt+string(turn.Permissions), afterBudget+"edits")
	f.ok(f.EndTurn(t.Context(), turn, Outcome{Status: Completed, Usage: transcript.Usage{OutputTokens: 1000}}))
	f.wantHeld(run, transcript.CauseBudget)
	_, err = f.SetRunBudget(t.Context(), run, BudgetChange{Budget: Budget{None: true}})
	f.ok(err)
	want(t, "the held message", f.claim().Prompt, "next")
}

func TestARaiseSendsNothingUnasked(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Prompt: "work", Terms: tokenBudget(100)}).RunID
	send := func(prompt string) {
		_, err := f.AddTurn(ctx, NewTurn{RunID: run, Prompt: prompt, Delivery: DeliverQueue})
		f.ok(err)
	}
	turn := f.claim()
	send("held by a Stop")
	f.ok(f.StopRun(ctx, run, ""))
	f.ok(f.EndTurn(ctx, turn, Stopped.Outcome()))
	send("other work")
	turn = f.claim()
	send("then push it")
	f.exhaust(turn, 100)
	_, err := f.SetRunBudget(ctx, run, BudgetChange{Budget: Budget{Tokens: 200}})
	f.ok(err)
	want(t, "a turn after a plain raise", f.tryClaim(f.runner), nil)
	_, err = f.SetRunBudget(ctx, run, BudgetChange{Continue: true})
	f.ok(err)
	for _, prompt := range []string{afterBudget, "then push it"} {
		turn = f.claim()
		want(t, "the next turn", turn.Prompt, prompt)
		f.complete(turn, "done")
	}
	want(t, "a further turn", f.tryClaim(f.runner), nil)
}

func TestABudgetHoldsAFixRoundAndStopsAFlows(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	raise := func(run string, tokens int64) {
		t.Helper()
		_, err := f.SetRunBudget(ctx, run, BudgetChange{Budget: Budget{Tokens: tokens}, Continue: true})
		f.ok(err)
	}
	terms := Terms{CheckCommand: "make test", Budget: Budget{Tokens: 100}}
	run := f.create(NewRun{Prompt: "work", Timeout: time.Hour, Terms: terms}).RunID
	turn := f.claim()
	f.spend(turn, 100, nil)
	f.checkedAs(turn, CheckFailed)
	f.wantHeld(run, transcript.CauseBudget)
	f.ok(f.deferTimeouts(ctx))
	f.sql(`UPDATE turns SET created_at = created_at - interval '2 hours'`)
	f.ok(f.timeOutQueued(ctx, run))
	raise(run, 200)
	turn = f.claim()
	want(t, "the round", turn.FixRound, 1)
	f.checkedAs(turn, CheckPassed)
	want(t, "the result", f.wantStatus(run, Completed).Verdict(), CheckPassed)

	run = f.create(NewRun{Kind: KindFlow, Prompt: "goal", Terms: terms}).RunID
	f.complete(f.claim(), `{"ops":[{"id":"a","task":"A"},{"id":"b","task":"B"}]}`)
	f.exhaust(f.claim(), 100)
	f.wantStatus(run, Interrupted)
	raise(run, 200)
	f.complete(f.claim(), "one op")
	f.complete(f.claim(), "the other")
	f.checkedAs(f.claim(), CheckFailed)
	f.exhaust(f.claim(), 100)
	raise(run, 300)
	f.checkedAs(f.claim(), CheckPassed)
	want(t, "the flow's result", f.wantStatus(run, Completed).Verdict(), CheckPassed)
}

func TestWhatCannotGoOnDoesNotWaitForABudget(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.create(NewRun{Prompt: "fix", Worktree: true, Dir: "/app"})
	author := f.changeFile()
	project := f.state(author).Run.ProjectID
	review, err := f.StartReview(ctx, NewReview{RunID: author}, withTree)
	f.ok(err)
	gone := f.create(NewRun{Prompt: "other", Dir: "/app"})
	turns := []Turn{f.claim(), f.claim()}
	_, err = f.SetDailyBudget(ctx, project, BudgetChange{Budget: Budget{Tokens: 100}})
	f.ok(err)
	for _, turn := range turns {
		f.exhaust(turn, 100)
	}
	f.ok(f.WorktreeDiscarded(ctx, review.RunID))
	state := f.state(review.RunID)
	want(t, "the review waits", state.Run.AwaitsBudget(state.Worktree), false)
	want(t, "its advice", strings.HasSuffix(state.Run.Reason, "tokens. Ask for the review again."), true)
	m, err := f.Morning(ctx)
	f.ok(err)
	want(t, "those that wait for a limit", m.Piles[slices.Index(Standings, StandingLimit)].Count, 1)

	f.sql(`UPDATE runs SET pruned = 'Removed.' WHERE id = $1`, gone.RunID)
	continued, err := f.SetDailyBudget(ctx, project, BudgetChange{Budget: Budget{Tokens: 900}, Continue: true})
	f.ok(err)
	want(t, "the runs continued", len(continued), 0)
	_, err = f.SetRunBudget(ctx, gone.RunID, BudgetChange{Continue: true})
	f.refused(err, Conflict, "retention")
}

func TestAnImportedSessionHasItsProjectsBudget(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	place := Place{Machine: DefaultMachine, Dir: "/app"}
	project, err := f.Locate(ctx, place)
	f.ok(err)
	f.ok(f.SetDefaults(ctx, project.ID, Defaults{Terms: tokenBudget(100)}))
	sub, err := f.CreateImported(ctx, Import{TerminalSession: TerminalSession{ID: "s", Tool: "demo", Dir: "/app"}, Place: place, Growth: Growth{Data: []byte("{}"), Hash: "h",
		Turns: []TerminalTurn{{Prompt: "earlier", Outcome: Outcome{Status: Completed}}}}})
	f.ok(err)
	_, err = f.AddTurn(ctx, NewTurn{RunID: sub.RunID, Prompt: "go on"})
	f.ok(err)
	f.exhaust(f.claim(), 100)
}

func TestDollarsOnAToolWithNoPriceAreNoLimit(t *testing.T) {
	f := newFixture(t)
	run := f.create(NewRun{Prompt: "work", Terms: Terms{Budget: Budget{USD: 5}}}).RunID
	want(t, "the warnings before it starts", f.warnings(run, "No price is reported by demo"), 1)
	f.spend(f.claim(), 100, nil)
	want(t, "the warnings", f.warnings(run, "No price"), 1)
	a := f.state(run).Budgets[0]
	want(t, "its progress", a.Progress()+fmt.Sprint(a.Uncounted), "an unknown part of $5[demo]")
}

func TestADailyBudgetHoldsItsProjectUntilMidnight(t *testing.T) {
	f := newFixture(t)
	first := f.create(NewRun{Prompt: "first", Dir: "/app"}).RunID
	turn, project := f.claim(), f.state(first).Run.ProjectID
	f.spend(turn, 50, nil)
	_, err := f.SetDailyBudget(t.Context(), project, BudgetChange{Budget: Budget{Tokens: 100}, Zone: "Mars"})
	f.refused(err, Invalid, "time zone")
	_, err = f.SetDailyBudget(t.Context(), project, BudgetChange{Budget: Budget{Tokens: 100}, Zone: "asia/kathmandu"})
	f.ok(err)
	second := f.create(NewRun{Prompt: "second", Dir: "/app"}).RunID
	f.exhaust(turn, 100)
	f.wantHeld(second, transcript.CauseDailyBudget)
	want(t, "the end of the wait", f.state(second).Run.Wait.Until.UTC().Format(time.TimeOnly), "18:15:00")
	p, err := f.Project(t.Context(), project)
	f.ok(err)
	want(t, "the project's state", p.BudgetState, BudgetUsedUp)
	f.complete(f.start("another project's"), "")

	f.sql(`UPDATE spending SET quarter = quarter - interval '1 day'; UPDATE budgets SET until = until - interval '1 day'`)
	turn = f.claim()
	f.spend(turn, 80, nil)
	want(t, "the new day's warnings", f.warnings(second, "daily budget is 80% spent: 80 of 100 tokens"), 1)
	f.exhaust(turn, 100)
	continued, err := f.SetDailyBudget(t.Context(), project, BudgetChange{Budget: Budget{Tokens: 500}, Continue: true})
	f.ok(err)
	want(t, "the runs continued", len(continued), 2)
	want(t, "the first to go on", f.claim().RunID, first)
}

func TestAFlowGoesOnAfterItsBudget(t *testing.T) {
	f := newFixture(t)
	run := f.create(NewRun{Kind: KindFlow, Prompt: "the goal", Terms: tokenBudget(100)}).RunID
	raise := func(tokens int64) {
		t.Helper()
		_, err := f.SetRunBudget(t.Context(), run, BudgetChange{Budget: Budget{Tokens: tokens}, Continue: true})
		f.ok(err)
	}
	f.exhaust(f.claim(), 100)
	raise(200)
	planner := f.claim()
	f.spend(planner, 100, nil)
	f.complete(planner, diamond)
	f.wantHeld(run, transcript.CauseBudget)
	raise(300)
	f.exhaust(f.claim(), 100)
	want(t, "the cause", f.wantStatus(run, Interrupted).Cause, transcript.CauseBudget)
	raise(400)
	f.wantOps(run, "queued pending pending pending")
}

func TestARunThatAnAgentStartsSpendsItsBudget(t *testing.T) {
	f := newFixture(t)
	parent := f.create(NewRun{Prompt: "parent", Terms: tokenBudget(100)}).RunID
	live := f.claim()
	child := f.create(NewRun{Prompt: "child", StartedBy: parent}).RunID
	turn := f.claim()
	grandchild := f.create(NewRun{Prompt: "grandchild", StartedBy: child, Terms: tokenBudget(9000)}).RunID
	f.spend(live, 60, nil)
	f.exhaust(turn, 40)
	f.wantHeld(grandchild, transcript.CauseBudget)
	f.ok(f.DeleteRun(t.Context(), child))
	f.exhaust(live, 60)
}
