package agents

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"operator/agentrunner/proc"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// unasked is how each CLI is given a prompt in a terminal, with leave to act on it.
var unasked = map[string]string{
	"claude": "claude --allowedTools Bash,Write -p",
	"codex":  "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox",
	"gemini": "gemini --yolo -p",
}

func (u *user) inShell(command, prompt string) string {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), "/bin/sh", "-c", command+" "+proc.Quote(prompt))
	cmd.Dir, cmd.Env = u.dir, append(u.world.Env[:len(u.world.Env):len(u.world.Env)], "GEMINI_CLI_NO_RELAUNCH=true", "GEMINI_CLI_TRUST_WORKSPACE=true")
	output, err := cmd.CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// inTerminal goes on with a session by its own resume command, made to take one prompt.
func (u *user) inTerminal(resume, prompt string) string {
	u.Helper()
	if strings.Contains(resume, " --resume ") {
		resume += " -p"
	}
	return u.inShell("cd / && "+strings.Replace(resume, "codex resume", "codex exec --skip-git-repo-check resume", 1), prompt)
}

// wantPrompts checks the transcript's prompts, with a $ before those from a terminal, and that the turns agree.
func (r run) wantPrompts(want ...string) {
	r.Helper()
	var shown, stored []string
	mark := map[transcript.Role]string{transcript.RoleTerminal: "$ "}
	for _, item := range r.items(transcript.EventPrompt) {
		shown = append(shown, mark[item.Role]+item.Text)
	}
	for _, turn := range r.turns() {
		stored = append(stored, mark[turn.Role]+turn.Prompt)
	}
	equal(r, "the prompts", strings.Join(shown, " | "), strings.Join(want, " | "))
	equal(r, "the turns", strings.Join(stored, " | "), strings.Join(want, " | "))
}

// Each agent does all of this as a second account.
func TestTheTerminalBothWays(t *testing.T) {
	t.Parallel()
	clis := withGemini("claude", "codex")
	w := newWorld(t, "", clis...)
	other := filepath.Join(w.Home, "other's home")
	w.Write(filepath.Join(other, "codex", "config.toml"), w.Read(filepath.Join(w.Home, ".codex", "config.toml")))
	accounts := map[string]string{"claude": `env CLAUDE_CONFIG_DIR="$HOME/other's home/claude" `, "codex": `CODEX_HOME=~/"other's home/codex" `,
		"gemini": `GEMINI_CLI_HOME="$HOME/other's home" `}
	w.Write(filepath.Join(other, ".gemini", "settings.json"), w.Read(filepath.Join(w.Home, ".gemini", "settings.json")))
	w.Write(filepath.Join(other, ".gemini", "policies", "broken.toml"), "[[rule")
	w.Write(filepath.Join(w.ConfigDir, "tools", "gemini.json"), fmt.Sprintf(`{"tool_name": "gemini", "protocol": "acp", "command_template": %q}`, accounts["gemini"]+"gemini --acp"))
	for cli, command := range map[string]string{"claude": "claude", "codex": "codex app-server"} {
		w.Write(filepath.Join(w.ConfigDir, "tools", cli+"-work.json"), fmt.Sprintf(
			`{"tool_name": "%s-work", "protocol": %[1]q, "command_template": %q, "detection": {"program": %[1]q}}`, cli, accounts[cli]+command))
	}
	studio := w.Studio()
	for _, cli := range clis {
		tool := map[string]string{"claude": "claude-work", "codex": "codex-work", "gemini": "gemini"}[cli]
		scenario(t, w, studio, tool, "import", func(u *user) {
			const first, second, third = "run: echo $((6*7))\nwrite: a.txt one", "Reply with exactly: second", "Reply with exactly: third"
			u.inShell(accounts[cli]+unasked[cli], first)
			r := imports(u, first)

			resume := r.page().Find("[data-terminal-command]").Text()
			u.inTerminal(resume, second)
			contains(u, r.send("history", "keep_open", "true").answer(), "write: a.txt one", "2. "+second)
			r.wantPrompts("$ "+first, "$ "+second, "history")
			if cli == "gemini" { // what follows is the same for every agent, and Gemini is slow to start
				contains(u, r.page().Text(), "broken.toml")
				return
			}

			equal(u, "the session is open", r.state().Branches[0].Open, true)
			if cli == "codex" {
				u.post(r.page().Find("#p-facts form:contains('Close the session')").AttrOr("action", ""))
				rig.Eventually(u, "the session's close", func() bool { return !r.state().Branches[0].Open })
			}
			if said := u.inTerminal(resume, third); cli == "codex" {
				contains(u, said, "sandbox: workspace-write")
			}
			rig.Eventually(u, "the terminal's turn", func() bool { r.page(); return len(r.turns()) == 4 })
			equal(u, "the turns marked on the page", r.page().Find("[data-terminal-turn]").Length(), 3)
			contains(u, r.send("history").answer(), "4. "+third)
			r.wantPrompts("$ "+first, "$ "+second, "history", "$ "+third, "history")

			turns := r.turns()
			u.post("/runs/"+r.id+"/rewind", "turn", turns[4].ID, "confirm", "true")
			r.send("Reply with exactly: after a rewind").answer()
			u.wantSent(third, "after a rewind")
			u.post("/runs/"+r.id+"/rewind", "turn", turns[2].ID, "confirm", "true")
			equal(u, "whether a later turn of the terminal's is rewound", r.items(transcript.EventPrompt)[3].Rewound, true)
		})
	}
}

func (u *user) sessions() (found []store.TerminalSession) {
	u.Helper()
	u.check(json.Unmarshal([]byte(u.operator("import", "--list", "--json").Stdout), &found))
	return found
}

// imports finds the project's one session, and imports it by command and page at once.
func imports(u *user, prompt string) run {
	found := u.sessions()
	equal(u, "the sessions", len(found), 1)
	equal(u, "the session's tool", found[0].Tool, u.tool)
	equal(u, "its title", found[0].Title, transcript.Headline(prompt, 200))
	id := found[0].ID
	u.check(filepath.WalkDir(u.world.Home, func(name string, _ os.DirEntry, _ error) error {
		if strings.HasSuffix(name, id+".jsonl") || strings.HasSuffix(name, id[:8]+".jsonl") {
			u.world.Write(name, u.world.Read(name)+"{\"type\":\"user\",\"mess\n[7]\n{\"type\":5,\"payload\":null,\"message\":{\"content\":3}}\n")
		}
		return nil
	}))

	sessions := u.post("/projects", "cwd", u.dir).Header.Get("Location") + "/sessions"
	contains(u, u.studio.Get(sessions).Find(`[data-session-id="`+id+`"]`).Text(), found[0].Title)
	command := u.world.StartCommand(u.world.Command("import", id[:18]))
	r := u.follow(path.Base(u.post(sessions, "session", id).Header.Get("Location")))
	equal(u, "the command's run", command.Wait().Stdout, r.id+"\n")
	equal(u, "the sessions left", len(u.sessions()), 0)

	contains(u, r.answer(), "The tool said")
	calls := r.items(transcript.EventResult)
	equal(u, "the calls", len(calls), 2)
	equal(u, "the command", calls[0].Call.Summary(), "Run echo $((6*7))")
	equal(u, "its folder", calls[0].Call.Dir, u.dir)
	contains(u, calls[0].Text, "42")
	contains(u, calls[1].Call.Diff, "+one")
	equal(u, "the files changed", strings.Join(r.state().Files, " "), u.path("a.txt"))
	return r
}
