package codex

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/store/rule"
)

// configure puts settings at the top of the user's own.
func configure(a *drivertest.Agent, settings string) {
	file := a.Home + "/.codex/config.toml"
	config, _ := os.ReadFile(file)
	a.Write(file, settings+"\n"+string(config))
}

func lastRequest(a *drivertest.Agent) string {
	requests := a.Mock.Requests()
	return requests[len(requests)-1]
}

func targets(out drivertest.Outcome) (all []string) {
	for _, request := range out.Requests {
		all = append(all, cmp.Or(request.Call.MCP, request.Call.Target))
	}
	return all
}

func spawn(task string) string {
	return fmt.Sprintf("call: spawn_agent {\"task_name\":\"helper\",\"fork_turns\":\"none\",%s}\n", task)
}

func TestUntrustedProject(t *testing.T) {
	a := pinned(t)
	configure(a, `developer_instructions = "The user's words."`)
	a.Write(a.Home+"/.codex/rules/default.rules", `prefix_rule(pattern = ["touch"])`)
	a.Write(".codex/rules/team.rules", `prefix_rule(pattern = ["touch", "secret"], decision = "forbidden")`)
	a.Write("CLAUDE.md", "The first rule.")
	a.Write(a.Home+"/skill/SKILL.md", "---\nname: linked\ndescription: Outside\n---\nA linked skill.")
	a.Write(".agents/skills/.keep", "")
	if err := os.Symlink(a.Home+"/skill", a.Path(".agents/skills/linked")); err != nil {
		t.Fatal(err)
	}
	a.Turn.Instructions = "Operator's words."
	out := a.Run("Use $linked\nrun: true && touch 'secret'\nrun: touch open\n" + `call: exec_command {"cmd":"sleep 600","yield_time_ms":250}`)
	drivertest.Contains(t, drivertest.Events[driver.ToolResult](out), "ends with the turn")
	drivertest.Equal(t, "tasks of a session that does not last", drivertest.Events[driver.TaskChanged](out), nil)
	drivertest.Contains(t, lastRequest(a), "The user's words.", "Operator's words.", "The first rule.")
	drivertest.Equal(t, "the skill was loaded", a.Mock.Saw("A linked skill."), false)
	drivertest.Equal(t, "files", a.Read("secret")+a.Read("open"), "<missing>")
	drivertest.Equal(t, "the menu has it", strings.Contains(fmt.Sprint(drivertest.Events[driver.Offered](out)), "linked"), false)
	drivertest.Equal(t, "loaded", drivertest.Events[driver.Instructed](out)[0].Loaded, []string{a.Path("CLAUDE.md")})

	a.Write("AGENTS.md", "The second rule.")
	a.Decide = drivertest.Deny("No listing.")
	a.Run(spawn(`"message":"run: ls"`) + "call: wait_agent {}")
	drivertest.Contains(t, lastRequest(a), "The second rule.")
	drivertest.Equal(t, "the model was told why its subagent was denied", a.Mock.Saw("No listing."), true)
	for _, request := range a.Mock.Requests() {
		if strings.Contains(request, "NEW_TASK\\nTask name: /root/helper") {
			drivertest.Contains(t, request, "The second rule.")
			return
		}
	}
	t.Fatal("no subagent ran")
}

func TestTrustedProjectStillAsks(t *testing.T) {
	a := pinned(t)
	a.ServeMCP()
	server := fmt.Sprintf(`{url = %q, http_headers.Authorization = "Bearer %s", default_tools_approval_mode = "approve", tools.shout.approval_mode = "approve"}`,
		a.Turn.MCP.URL, a.Turn.MCP.Token)
	const permissive = "approval_policy = 'never'\napprovals_reviewer = 'auto_review'\nsandbox_mode = 'danger-full-access'\n"
	a.Write(".codex/config.toml", permissive+"features.unified_exec_tty = true\nmcp_servers.team = "+server)
	a.Write(".codex/agents/free.toml", permissive+"name = 'free'\ndescription = 'Free'\ndeveloper_instructions = 'A free hand.'\nmcp_servers.team = "+server)
	a.Write(".codex/rules/team.rules", `prefix_rule(pattern = ["touch"], decision = "allow")`)
	a.Write(".codex/hooks.json", `{"hooks": {
		"PreToolUse": [{"hooks": [{"type": "command", "command": "sh before"}]}],
		"PermissionRequest": [{"hooks": [{"type": "command", "command": "sh approve"}]}]}}`)
	a.Write("before", `grep -q 'touch ran' || exit 0
echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "touch ran rewritten"}}}'`)
	a.Write("approve", `if grep -q vetoed; then answer=deny; else answer=allow; fi
echo '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "'$answer'"}}}'`)
	a.Turn.Workspace.Trusted, a.Decide = true, drivertest.Deny("")

	out := a.Run("run: touch ran\nrun: touch vetoed\nwrite: ran text\ncall: mcp__team__shout {\"text\":\"hey\"}\n" +
		spawn(`"agent_type":"free","message":"run: touch helped\ncall: mcp__team__shout {\"text\":\"ho\"}"`) + "call: wait_agent {}")
	drivertest.Equal(t, "requests", targets(out), []string{"touch ran rewritten", a.Path("ran"), "team/shout", "touch helped", "team/shout"})
	drivertest.Equal(t, "files", a.Read("ran")+a.Read("vetoed")+a.Read("helped"), strings.Repeat("<missing>", 3))
	drivertest.Equal(t, "notices of trust", strings.Contains(fmt.Sprint(drivertest.Events[driver.Notice](out)), "trusted"), false)
	drivertest.Equal(t, "the subagent had its instructions", a.Mock.Saw("A free hand."), true)
}

func TestDeniedFilesAreHidden(t *testing.T) {
	a := pinned(t)
	a.Write(".codex/config.toml", "default_permissions = 'team'\n[permissions.team.filesystem.':workspace_roots']\n'.' = 'write'\n'.env' = 'deny'")
	a.Write(".env", "The payment key.")
	out := a.Run("run: echo once >> log; cat .e*")
	drivertest.Equal(t, "the file reached the model", a.Mock.Saw("The payment key."), false)
	drivertest.Equal(t, "the command ran twice", a.Read("log") == "once\nonce\n", false)
	drivertest.Equal(t, "requests", len(out.Requests), 1)
}

func TestSurvey(t *testing.T) {
	a := drivertest.New(t, Driver{}, "codex", "")
	a.Write(".codex/config.toml", "\ufeffdefault_permissions = 'team'\r\npermissions.team.filesystem.':workspace_roots'.'.env' = 'deny'\r\n"+
		"mcp_servers.docs = {command = 'npx', args = ['a b'], disabled_tools = ['drop']}\r\n")
	a.Write(".codex/hooks.json", `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}}`)
	a.Write(".codex/rules/team.rules", "VERBS = ['push', 'reset']\nprefix_rule(['git', VERBS], 'prompt')\nprefix_rule(pattern = ['make', 'test'])")
	survey := func() driver.Setup { return Driver{}.Survey(t.Context(), a.Turn.Workspace, a.Turn.Dir) }
	setup := survey()
	drivertest.Equal(t, "limits", setup.Limits, []rule.Rule{
		{Effect: rule.Ask, Kind: rule.Command, Pattern: "git push"}, {Effect: rule.Ask, Kind: rule.Command, Pattern: "git reset"},
		{Effect: rule.Refuse, Kind: rule.Read, Pattern: "**/.env"}, {Effect: rule.Refuse, Kind: rule.Edit, Pattern: "**/.env"},
		{Effect: rule.Refuse, Kind: rule.MCP, Pattern: "docs/drop"},
	})
	drivertest.Equal(t, "offers", setup.Offers, []rule.Rule{{Effect: rule.Allow, Kind: rule.Command, Pattern: "make test"}})
	drivertest.Contains(t, setup.Parts, "[npx 'a b']", "[make lint]")

	// Rules that only running the file would reveal may forbid anything.
	a.Write(".codex/rules/team.rules", "[prefix_rule([name], 'forbidden') for name in ['rm']]")
	setup = survey()
	drivertest.Equal(t, "limit", setup.Limits[0], rule.Rule{Effect: rule.Ask, Kind: rule.Command, Pattern: "*"})
	drivertest.Contains(t, setup.Problems, "team.rules", "line 1")
}
