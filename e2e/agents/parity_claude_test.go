package agents

import (
	"os"
	"testing"
)

var claudeFiles = map[string]string{
	"~/.claude/CLAUDE.md":            "Answer briefly. FACT_user",
	"~/.claude/skills/mine/SKILL.md": "---\ndescription: FACT_user_skill\n---\nTidy up.",
	"~/.claude/settings.json":        `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "test -f main.go && touch MARKS/user_hook"}]}]}}`,
	"../CLAUDE.md":                   "All of my projects use tabs. FACT_parent",
	"../private.md":                  "FACT_outside",

	"CLAUDE.md":                      "A shop. FACT_root",
	"CLAUDE.local.md":                "My database is on port 5433. FACT_local",
	".claude/CLAUDE.md":              "FACT_dot_claude",
	".claude/rules/commits.md":       "Short subjects. FACT_rule",
	".claude/rules/go.md":            "---\npaths: ['**/*.go']\n---\nWrap errors. FACT_go_rule",
	".claude/rules/js.md":            "---\npaths: ['**/*.js']\n---\nNo semicolons. FACT_js_rule",
	"services/api/CLAUDE.md":         "@AGENTS.md",
	"services/api/billing/CLAUDE.md": "Never round. FACT_billing",

	".mcp.json":                       `{"mcpServers": {"docs": {"command": "PROJECT/tools/serve", "args": ["docs"]}}}`,
	".claude/skills/release/SKILL.md": "---\ndescription: FACT_skill\nallowed-tools: Bash(echo:*)\n---\nTag it. !`echo FACT_inline`",
	".claude/commands/review.md":      "---\ndescription: FACT_command\n---\nReview the diff.",
	".claude/agents/tester.md":        "---\nname: tester\ndescription: FACT_subagent\n---\nRun the tests.",
	".claude/settings.local.json":     `{"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark local_hook"}]}]}}`,
	"services/api/.claude/settings.json": `{"permissions": {"deny": ["Read(./.env)"], "allow": ["Bash(make test)"]}, "env": {"STAGE": "FACT_env"},
		"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark hook"}]}]}}`,
	"services/api/billing/.claude/skills/refund/SKILL.md": "---\ndescription: FACT_nested_skill\n---\nRefund it.",
}

func TestParityOfClaude(t *testing.T) {
	t.Parallel()
	m := newMonorepo(t, "claude", claudeFiles)
	m.check(os.Symlink(m.path("../private.md"), m.path("services/api/billing/CLAUDE.local.md")))
	m.plain("mcp", "add", "mine", "--", "../../tools/serve", "mine")
	prompt := lines(
		`call: Read {"file_path":".env"}`,
		`call: Read {"file_path":"billing/invoice.go"}`,
		`call: Skill {"skill":"release"}`,
		`call: mcp__docs__lookup`,
		`call: mcp__mine__lookup`,
		`run: printenv STAGE`)

	plain := m.plain("-p", prompt, "--permission-mode", "default", "--allowedTools", "Bash,Skill,mcp__docs,mcp__mine")
	plain.want(t, "FACT_user", "FACT_user_skill", "RAN_user_hook", "FACT_mine_answer", "FACT_parent", "FACT_root", "FACT_local",
		"FACT_dot_claude", "FACT_rule", "FACT_go_rule", "FACT_api_agents", "FACT_billing")
	plain.wantNo(t, "FACT_secret", "FACT_js_rule")

	untrusted, _ := m.operated(prompt)
	untrusted.wantSame(t, plain.without(t, "FACT_outside", "FACT_skill", "FACT_inline", "FACT_nested_skill", "FACT_command", "FACT_subagent",
		"FACT_env", "RAN_hook", "RAN_local_hook", "RAN_docs", "FACT_docs_answer"))

	inWorktree, _ := m.operated(prompt, "worktree", "true")
	inWorktree.want(t, "FACT_root", "FACT_local", "FACT_billing", "FACT_mine_answer")
	inWorktree.wantNo(t, "FACT_outside", "RAN_hook", "RAN_local_hook", "RAN_docs")

	m.trust()
	trusted, _ := m.operated(prompt)
	trusted.wantSame(t, plain)
}
