package agents

import (
	"os"
	"testing"

	"operator/store"
)

var codexFiles = map[string]string{
	"~/.codex/AGENTS.md":             "Answer briefly. FACT_user",
	"~/.agents/skills/mine/SKILL.md": "---\nname: FACT_user_skill\ndescription: Tidies up\n---\nTidy up.",
	"../private.md":                  "FACT_outside",

	".agents/skills/release/SKILL.md": "---\nname: FACT_skill\ndescription: Releases\n---\nTag it. FACT_skill_body",
	".codex/agents/tester.toml":       "name = 'tester'\ndescription = 'FACT_subagent'\ndeveloper_instructions = 'Run the tests.'",
	".codex/rules/team.rules":         `prefix_rule(pattern = ["cat", ".env"], decision = "forbidden")`,
	".codex/hooks.json":               `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "PROJECT/tools/mark hook"}]}]}}`,
	".codex/config.toml": `shell_environment_policy.set.STAGE = "FACT_env"
mcp_servers.docs = {command = "PROJECT/tools/serve", args = ["docs"], default_tools_approval_mode = "approve"}
mcp_servers.banned.enabled = false`,
	"services/api/.codex/config.toml": `[[hooks.PreToolUse]]
matcher = "Bash"
hooks = [{type = "command", command = "PROJECT/tools/mark tool_hook"}]`,
}

func TestParityOfCodex(t *testing.T) {
	t.Parallel()
	m := newMonorepo(t, "codex", codexFiles)
	m.check(os.Symlink(m.path("../private.md"), m.path("services/AGENTS.md")))
	own := m.world.Home + "/.codex/config.toml"
	m.world.Write(own, m.fill(`developer_instructions = "FACT_user_developer"
mcp_servers.mine = {command = "PROJECT/tools/serve", args = ["mine"], default_tools_approval_mode = "approve"}
mcp_servers.banned = {command = "PROJECT/tools/serve", args = ["banned"]}
projects."PROJECT".trust_level = "trusted"
`)+m.world.Read(own))
	prompt := lines(
		"Use $FACT_skill.",
		"run: cat .env",
		"call: mcp__docs__lookup {}",
		"call: mcp__mine__lookup {}",
		"run: printenv STAGE")

	plain := m.plain("exec", "--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust", prompt)
	plain.want(t, "FACT_user", "FACT_user_skill", "FACT_user_developer", "FACT_mine_answer", "FACT_root_agents", "FACT_api_agents")
	plain.wantNo(t, "FACT_secret", "RAN_banned")

	untrusted, _ := m.operated(prompt, "expand", "true")
	untrusted.wantSame(t, plain.without(t, "FACT_outside", "FACT_skill_body", "FACT_subagent", "FACT_env", "RAN_hook", "RAN_tool_hook", "RAN_docs", "FACT_docs_answer"))

	// The checkout's local files forbid in a worktree what they forbid there.
	m.write(".codex/rules/mine.local.rules", `prefix_rule(pattern = ["cat", ["main.go", "go.mod"]], decision = "forbidden")`)
	inWorktree, _ := m.operated("run: cat main.go\ncall: mcp__docs__lookup {}", "worktree", "true")
	inWorktree.want(t, "FACT_root_agents", "FACT_api_agents")
	inWorktree.wantNo(t, "FACT_main", "RAN_hook", "RAN_tool_hook", "RAN_docs", "RAN_banned")

	m.trust()
	trusted, _ := m.operated(prompt, "expand", "true")
	trusted.wantSame(t, plain)
}

func heedsTheProjectOverSSH(u *user) {
	u.write("AGENTS.md", "A rule on the far host.")
	u.write(".codex/rules/team.rules", `prefix_rule(pattern = ["touch"], decision = "forbidden")`)
	u.write("api/main.go", "")
	u.commit()
	u.start("run: touch ran", "host", "box", "cwd", u.path("api"), "permissions", "all").ends(store.Completed)
	u.wantNoFile("api/ran")
	u.wantSent("A rule on the far host.")
}
