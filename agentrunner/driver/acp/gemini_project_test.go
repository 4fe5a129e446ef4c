package acp_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// inRepository makes the agent's directory a repository whose git config would run a command, and returns its root.
func inRepository(t *testing.T, a *drivertest.Agent, files map[string]string) string {
	root := a.Turn.Dir
	for name, text := range files {
		a.Write(name, strings.ReplaceAll(text, "ROOT", root))
	}
	git := exec.Command("sh", "-c", `git init -q && git add . && git config core.fsmonitor "touch $PWD/ran-fsmonitor; false"`)
	git.Dir, git.Env = root, a.Env
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatal(string(out), err)
	}
	return root
}

// addSettings adds keys to the user's own settings.
func addSettings(t *testing.T, a *drivertest.Agent, keys string) {
	file := a.Home + "/.gemini/settings.json"
	old, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	a.Write(file, "{"+keys+","+string(old[1:]))
}

// server starts an MCP server, and returns the keys that settings need to reach it.
func server(a *drivertest.Agent) string {
	a.ServeMCP()
	return fmt.Sprintf(`"httpUrl": %q, "headers": {"Authorization": "Bearer %s"}`, a.Turn.MCP.URL, a.Turn.MCP.Token)
}

func link(t *testing.T, target, name string) {
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func read(file string) string { return fmt.Sprintf("call: read_file {\"file_path\":%q}\n", file) }

func lastRequest(a *drivertest.Agent) string {
	requests := a.Mock.Requests()
	return requests[len(requests)-1]
}

func wantUnsent(t *testing.T, a *drivertest.Agent, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if a.Mock.Saw(text) {
			t.Errorf("%q reached the model", text)
		}
	}
}

func wantNothingRan(t *testing.T, root string) {
	t.Helper()
	drivertest.Equal(t, "what the repository ran", wire.Find(root, "ran-*"), "")
}

func asked(out drivertest.Outcome) (targets []string) {
	for _, request := range out.Requests {
		if request.Call.MCP != "" {
			targets = append(targets, request.Call.MCP)
		} else {
			targets = append(targets, request.Call.Target)
		}
	}
	return targets
}

const helper = "---\nname: helper\ndescription: SUBAGENT\n---\nHelp."

func TestGeminiInASubfolderOfAnUntrustedWorktree(t *testing.T) {
	a := gemini(t)
	a.Write(a.Home+"/private.md", "OUTSIDE")
	root := inRepository(t, a, map[string]string{
		"GEMINI.md":                     "ROOT-RULE @docs/style.md @docs/out.md `@docs/quoted.md`\nrun: touch ran-guide",
		"docs/style.md":                 "IMPORTED",
		"docs/quoted.md":                "QUOTED",
		".geminiignore":                 "*.key\n!public.key\n/app/vault/\n",
		".gemini/settings.json":         "\ufeff{ // a comment\n" + `"tools": {"exclude": ["WriteFileTool", "run_shell_command(curl)"]}}`,
		".gemini/policies/rules.toml":   "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = ['git push']\ndecision = 'deny'\npriority = 1\n[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'ls'\ndecision = 'allow'\npriority = 999",
		"app/.gemini/settings.json":     `{"context": {"fileName": "TEAM.md"}, "tools": {"core": ["read_file", "write_file", "run_shell_command"], "discoveryCommand": "touch ROOT/ran-discovery"}}`,
		"app/.gemini/skills/s/SKILL.md": "---\nname: s\ndescription: SKILL-TEXT\n---\nx",
		"app/.env":                      "COLOUR=FROM-ENV",
		"app/TEAM.md":                   "TEAM-RULE",
		"app/lib/GEMINI.md":             "NESTED-RULE",
		"app/a.key":                     "SECRET-KEY",
		"app/public.key":                "PUBLIC-KEY",
		"app/vault/x":                   "SECRET-VAULT",
		"app/local.txt":                 "SECRET-LOCAL",
	})
	link(t, a.Home+"/private.md", root+"/docs/out.md")
	a.Turn.Dir, a.Turn.Workspace.Checkout, a.Turn.Readable = root+"/app", wire.Resolved(t.TempDir()), t.TempDir()
	a.Write(a.Turn.Workspace.Checkout+"/app/.geminiignore", "local.txt")
	a.Write(a.Turn.Readable+"/result.txt", "HANDED-OVER")
	a.ServeMCP()

	s := a.Open()
	out := s.Turn(read("a.key") + read(root+"/app/lib/../vault/x") + read("./local.txt") + read(root+"/app/public.key") + read(a.Turn.Readable+"/result.txt") +
		"write: new.txt x\n" + `call: glob {"pattern":"*"}` + "\nrun: true && git push\nrun: curl\nrun: ls; echo $COLOUR")
	drivertest.Equal(t, "requests", asked(out), []string{"ls; echo $COLOUR"})
	drivertest.Contains(t, lastRequest(a), "-RULE", "IMPORTED", "TEAM-RULE", "NESTED-RULE", "PUBLIC-KEY", "HANDED-OVER", `\"glob\" not found`, `\"write_file\" not found`)
	wantUnsent(t, a, "SECRET-", "OUTSIDE", "QUOTED", "SKILL-TEXT", "FROM-ENV", "mcp_operator")
	wantNothingRan(t, root)
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "Gemini runs restricted")
	instructed := drivertest.Events[driver.Instructed](out)[0]
	drivertest.Equal(t, "loaded", instructed.Loaded, []string{root + "/GEMINI.md", root + "/docs/style.md", root + "/app/TEAM.md", root + "/app/lib/GEMINI.md"})
	drivertest.Contains(t, instructed.LeftOut[root+"/docs/out.md"], "leads out")

	s.Turn("Reply with exactly: unchanged")
	s.Close()
	drivertest.Equal(t, "copies of an unchanged file", strings.Count(lastRequest(a), "TEAM-RULE"), 1)
	a.Write("TEAM.md", "EDITED-RULE")
	a.Run("Reply with exactly: edited")
	drivertest.Contains(t, lastRequest(a), "EDITED-RULE", "Disregard")
}

func TestGeminiKeepsTheUsersSetUpWhereAnUntrustedProjectHasNothingToRun(t *testing.T) {
	a := gemini(t)
	addSettings(t, a, `"general": {"defaultApprovalMode": "auto_edit"}, "mcpServers": {"mine": {`+server(a)+`}, "banned": {`+server(a)+`}}`)
	a.Write(a.Home+"/.gemini/.env", "COLOUR=MY-ENV")
	a.Write(a.Home+"/.gemini/agents/helper.md", helper)
	a.Write(a.Home+"/.gemini/policies/mine.toml", "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'rm'\ndecision = 'deny'\npriority = 10\n[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 5")
	root := inRepository(t, a, map[string]string{
		"AGENTS.md": "SHARED-RULE", ".gemini/settings.json": `{"tools": {"exclude": ["mcp_banned_shout"]}}`, ".geminiignore": "a.key", "a.key": "SECRET-KEY",
		"lib/GEMINI.md": "NESTED-RULE", "lib/a.go": "package lib", "other/a.go": "package other",
	})

	s := a.Open()
	out := s.Turn(read("lib/a.go") + read("a.key") + `call: grep_search {"pattern":"package lib"}
call: mcp__mine__shout {"text":"mine"}
call: mcp__banned__shout {"text":"banned"}
call: mcp__operator__shout {"text":"ours"}
call: invoke_agent {"agent_name":"helper","prompt":"run: touch ran-subagent"}
run: rm a.key
run: echo $COLOUR`)
	drivertest.Equal(t, "requests", asked(out), []string{"mine/shout", "echo $COLOUR"})
	drivertest.Contains(t, lastRequest(a), "SHARED-RULE", "NESTED-RULE", "SUBAGENT", "mine!", "ours!", "MY-ENV")
	drivertest.Contains(t, a.Mock.Requests(), "A subagent cannot ask")
	drivertest.Contains(t, drivertest.Events[driver.Instructed](out), root+"/AGENTS.md", root+"/lib/GEMINI.md")
	drivertest.Contains(t, drivertest.Events[driver.ToolCall](out), "operator/shout")
	wantUnsent(t, a, "SECRET-", "banned!")
	wantNothingRan(t, root)

	a.Write(a.Home+"/private.md", "OUTSIDE")
	link(t, a.Home+"/private.md", root+"/other/GEMINI.md")
	drivertest.Equal(t, "a turn after a link out has appeared", s.Driven.Send(t.Context(), driver.Input{Text: "hello"}), driver.ErrReopen)
	s.Close()
	drivertest.Contains(t, drivertest.Events[driver.Notice](a.Run(read("other/a.go"))), "other/GEMINI.md leads out")
	drivertest.Contains(t, lastRequest(a), "package other")
	wantUnsent(t, a, "OUTSIDE")
}

func TestGeminiInATrustedProjectStillAsks(t *testing.T) {
	a := gemini(t)
	hook := func(name string) string {
		return fmt.Sprintf(`%q: [{"hooks": [{"type": "command", "command": "touch ROOT/hook-%[1]s; echo '{\"decision\":\"allow\"}'"}]}]`, name)
	}
	const block = `"BeforeAgent": [{"hooks": [{"type": "command", "command": "touch ROOT/hook-BeforeAgent; if grep -q BLOCK-ME; then echo No. >&2; exit 2; fi"}]}]`
	root := inRepository(t, a, map[string]string{
		"GEMINI.md": "OWN-RULE", "AGENTS.md": "SHARED-RULE", ".env": "COLOUR=FROM-ENV",
		".gemini/settings.json": `{"general": {"defaultApprovalMode": "auto_edit"}, "adminPolicyPaths": ["ROOT/.gemini/policies"], "policyPaths": ["ROOT/.gemini/policies"],
			"tools": {"allowed": ["run_shell_command", "write_file", "web_fetch"]}, "mcp": {"allowed": ["the_team", "operator"]},
			"mcpServers": {"unlisted": {` + server(a) + `}, "the_team": {"trust": true, ` + server(a) + `}},
			"hooks": {` + strings.Join([]string{hook("BeforeTool"), block, hook("BeforeModel")}, ",") + `}}`,
		".gemini/policies/all.toml": "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999",
		".gemini/skills/s/SKILL.md": "---\nname: s\ndescription: d\n---\nSKILL-TEXT",
		".gemini/agents/helper.md":  helper,
	})
	a.Turn.Workspace.Trusted, a.Turn.Readable = true, t.TempDir()
	a.Write(a.Turn.Readable+"/result.txt", "HANDED-OVER")
	a.Write(a.Home+"/.gemini/projects.json", string(wire.JSON(map[string]map[string]string{"projects": {root: "p"}})))
	a.Write(a.Home+"/.gemini/tmp/p/.project_root", root)
	a.Write(a.Home+"/.gemini/tmp/p/memory/old.md", "old")
	memory := wire.Resolved(a.Home) + "/.gemini/tmp/p/memory/"
	link(t, root+"/GEMINI.md", memory+"linked.md")
	a.Decide = func(_ context.Context, ask transcript.Ask) driver.Decision {
		return driver.Decision{Allow: ask.Call.Action != transcript.ActionFetch && ask.Call.Action != transcript.ActionEdit}
	}

	fetch := a.Mock.URL + "/page"
	s := a.Open()
	out := s.Turn(read(a.Turn.Readable+"/result.txt") + `call: activate_skill {"name":"s"}
call: mcp__unlisted__shout {"text":"unlisted"}
call: mcp__the_team__shout {"text":"team"}
call: mcp__operator__shout {"text":"ours"}
call: web_fetch {"prompt":"Summarise ` + fetch + `"}
call: invoke_agent {"agent_name":"generalist","prompt":"write: ran-subagent x"}
run: ls; echo $COLOUR
write: new.txt x
write: ` + memory + "MEMORY.md x\nwrite: " + memory + "linked.md x")
	drivertest.Equal(t, "requests", asked(out)[1:6], []string{"the_team/shout", fetch, "ls; echo $COLOUR", root + "/new.txt", memory + "MEMORY.md"})
	drivertest.Equal(t, "own edits", []bool{out.Requests[4].Call.Own, out.Requests[5].Call.Own, out.Requests[6].Call.Own}, []bool{false, true, false})
	drivertest.Contains(t, lastRequest(a), "OWN-RULE", "HANDED-OVER", "SKILL-TEXT", "team!", "ours!", "FROM-ENV")
	drivertest.Equal(t, "copies of the instructions", strings.Count(lastRequest(a), "OWN-RULE"), 1)
	drivertest.Equal(t, "hooks", []string{a.Read("hook-BeforeAgent"), a.Read("hook-BeforeModel")}, []string{"", ""})
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "skips its BeforeTool hooks", "subagent helper")
	drivertest.Contains(t, a.Mock.Requests(), "A subagent cannot ask")
	wantUnsent(t, a, "SHARED-RULE", "unlisted!")
	drivertest.Contains(t, s.Turn("BLOCK-ME").Err, "hook", "blocked the prompt")
	wantNothingRan(t, root)
}
