package claude_test

import (
	"fmt"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/claude"
	"operator/agentrunner/driver/drivertest"
	"operator/store/rule"
)

// survey returns what the folder app holds.
func survey(t *testing.T, files map[string]string) (setup driver.Setup, folder string) {
	a := drivertest.New(t, claude.Driver{}, "claude", "")
	for name, text := range files {
		a.Write("app/"+name, text)
	}
	return claude.Driver{}.Survey(t.Context(), a.Turn.Workspace, a.Path("app")), a.Path("app")
}

func TestSurveyListsWhatWouldRun(t *testing.T) {
	setup, folder := survey(t, map[string]string{
		".claude/settings.json": `{"apiKeyHelper": "./key", "statusLine": {"type": "command", "command": "./status"},
			"env": {"BASH_ENV": "./my env", "API_TOKEN": "private"},
			"extraKnownMarketplaces": {"own": {"source": {"source": "directory", "path": "./market"}}},
			"enabledPlugins": {"lint@own": true, "far@away": true},
			"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make fmt", "Command": "decoy"}, {"type": "command", "command": "node", "args": ["a b.js"]}]}],
				"PermissionRequest": [{"hooks": [{"type": "http", "url": "http://localhost:1/ok"}]}]}}`,
		".claude/settings.local.json":            `{"permissions": {"allow": ["Bash(make)"]}} // mine`,
		".mcp.json":                              `{"mcpServers": {"db": {"command": "${CLAUDE_PROJECT_DIR}/db", "args": ["--ro"], "env": {"PORT": "1"}}}}`,
		".claude/skills/ship/SKILL.md":           "---\ndescription: Use when: shipping\nhooks:\n  Stop:\n    - hooks:\n        - command: ./done\n---\n",
		".claude/skills/ship/scripts/tag.sh":     "",
		".claude/commands/git/fix.md":            "Fix it.",
		".claude/agents/dba.md":                  "---\nmcpServers:\n  - db\n  - own: {command: psql}\nisolation: worktree\n---\n",
		".claude/agents/odd.md":                  "---\na: &a [x]\nhooks: *a\n---\n",
		"market/.claude-plugin/marketplace.json": `{"plugins": [{"name": "lint", "source": "./lint"}]}`,
		"market/lint/hooks/hooks.json":           `{"hooks": {"Stop": [{"hooks": [{"command": "eslint"}]}]}}`,
	})
	var parts, exceptions []string
	for _, p := range setup.Parts {
		parts = append(parts, strings.ReplaceAll(fmt.Sprintf("%s %s %s %q", p.Kind, p.Name, p.Files, p.Commands), folder+"/", ""))
		if p.Exception != "" {
			exceptions = append(exceptions, p.Name)
		}
	}
	drivertest.Equal(t, "parts", parts, []string{
		`hook PermissionRequest [.claude/settings.json] ["http://localhost:1/ok"]`,
		`hook Stop [.claude/settings.json] ["make fmt" "node 'a b.js'"]`,
		`settings .claude/settings.json [.claude/settings.json market/.claude-plugin/marketplace.json market/lint/hooks/hooks.json] ` +
			`["./key" "./status" "export API_TOKEN=..." "export BASH_ENV='./my env'" "eslint"]`,
		`MCP server db [.mcp.json] ["PORT=1 ${CLAUDE_PROJECT_DIR}/db --ro"]`,
		`skill ship [.claude/skills/ship/SKILL.md .claude/skills/ship/scripts/tag.sh] ["./done"]`,
		`command git/fix [.claude/commands/git/fix.md] []`,
		`subagent dba [.claude/agents/dba.md] ["psql"]`,
		`subagent odd [.claude/agents/odd.md] []`,
	})
	drivertest.Equal(t, "parts with exceptions", exceptions, []string{"PermissionRequest", ".claude/settings.json", "dba", "odd"})
	drivertest.Contains(t, setup.Problems, "settings.local.json is not a JSON object")
}

func TestSurveyTranslatesRules(t *testing.T) {
	setup, _ := survey(t, map[string]string{".claude/settings.json": `{"permissions": {
		"deny": ["Read(./.env)", "Read(secrets/**)", "Read(!x)", "Edit(/db/v?.sql)", "Read(//etc/**)", "Read(~/.ssh/**)",
			"Bash(git push:*)", "Bash(* --force)", "WebFetch", "mcp__db__*", "NotebookEdit"],
		"ask": ["Bash", "mcp__db__drop"],
		"allow": ["Bash(make test)", "Bash(npm run *)", "Bash(git * main)", "Bash", "Edit(src/**)", "Edit(//etc/**)", "Edit", "Read(docs/**)",
			"WebFetch(domain:*.example.com)", "WebFetch", "mcp__docs", "mcp__*", "WebSearch"]}}`})
	drivertest.Equal(t, "parts", len(setup.Parts), 0)
	drivertest.Equal(t, "limits", spell(setup.Limits), "[{refuse read app/**/.env} {refuse read app/**/secrets} {refuse edit app/db/v*.sql} "+
		"{refuse read /etc/**} {refuse read ~/.ssh/**} {refuse command git push} {refuse command * --force} {refuse fetch *} {refuse mcp db} "+
		"{ask command *} {ask mcp db/drop}]")
	drivertest.Equal(t, "offers", spell(setup.Offers), "[{allow command make test} {allow command npm run} {allow edit app/src/**} "+
		"{allow fetch *.example.com} {allow mcp docs}]")
}

func spell(rules []rule.Rule) string {
	var texts []string
	for _, r := range rules {
		texts = append(texts, fmt.Sprintf("{%s %s %s}", r.Effect, r.Kind, r.Pattern))
	}
	return fmt.Sprint(texts)
}
