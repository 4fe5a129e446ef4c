package agents

import (
	"os"
	"path/filepath"
	"testing"

	"operator/agentrunner/proc"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

func TestConversations(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[llm]\nmax_concurrent = 32", "claude", "codex")
	studio := w.Studio()
	scenario(t, w, studio, "claude", "questions", answersQuestions)
	scenario(t, w, studio, "claude", "plan", approvesAPlan)
	scenario(t, w, studio, "claude", "background", worksInTheBackground)
	scenario(t, w, studio, "claude", "lapse", runsNoChangedHookAsItCloses)
	scenario(t, w, studio, "claude", "retries", showsRetries)
	scenario(t, w, studio, "claude", "deleted session file", resumesFromTheSnapshot)
	scenario(t, w, studio, "claude", "fork", forksTheSession)
	scenario(t, w, studio, "codex", "fork", forksTheSession)
	scenario(t, w, studio, "claude", "rewind", rewindsTheSession)
	scenario(t, w, studio, "codex", "rewind", rewindsTheSession)
	scenario(t, w, studio, "claude", "review", reviewsWithoutWriting)
	scenario(t, w, studio, "codex", "review", reviewsWithoutWriting)
	scenario(t, w, studio, "demo", "fork", forksByTranscript)
}

// No mode answers a question.
func answersQuestions(u *user) {
	r := u.start(`call: AskUserQuestion {"questions":[`+
		`{"question":"Which colour?","header":"Colour","multiSelect":false,"options":[{"label":"Red","description":"warm"},{"label":"Blue","description":"cold"}]},`+
		`{"question":"Which sizes?","header":"Sizes","multiSelect":true,"options":[{"label":"Small","description":"S"},{"label":"Medium","description":"M"},{"label":"Large","description":"L"}]},`+
		`{"question":"Which name?","header":"Name","multiSelect":false,"options":[{"label":"Alpha","description":"A"},{"label":"Beta","description":"B"}]}]}`,
		"permissions", "all")
	r.card("Which colour?", "Red", "warm", "Which sizes?", "Which name?").
		allow("answer.0", "Blue", "answer.1", "Small", "answer.1", "Large", "answer.2", "Something else")
	contains(u, r.answer(), `"Which colour?"="Blue"`, `"Which sizes?"="Small, Large"`, `"Which name?"="Something else"`)
}

// No mode approves a plan, and approving one grants nothing that it describes.
func approvesAPlan(u *user) {
	r := u.start(lines("call: EnterPlanMode", "write: {plan} Paint the shed", "call: ExitPlanMode", "call: ExitPlanMode", "write: shed.txt red"),
		"permissions", "all")
	first := r.card("Paint the shed")
	equal(u, "the kind of request", first.Ask.Kind, transcript.AskPlan)
	first.deny("Name the colour.")

	second := r.card("Paint the shed")
	u.wantSent("Name the colour.")
	u.post("/runs/"+r.id+"/permissions", "permissions", "ask")
	second.allow()

	write := r.card("shed.txt")
	u.wantNoFile("shed.txt")
	write.allow()
	r.ends(store.Completed)
	u.wantFile("shed.txt", "red\n")
	equal(u, "the record", r.record(), "allowed by mode all, denied, allowed, allowed")
}

func showsRetries(u *user) {
	r := u.start("status: 429")
	r.watch("Retrying (1/")
	contains(u, r.page().Text(), "429 Too Many Requests")
	r.stop()
	equal(u, "the next answer", r.send("Reply with exactly: back").answer(), "back")
}

func resumesFromTheSnapshot(u *user) {
	r := u.start("Reply with exactly: first")
	r.ends(store.Completed)
	r.send("Reply with exactly: second").ends(store.Completed)

	branch := r.state().Branches[0]
	files, _ := filepath.Glob(filepath.Join(u.world.Home, ".claude", "projects", "*", branch.SessionID+".jsonl"))
	equal(u, "the session's files", len(files), 1)
	u.check(os.Remove(files[0]))

	contains(u, u.operator("agent", "-r", branch.ID, "--prompt", "history").Stdout,
		"1. Reply with exactly: first\n2. Reply with exactly: second")
	equal(u, "the session", r.state().Branches[0].SessionID, branch.SessionID)
}

// fork makes a run whose two branches share their first turn, and returns what each then remembers.
func fork(u *user) (main, forked string) {
	r := u.start("Reply with exactly: shared")
	r.ends(store.Completed)
	r.send("Reply with exactly: on the fork", "fork", "1").ends(store.Completed)
	branches := r.state().Branches
	equal(u, "branches", len(branches), 2)
	equal(u, "the branches share a session", branches[0].SessionID == branches[1].SessionID, false)
	return r.send("history", "branch", branches[0].ID).answer(), r.send("history", "branch", branches[1].ID).answer()
}

const sharedHistory = "Earlier prompts:\n\n1. Reply with exactly: shared"

func forksTheSession(u *user) {
	main, forked := fork(u)
	equal(u, "the first branch", main, sharedHistory)
	equal(u, "the fork", forked, sharedHistory+"\n2. Reply with exactly: on the fork")
}

func forksByTranscript(u *user) {
	main, forked := fork(u)
	equal(u, "the first branch", main, sharedHistory)
	contains(u, forked, "1. Reply with exactly: on the fork", "<conversation>", "Reply with exactly: shared")
}

func TestResumeAfterTheStudioIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", "claude", "codex")
	studio := w.Studio()
	var runs []run
	for _, tool := range []string{"claude", "codex"} {
		working := newUser(t, w, studio, tool).start("run: " + longCommand)
		waiting := newUser(t, w, studio, tool).start("run: touch ran")
		working.startLongCommand()
		waiting.card("touch ran")
		runs = append(runs, working, waiting)
	}
	studio.Kill()
	w.WaitNoProcess()

	// A person goes on in a terminal before anyone has noticed the crash.
	const meanwhile = "Reply with exactly: meanwhile"
	for _, r := range []run{runs[0], runs[2]} {
		r.inTerminal("cd "+proc.Quote(r.dir)+" && "+map[string]string{"claude": "claude --resume ", "codex": "codex resume "}[r.tool]+r.state().Branches[0].SessionID, meanwhile)
	}

	studio = studio.Restart()
	for i, r := range runs {
		r.studio = studio
		rig.Eventually(t, "the run's end", func() bool { return r.state().Run.Status.Ended() })
		first := r.ends(store.Interrupted)
		lacks(t, r.record(), "pending")
		contains(t, r.send("history").answer(), first.Prompt)
		r.wantNoFile("ran")
		if i%2 == 0 {
			r.wantPrompts(first.Prompt, "$ "+meanwhile, "history")
			continue
		}
		r.wantPrompts(first.Prompt, "history")
		r.post("/runs/"+r.id+"/delete", "confirm", "true")
		equal(t, "Operator's own sessions on offer", len(r.sessions()), 0)
	}
}
