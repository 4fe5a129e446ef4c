package store

import (
	"fmt"
	"testing"
	"time"

	"operator/store/rule"
	"operator/store/transcript"
)

func TestFoldersJoinTheirProjectOnceARunnerHasLooked(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	runs := []string{f.create(NewRun{Prompt: "a", Dir: "/app/api"}).RunID, f.create(NewRun{Prompt: "b", Dir: "/app"}).RunID}
	part, err := f.ProjectAt(ctx, Place{Machine: DefaultMachine, Dir: "/app/api"})
	f.ok(err)
	for effect, text := range map[rule.Effect]string{rule.Allow: "make test", rule.Refuse: "git push"} {
		_, err := f.AddRules(ctx, part.ID, effect, text, "test")
		f.ok(err)
	}
	dirs, err := f.Unlocated(ctx, DefaultMachine)
	f.ok(err)
	for _, dir := range dirs {
		_, err := f.Locate(ctx, Place{Machine: DefaultMachine, Dir: dir, Checkout: "/app"})
		f.ok(err)
	}
	runs = append(runs, f.create(NewRun{Prompt: "c", Dir: "/app/api"}).RunID)

	projects, err := f.Projects(ctx)
	f.ok(err)
	want(t, "projects", len(projects), 1)
	for _, id := range runs {
		run, _ := f.Run(ctx, id)
		want(t, "the project of "+run.Title, run.ProjectID, projects[0].ID)
	}
	rules, err := f.RulesFor(ctx, runs[1])
	f.ok(err)
	want(t, "the rules that spread", fmt.Sprint(rules), "[git push]")
}

func TestADangerousCallIsRememberedOnlyAsARefusal(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	run := f.create(NewRun{Prompt: "tidy", Permissions: ModeAll}).RunID
	call := transcript.Call{Action: transcript.ActionCommand, Target: "rm -rf .", Warning: "It removes everything."}
	req, err := f.OpenRequest(ctx, f.claim(), NewRequest{ID: NewID("req"), Ask: transcript.Ask{Kind: transcript.AskPermission, Call: call}, Passes: ModeAsk, Timeout: time.Hour})
	f.ok(err)
	_, err = f.Decide(ctx, req.ID, Decision{Allow: true, Remember: ForRun, Rule: "rm"})
	f.refused(err, Invalid, "dangerous")
	for range 2 { // as from a double click
		_, err = f.Decide(ctx, req.ID, Decision{Remember: ForRun, Rule: "rm -rf"})
		f.ok(err)
	}
	rules, err := f.RulesFor(ctx, run)
	f.ok(err)
	want(t, "the rules", fmt.Sprintf("%d %s", len(rules), rules[0].Effect), "1 refuse")
}

func TestTrustGoesOnlyToWhatWasShown(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	p, err := f.Locate(ctx, Place{Machine: DefaultMachine, Dir: "/app", Checkout: "/app"})
	f.ok(err)
	shown, now := Survey{Files: []BoundFile{{Path: ".mcp.json", Hash: "1"}}}, Survey{Files: []BoundFile{{Path: ".mcp.json", Hash: "2"}}}
	f.refused(f.TrustProject(ctx, p.ID, now, shown.Digest()), Conflict, "changed")
	review, err := f.Review(ctx, p.ID, now)
	f.ok(err)
	want(t, "trust", review.Trust, Untrusted)
}
