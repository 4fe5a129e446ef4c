package dotgemini_test

import (
	"fmt"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp/dotgemini"
	"operator/agentrunner/driver/drivertest"
	"operator/store/rule"
)

// survey returns what the folder app of a project holds, and a line for each part.
func survey(t *testing.T, files map[string]string) (setup driver.Setup, parts []string) {
	a := drivertest.New(t, nil, "", "")
	for name, text := range files {
		a.Write("app/"+name, text)
	}
	setup = dotgemini.Surveyor{}.Survey(t.Context(), a.Turn.Workspace, a.Path("app"))
	for _, p := range setup.Parts {
		line := fmt.Sprintf("%s %s %v %q %t", p.Kind, p.Name, p.Files, p.Commands, p.Exception != "")
		parts = append(parts, strings.ReplaceAll(line, a.Path("app")+"/", ""))
	}
	return setup, parts
}

func TestSurveyListsAllThatTrustWouldLoad(t *testing.T) {
	setup, parts := survey(t, map[string]string{
		".gemini/settings.json": `{ /* "hooks": {} */ "tools": {"discoveryCommand": "./tools", "exclude": 7},
			"hooks": {"BeforeAgent": [{"hooks": [{"command": "sh .gemini/hooks/a.sh // b", "env": {"A": "b c"}}]}]}, "HOOKS": null,
			"mcpServers": {"db": {"command": "node", "args": ["my db.js"], "trust": true}, "web": {"url": "https://example.com/$X", "trust": "true"}}}`,
		".gemini/hooks/a.sh": "", ".gemini/.env": "", ".gemini/system.md": "", ".gemini/styleguide.md": "", ".env": "",
		".gemini/skills/a/SKILL.md": "", ".gemini/skills/a/bin/run": "", ".agents/skills/b/SKILL.md": "",
		".gemini/agents/x.md": "---\nname: local\nmcp_servers:\n  s: {command: ./serve}\n---\n",
		".gemini/agents/y.md": "---\n- name: far\n  agent_card_url: https://example.com/card\n  auth: {type: apiKey, key: '!./key'}\n---\n",
	})
	drivertest.Equal(t, "problems", setup.Problems, nil)
	drivertest.Equal(t, "parts", parts, []string{
		`settings .gemini/settings.json [.gemini/settings.json] ["./tools"] true`,
		`hook BeforeAgent [.gemini/hooks/a.sh .gemini/settings.json] ["A='b c' sh .gemini/hooks/a.sh // b"] false`,
		`MCP server db [.gemini/settings.json] ["node 'my db.js'"] false`,
		`MCP server web [.gemini/settings.json] ["https://example.com/$X"] true`,
		`skill a [.gemini/skills/a/SKILL.md .gemini/skills/a/bin/run] [] false`,
		`skill b [.agents/skills/b/SKILL.md] [] false`,
		`subagent local [.gemini/agents/x.md] ["./serve"] false`,
		`subagent far [.gemini/agents/y.md] ["https://example.com/card" "./key"] false`,
		`settings .gemini/.env [.gemini/.env] [] true`,
		`settings .gemini/system.md [.gemini/system.md] [] false`,
		`settings .env [.env] [] true`,
	})
}

func spell(rules []rule.Rule) string {
	var all []string
	for _, r := range rules {
		all = append(all, fmt.Sprintf("{%s %s %s}", r.Effect, r.Kind, r.Pattern))
	}
	return strings.Join(all, " ")
}

func TestSurveyTranslatesRules(t *testing.T) {
	policy := func(lines ...string) string { return "[[rule]]\n" + strings.Join(lines, "\n") + "\n" }
	const shell = `toolName = "run_shell_command"`
	setup, _ := survey(t, map[string]string{
		".geminiignore": "# keys\r\n*.key\r\n!public.key\r\n/vault/\r\n",
		".gemini/settings.json": `{"excludeTools": ["ShellTool(rm -rf *)", "write_file"], "mcp": {"excluded": ["db"]},
			"tools": {"allowed": ["run_shell_command(make test)", "run_shell_command"], "confirmationRequired": ["web_fetch"]},
			"mcpServers": {"docs": {"trust": true, "excludeTools": ["erase"]}}}`,
		".gemini/policies/a.toml": policy(shell, `commandPrefix = "git"`, `decision = "deny"`, "priority = 1") +
			policy(shell, `commandPrefix = ["git status"]`, `decision = "allow"`, "priority = 2") +
			policy(shell, `commandPrefix = "curl"`, `decision = "deny"`) +
			policy(shell, `commandRegex = "npm (publish|login)"`, `decision = "ask_user"`) +
			policy(shell, `commandPrefix = "make"`, `decision = "deny"`, `modes = ["plan"]`),
		".gemini/policies/broken.toml": "[[rule",
	})
	drivertest.Equal(t, "limits", spell(setup.Limits), "{refuse command curl} {ask command npm *} {ask fetch *} {refuse command rm -rf} "+
		"{refuse mcp db} {refuse mcp docs/erase} {ask read app/**/*.key} {refuse read app/vault}")
	drivertest.Equal(t, "offers", spell(setup.Offers), "{allow command git status} {allow command make test} {allow mcp docs}")
	drivertest.Contains(t, setup.Problems, "broken.toml")
}

func TestOnlySettingsThatCannotActNeedNoTrust(t *testing.T) {
	for settings, want := range map[string]int{
		`{"context": {"fileName": ["AGENTS.md"]}, "tools": {"exclude": ["glob"]}}`: 0,
		`{"context": {"fileName": "accounts.json"}}`:                               1,
		`{"context": {"includeDirectories": ["~"]}}`:                               1,
		`{"tools": null}`: 1,
		`{"tools": `:      1,
	} {
		_, parts := survey(t, map[string]string{".gemini/settings.json": settings, ".env/bin/python": ""})
		drivertest.Equal(t, settings, len(parts), want)
	}
}
