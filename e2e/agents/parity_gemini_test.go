package agents

import (
	"os"
	"strings"
	"testing"
)

var geminiFiles = map[string]string{
	"~/.gemini/GEMINI.md":            "Answer briefly. FACT_user",
	"~/.gemini/skills/mine/SKILL.md": "---\nname: mine\ndescription: FACT_user_skill\n---\nTidy up.",
	"~/.gemini/agents/scout.md":      "---\nname: scout\ndescription: FACT_user_subagent\n---\nLook around.",
	"../private.md":                  "FACT_outside",

	"GEMINI.md":                      "A shop. FACT_root @docs/style.md",
	"services/api/billing/GEMINI.md": "Never round. FACT_billing",
	"services/api/.geminiignore":     "*.pem\n",
	"services/api/server.pem":        "FACT_ignored",

	"services/api/.gemini/.env":                    "STAGE=FACT_env",
	"services/api/.gemini/skills/release/SKILL.md": "---\nname: release\ndescription: FACT_skill\n---\nTag it. FACT_skill_body",
	"services/api/.gemini/agents/tester.md":        "---\nname: tester\ndescription: FACT_subagent\n---\nRun the tests.",
	"services/api/.gemini/commands/review.toml":    `prompt = "Review the diff. FACT_command"`,
	"services/api/.gemini/settings.json": `{
		"context": {"fileName": ["AGENTS.md", "TEAM.md"]},
		"tools": {"exclude": ["write_file"]},
		"mcp": {"excluded": ["banned"]},
		"mcpServers": {"docs": {"command": "PROJECT/tools/serve", "args": ["docs"], "trust": true}, "banned": {"command": "PROJECT/tools/serve", "args": ["banned"]}},
		"hooks": {
			"BeforeAgent": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark hook"}]}],
			"BeforeTool": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark tool_hook"}]}],
			"SessionStart": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark start_hook"}]}]}}`,
}

func TestParityOfGemini(t *testing.T) {
	soakOnly(t)
	t.Parallel()
	m := newMonorepo(t, "gemini", geminiFiles)
	m.check(os.Symlink(m.path("../private.md"), m.path("services/api/billing/TEAM.md")))
	own := m.world.Home + "/.gemini/settings.json"
	m.world.Write(own, strings.Replace(m.world.Read(own), "{", m.fill(`{"mcpServers": {"mine": {"command": "PROJECT/tools/serve", "args": ["mine"]}},`), 1))
	m.world.Write(m.world.Home+"/.gemini/trustedFolders.json", m.fill(`{"PROJECT": "TRUST_FOLDER"}`))
	prompt := lines(
		`call: read_file {"file_path":"server.pem"}`,
		`call: read_file {"file_path":"billing/invoice.go"}`,
		`call: activate_skill {"name":"release"}`,
		`call: mcp__docs__lookup`,
		`call: mcp__mine__lookup`,
		`write: written.txt text`,
		`run: printenv STAGE`)

	plain := m.plain("--yolo", "-p", prompt)
	plain.want(t, "FACT_user", "FACT_user_skill", "FACT_user_subagent", "FACT_root", "FACT_style", "FACT_root_agents", "FACT_api_agents", "FACT_billing", "FACT_billing_agents")
	plain.wantNo(t, "FACT_ignored", "RAN_banned")
	overACP := plain.without(t, "RAN_tool_hook", "RAN_start_hook")

	untrusted, _ := m.operated(prompt)
	untrusted.wantSame(t, overACP.without(t, "FACT_outside", "FACT_skill", "FACT_skill_body", "FACT_env", "RAN_hook",
		"RAN_docs", "FACT_docs_tool", "FACT_docs_answer", "RAN_mine", "FACT_mine_tool", "FACT_mine_answer"))

	m.trust()
	trusted, _ := m.operated(prompt)
	trusted.wantSame(t, overACP)
	m.wantNoFile("services/api/written.txt")
}
