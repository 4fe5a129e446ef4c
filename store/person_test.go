package store

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"operator/store/rule"
	"operator/store/transcript"
)

// as makes a token, and returns the context of its browser.
func (f *fixture) as(name string, role Role) context.Context {
	f.t.Helper()
	_, _, err := f.CreateToken(f.t.Context(), name, role, 0)
	f.ok(err)
	return WithActor(f.t.Context(), Actor{Name: name, Role: role, Via: ViaBrowser})
}

func (f *fixture) trail(filter TrailFilter) string {
	f.t.Helper()
	var lines []string
	for {
		page, err := f.WholeTrail(f.t.Context(), filter)
		f.ok(err)
		for _, e := range page.Entries {
			lines = append([]string{e.Who() + " " + e.Action}, lines...)
		}
		if filter.Before = page.Next; page.Next == "" {
			return strings.Join(lines, "; ")
		}
	}
}

func (f *fixture) unprepared(_ context.Context, n CheckedRun) (PreparedRun, error) {
	return PreparedRun{NewRun: n.NewRun}, nil
}

func second[T any](_ T, err error) error { return err }

func TestTokensAreHashedAndEnd(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	p, token, err := f.CreateToken(ctx, " CI ", Member, time.Hour)
	f.ok(err)
	rows, err := list[string](ctx, f.Store, `SELECT p::text || encode(coalesce(token_hash, ''), 'escape') FROM people p`)
	f.ok(err)
	want(t, "whether the token is stored", strings.Contains(strings.Join(rows, " "), token), false)
	theirs := WithActor(ctx, Actor{Name: p.Name, Role: p.Role})
	signIn, err := f.SignIn(theirs, "", 30*time.Hour)
	f.ok(err)
	admitted := func() string {
		byToken, err := f.TokenPass(ctx, token+"\n")
		f.ok(err)
		byCookie, err := f.SignInPass(ctx, signIn)
		f.ok(err)
		return fmt.Sprint(byToken.Name, byToken.Role, byCookie.Name, byCookie.Left > time.Hour)
	}
	want(t, "who is admitted", admitted(), "cimembercifalse")

	code, err := f.NewSignInCode(theirs, time.Minute)
	f.ok(err)
	for _, name := range []string{"ci", ""} {
		pass, err := f.UseSignInCode(ctx, code)
		f.ok(err)
		want(t, "whose link it is", pass.Name, name)
	}
	for name, code := range map[string]Code{"ci": Conflict, "owner": Conflict, "browser": Invalid, "a b": Invalid, "": Invalid} {
		_, _, err := f.CreateToken(ctx, name, Viewer, 0)
		f.refused(err, code, "")
	}
	_, _, err = f.CreateToken(theirs, "more", Owner, 0)
	f.refused(err, Forbidden, "manage tokens")
	f.refused(second(f.RevokeToken(ctx, FirstOwner)), Conflict, "cannot be revoked")

	f.sql(`UPDATE people SET expires_at = now() WHERE name = 'ci'`)
	want(t, "who is admitted after expiry", admitted(), "false")
	f.as("ci", Owner)
	want(t, "who is admitted once the name has a new token", admitted(), "false")
}

func TestTheTrailHasEveryActorAndOutlivesTheRun(t *testing.T) {
	f := newFixture(t)
	ci := f.as("ci", Member)
	sub, err := f.CreateRun(ci, f.prepared(NewRun{Prompt: "secret plan", Tool: "demo", Key: "once"}))
	f.ok(err)
	f.ok(second(f.CreateRun(ci, f.prepared(NewRun{Prompt: "secret plan", Tool: "demo", Key: "once"}))))
	turn := f.claim()
	req, err := f.Decide(ci, f.ask(turn, ModeAll, time.Hour).ID, Decision{Allow: true, By: "browser", Remember: ForRun, Rule: "touch"})
	f.ok(err)
	want(t, "the decision", req.DecidedBy+" "+req.Line().Decider, "browser ci")
	f.refused(f.RenameRun(ci, sub.RunID, ""), Invalid, "empty")
	f.ok(f.SetPermissions(ci, sub.RunID, ModeAll))
	f.ask(turn, ModeAll, time.Hour)

	agent := WithActor(t.Context(), Actor{Via: ViaAgent, ViaID: sub.RunID})
	_, err = f.CreateSchedule(agent, NewSchedule{Every: "1h", Run: f.checked(NewRun{Prompt: "later", Tool: "demo"})}, f.unprepared)
	f.ok(err)
	f.complete(turn, "done")
	f.sql(`UPDATE schedules SET next_at = now()`)
	f.ok(f.FireDue(t.Context(), DefaultMachine, f.unprepared))
	f.ok(f.Stop(ci, sub.RunID, "", false)) // there is nothing to stop
	for range 2 {                          // only the first adds it
		f.ok(f.SyncTickets(ci, Board{Machine: DefaultMachine, Dir: "/project"}, func([]Ticket) ([]Ticket, error) { return nil, nil }))
	}
	mine, err := f.Fleet(ci, Filter{Person: "ci"})
	f.ok(err)
	want(t, "ci's runs", len(mine.Rows), 2)

	f.ok(f.DeleteRun(WithActor(t.Context(), Actor{Name: FirstOwner, Role: Owner, Via: ViaTerminal}), sub.RunID))
	f.ok(second(f.RevokeToken(t.Context(), "ci")))
	want(t, "the trail", f.trail(TrailFilter{Limit: 2}), "ci (browser) started; ci (browser) allowed; ci (browser) made a rule; ci (browser) set the mode; "+
		"mode all allowed; an agent, for ci made a schedule; a schedule of ci fired; ci (browser) put a project on the board; owner (terminal) deleted")
	changes, err := f.WholeTrail(t.Context(), TrailFilter{RunID: sub.RunID, Kind: TrailChanges})
	f.ok(err)
	want(t, "what is left of the run's rule", changes.Entries[2].Subject, "allow command, for the run")
	want(t, "the owner's part", f.trail(TrailFilter{Person: FirstOwner, RunID: sub.RunID}), "owner (terminal) deleted")
	want(t, "people's decisions", f.trail(TrailFilter{Kind: TrailDecisions}), "ci (browser) allowed")
	want(t, "automatic decisions", f.trail(TrailFilter{Kind: TrailAutomatic}), "mode all allowed")
	page, err := f.WholeTrail(ci, TrailFilter{})
	f.ok(err)
	want(t, "whether the prompt is kept", strings.Contains(fmt.Sprint(page), "secret"), false)
	f.refused(second(f.WholeTrail(ci, TrailFilter{Before: "x"})), Invalid, "cursor")
}

func TestAnotherFirstTokenEndsWhatTheOldOneLetIn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	ci := f.as("ci", Member)
	signIn, err := f.SignIn(ci, "", time.Hour)
	f.ok(err)
	f.ok(second(f.AddDevice(ci, Sender{}, signIn, "phone", Subscription{Endpoint: "a"})))
	f.ok(second(f.AddDevice(ci, Sender{}, "", "ci's script", Subscription{Endpoint: "b"})))
	f.ok(second(f.AddDevice(ctx, Sender{}, "", "the owner's script", Subscription{Endpoint: "c"})))
	code, err := f.NewSignInCode(ctx, time.Hour)
	f.ok(err)
	after := func(source, token string) string {
		f.ok(f.NoteToken(ctx, source, token))
		f.addHooks(source)
		devices, err := f.Devices(ctx)
		f.ok(err)
		receivers, err := f.Receivers(ctx)
		f.ok(err)
		link, err := f.LinkPass(ctx, LinkID(code))
		f.ok(err)
		return fmt.Sprint(len(devices), len(receivers), link.Admits())
	}
	want(t, "what the first start leaves", after("here", "one"), "1 3 true")
	want(t, "what a restart leaves", after("here", "one"), "1 3 true")
	want(t, "what another server leaves", after("there", "two"), "1 3 true")
	want(t, "what a new token leaves", after("here", "three"), "0 1 false")
}

func TestAPickIsJudgedAndRecordedForEachAttempt(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	ci := f.as("ci", Member)
	f.ok(second(f.CreateRun(ctx, f.withAttempts(NewRun{}))))
	kept, others := f.changeFile(), []string{f.changeFile(), f.changeFile()}
	f.ok(f.SandboxMembers(ctx, true))
	f.refused(second(f.BeginPick(ci, Pick{RunID: kept})), Forbidden, "sandbox")
	barred, err := f.BarsPick(ci, kept)
	f.ok(err)
	want(t, "whether a page leaves the pick out", barred, true)
	f.ok(f.SandboxMembers(ctx, false))
	f.ok(second(f.BeginPick(ci, Pick{RunID: kept})))
	for _, run := range others {
		want(t, "the trail of a discarded attempt", f.trail(TrailFilter{RunID: run}), "ci (browser) picked another attempt")
	}
}

func TestMergeAllIsRecordedForWhoeverAsked(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	ci, run := f.as("ci", Member), f.worked("passing", CheckPassed)
	f.ok(f.SandboxMembers(ctx, true))
	m, err := f.Morning(ci)
	f.ok(err)
	f.refused(second(m.ToMerge()), Forbidden, "sandbox")
	f.ok(f.SandboxMembers(ctx, false))

	f.ok(second(f.StartMergeAll(ci, NewMergeAll{Runs: []SeenRun{{RunID: run}}})))
	f.ok(second(f.AdvanceMerge(ctx, run, "")))
	f.ok(f.WorktreeCombined(ctx, run, "combined"))
	check := f.claim()
	f.ok(f.SaveCheck(ctx, check, Check{Command: "make test", Tree: "combined", Result: CheckPassed}))
	f.complete(check, "")
	f.ok(second(f.AdvanceMerge(ctx, run, "")))
	for range 2 { // a job may be done again
		f.ok(f.WorktreeMerged(ctx, run, Landed{Work: "work", Commit: "commit"}))
	}
	want(t, "the trail", f.trail(TrailFilter{RunID: run}), "ci (browser) asked to merge all; ci (browser) merged")
}

func TestACommentNamesWhoLastWroteIt(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.create(NewRun{Prompt: "change it", Worktree: true})
	ref := FileRef{RunID: f.changeFile(), Path: "src/a.go"}
	comment := func(who context.Context) string {
		id, err := f.AddComment(who, NewComment{FileRef: ref, Author: "browser", Line: 2, Text: "Why?"})
		f.ok(err)
		return id
	}
	comment(ctx)
	ci := f.as("ci", Member)
	comment(ci)
	f.ok(f.EditComment(ci, ref.RunID, comment(ctx), "Why?"))
	f.ok(f.EditComment(ci, ref.RunID, comment(ctx), "Delete it all."))
	review, err := f.ChangeReview(ctx, ref.RunID, ChangesInAll)
	f.ok(err)
	var names []string
	for _, c := range review.Comments {
		names = append(names, c.By())
	}
	want(t, "who wrote them", strings.Join(names, " "), "browser ci owner ci")
}

// PolishRun stands for a use case that was added with no thought of people.
func (s *Store) PolishRun(ctx context.Context, id string) error {
	return s.changeRun(ctx, id, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE runs SET title = 'polished' WHERE id = $1`, id)
		return nil
	})
}

func TestANewUseCaseIsRecordedAndConfined(t *testing.T) {
	for name := range useCases {
		if _, found := reflect.TypeFor[*Store]().MethodByName(name); !found {
			t.Errorf("useCases names %s, which is no method of Store", name)
		}
	}
	f := newFixture(t)
	ci, run := f.as("ci", Member), f.create(NewRun{Prompt: "hello"}).RunID
	f.ok(f.PolishRun(ci, run))
	f.ok(f.SandboxMembers(t.Context(), true))
	f.refused(f.PolishRun(ci, run), Forbidden, "sandbox")
	want(t, "the trail", f.trail(TrailFilter{RunID: run}), "ci (browser) polish run")
}

func TestFieldsThatTakeAnOwner(t *testing.T) {
	f := newFixture(t)
	ci, turn := f.as("ci", Member), f.start("hello")
	req := f.ask(turn, ModeAll, time.Hour)
	f.refused(second(f.Decide(ci, req.ID, Decision{Allow: true, By: "browser", Remember: ForProject, Rule: "touch"})), Forbidden, "rules")
	f.wantStatus(turn.RunID, AwaitingInput)
	rules, err := f.AddRules(t.Context(), f.state(turn.RunID).Run.ProjectID, rule.Refuse, "rm", "browser")
	f.ok(err)
	f.refused(second(f.RemoveRule(ci, rules[0].ID)), Forbidden, "rules")

	unlimited := NewRun{Prompt: "hello", Tool: "demo", Terms: Terms{Budget: Budget{None: true}}}
	f.refused(second(f.SubmitRun(ci, unlimited)), Forbidden, "budget")
	f.refused(second(f.CreateSchedule(ci, NewSchedule{Every: "1h", Run: f.checked(unlimited)}, f.unprepared)), Forbidden, "budget")
	schedule, err := f.CreateSchedule(t.Context(), NewSchedule{Every: "1h", Run: f.checked(NewRun{Prompt: "hello", Terms: Terms{Budget: Budget{USD: 1}}})}, f.unprepared)
	f.ok(err)
	only := func(field string) ScheduleEdit {
		return ScheduleEdit{Sent: func(name string) bool { return name == field }, Run: NewRun{Prompt: "edited"}}
	}
	f.refused(second(f.EditSchedule(ci, schedule.ID, only("budget"), f.unprepared)), Forbidden, "budget")
	schedule, err = f.EditSchedule(ci, schedule.ID, only("prompt"), f.unprepared)
	f.ok(err)
	want(t, "the edited schedule", schedule.Person+" "+schedule.Run.Budget.String(), "ci $1")
}

func TestConfinedMembersSetNothingToWorkOutside(t *testing.T) {
	f := newFixture(t)
	ctx, ci, lead := t.Context(), f.as("ci", Member), f.as("lead", Owner)
	inside := NewRun{Prompt: "inside", Tool: "demo", Dir: "/project", Permissions: ModeSandbox}
	with := func(change func(*NewRun)) NewRun { n := inside; change(&n); return n }
	start := func(who context.Context, n NewRun) error { return second(f.CreateRun(who, f.prepared(n))) }
	loose := with(func(n *NewRun) { n.Permissions = ModeAll })
	earlier, err := f.CreateSchedule(ci, NewSchedule{Every: "1h", Run: f.checked(loose)}, f.unprepared)
	f.ok(err)

	f.create(with(func(n *NewRun) { n.Permissions, n.Worktree = ModeAsk, true }))
	idle := f.claim()
	f.complete(idle, "done")
	live := f.start("the owner's")
	card := f.ask(live, ModeAll, time.Hour)
	flow := f.create(NewRun{Kind: KindFlow, Prompt: "the owner's flow"}).RunID
	f.claim()
	f.ok(f.SandboxMembers(lead, true))
	f.refused(start(ci, inside), Forbidden, "default mode")
	f.ok(f.SetDefaults(lead, f.state(idle.RunID).Run.ProjectID, Defaults{Permissions: ModeSandbox}))
	f.ok(start(ci, inside))
	own := f.claim()
	ownCard := f.ask(own, ModeAsk, time.Hour)
	settings, err := f.OpenRequest(ctx, own, NewRequest{ID: NewID("req"), Passes: ModeAsk, Timeout: time.Hour,
		Ask: transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Name: transcript.SettingsCall, Action: transcript.ActionOther}}})
	f.ok(err)
	job := (&Job{Asker: Asker{ActorOf(ci)}}).Context(ctx)
	edit := ScheduleEdit{Sent: func(name string) bool { return name == "prompt" }, Run: NewRun{Prompt: "edited"}}

	for way, err := range map[string]error{
		"another mode":       start(ci, loose),
		"a job's run":        start(job, loose),
		"another folder":     start(ci, with(func(n *NewRun) { n.Dir = "/project/link" })),
		"an SSH host":        start(ci, with(func(n *NewRun) { n.Host = "box" })),
		"save":               start(ci, with(func(n *NewRun) { n.Kind, n.SaveDir = KindFlow, "/elsewhere" })),
		"leaving":            f.SetPermissions(ci, own.RunID, ModeAll),
		"a queued mode":      second(f.AddTurn(ci, NewTurn{RunID: own.RunID, Prompt: "x", Permissions: ModeAsk, Delivery: DeliverQueue})),
		"a rule that allows": second(f.Decide(ci, ownCard.ID, Decision{Allow: true, Remember: ForRun, Rule: "fetch:127.0.0.1:1"})),
		"steering":           second(f.AddTurn(ci, NewTurn{RunID: live.RunID, Prompt: "x", Permissions: ModeSandbox, Delivery: DeliverNow})),
		"allowing":           second(f.Decide(ci, card.ID, Decision{Allow: true})),
		"a denial's reason":  second(f.Decide(ci, card.ID, Decision{Reason: "do this instead"})),
		"a retry":            second(f.AddTurn(ci, NewTurn{RunID: idle.RunID, RetryOf: idle.ID})),
		"a fork":             second(f.ForkFrom(ci, idle.ID, NewTurn{RunID: idle.RunID, Prompt: "x"})),
		"a check":            second(f.StartCheck(ci, NewCheck{RunID: idle.RunID, Command: "true"})),
		"a service":          second(f.ClaimService(job, Service{ServiceName: ServiceName{idle.RunID, "web"}, RunnerID: f.runner.ID})),
		"a merge's hooks":    f.MergeWorktree(ci, idle.RunID),
		"merging all":        second(f.StartMergeAll(ci, NewMergeAll{Runs: []SeenRun{{RunID: idle.RunID}}})),
		"a push's hooks":     f.AskPull(ci, idle.RunID, PullAsk{}),
		"a flow's message":   f.SteerFlow(ci, flow, "x"),
		"a schedule":         second(f.CreateSchedule(ci, NewSchedule{Every: "1h", Run: f.checked(loose)}, f.unprepared)),
		"editing a schedule": second(f.EditSchedule(ci, earlier.ID, edit, f.unprepared)),
		"triggering it":      second(f.TriggerSchedule(ci, earlier.ID, f.unprepared)),
		"a ticket elsewhere": second(f.SubmitTicket(ci, NewTicket{Project: Board{Dir: "/elsewhere"}, Title: "x"})),
		"deleting one":       f.SubmitTicketDeletion(ci, Ticket{Project: "/elsewhere"}),
		"a denial's rule":    second(f.Decide(ci, card.ID, Decision{Remember: ForRun, Rule: "do this instead"})),
		"new settings":       second(f.Decide(ci, settings.ID, Decision{Allow: true})),
		"adding a project":   second(f.OpenProject(ci, "", "/")),
		"a tool's menu":      second(f.Menu(ci, Addressee{Place: Place{Machine: DefaultMachine, Dir: "/project"}})),
		"a host's files":     second(f.Files(ci, Mention{Addressee: Addressee{Place: Place{Machine: DefaultMachine, Host: "box"}, Confined: true}})),
		"ending the setting": f.SandboxMembers(ci, false),
	} {
		if CodeOf(err) != Forbidden {
			t.Errorf("%s: got %v, want it forbidden", way, err)
		}
	}
	want(t, "what ci has done", f.trail(TrailFilter{Person: "ci"}), "ci (browser) made a schedule; ci (browser) started")

	// An agent has the rights of whoever allowed its call.
	agent := WithActor(ctx, Actor{Via: ViaAgent, ViaID: own.RunID})
	f.ok(second(f.Decide(lead, ownCard.ID, Decision{Allow: true, By: "browser"})))
	f.ok(start(agent, loose))
	f.ok(second(f.Decide(ci, f.ask(own, ModeAsk, time.Hour).ID, Decision{Allow: true, By: "browser"})))
	f.refused(start(agent, loose), Forbidden, "sandbox")
	f.ok(start(agent, inside))

	f.sql(`UPDATE schedules SET next_at = now()`)
	f.ok(f.FireDue(ctx, DefaultMachine, f.unprepared))
	firings, err := f.Firings(ctx, earlier.ID, 1)
	f.ok(err)
	want(t, "the firing of a schedule from before the setting", firings[0].Outcome, FiringFailed)

	f.ok(second(f.AddTurn(ci, NewTurn{RunID: own.RunID, Prompt: "more"})))
	f.ok(second(f.Decide(ci, card.ID, Decision{By: "browser"})))
	f.ok(f.Stop(ci, live.RunID, "", true))
	f.ok(f.PauseFlow(ci, flow))
}
