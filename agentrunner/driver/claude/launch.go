package claude

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/rule"
)

var baseArgs = []string{
	"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
	// Otherwise it may read its instruction files before it knows whom to tell.
	"--await-initialize",
	"--permission-prompt-tool", "stdio",
	"--permission-mode", "default",
	// Otherwise a hook fails in silence.
	"--include-hook-events",
}

// Those left out write without asking, as EnterWorktree, CronCreate and Workflow can, or set times for the agent to begin turns.
const (
	baseTools = "Bash,Read,Write,Edit,NotebookEdit,Glob,Grep,WebFetch,WebSearch,Agent,Skill,ToolSearch,TodoWrite,ReportFindings," +
		"AskUserQuestion,EnterPlanMode,ExitPlanMode,ListMcpResourcesTool,ReadMcpResourceTool"
	backgroundTools = ",Monitor,TaskStop,SendMessage"
)

// alwaysAsk beats all allow rules, permission modes and PreToolUse hooks. Bash has a commandRule.
// An isolated subagent makes a git worktree, and a message can go to any other session on the machine.
var alwaysAsk = []string{"Write", "Edit", "NotebookEdit", "WebFetch", "WebSearch", "Skill", "Agent(isolation:*)", "Monitor", "SendMessage"}

// fixedEnv is given as a setting, since a project's settings beat the process's environment.
func fixedEnv(lasting bool) map[string]string {
	env := map[string]string{
		// A cd would otherwise last, and later cards would name the wrong directory.
		"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
		// This chooses TodoWrite, whose list is in the session's file and so in its snapshots.
		"CLAUDE_CODE_ENABLE_TASKS": "0",
	}
	if lasting {
		env["CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"] = "1"
	} else {
		env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
	}
	return env
}

var (
	//go:embed untrusted.sh
	untrustedScript string
	//go:embed prefix.sh
	prefixScript []byte
)

// namesResets has the CLI announce a retry after a long retry-after, which is the only way to learn of that
// time. Otherwise it fails without naming it. The switch would also raise the number of retries to 300.
const namesResets = `export CLAUDE_CODE_RETRY_WATCHDOG="${CLAUDE_CODE_RETRY_WATCHDOG:-1}" CLAUDE_CODE_MAX_RETRIES="${CLAUDE_CODE_MAX_RETRIES:-10}"` + "\n"

// start launches the CLI.
func start(ctx context.Context, spec driver.Spec, host driver.Host, forbidden limits, guide *guide) (*wire.Conn, error) {
	file, err := host.TempFile(ctx, "settings.json", wire.JSON(settingsFor(spec, forbidden, guide)))
	if err != nil {
		return nil, err
	}
	args := append(arguments(spec), "--settings", file)
	spec = after(namesResets, spec)
	if spec.Lasting {
		spec = after(fmt.Sprintf("export BASH_MAX_TIMEOUT_MS=\"${BASH_MAX_TIMEOUT_MS:-%d}\"\n", taskLife.Milliseconds()), spec)
	}
	if spec.Workspace.Trusted {
		return wire.Start(ctx, spec, host, args, nil)
	}

	// With another folder as the root of the project's configuration, the CLI finds instruction
	// files and the user's own servers as ever, but no setting, server, skill or subagent of the repository's.
	prefix, err := host.TempFile(ctx, "prefix", prefixScript)
	if err != nil {
		return nil, err
	}
	config := prefix + ".config"
	return wire.Start(ctx, after(untrustedScript, spec), host, append(args, "--project-config-root", config), []string{
		"OPERATOR_CONFIG=" + config, "OPERATOR_PREFIX=" + prefix,
		// One bad value voids a whole settings file, so these stay out of the one with the ask rules.
		"OPERATOR_LIMITS=" + string(wire.JSON(forbidden.rest)),
		// The search for .mcp.json stops at no .git.
		"CLAUDE_CODE_IGNORE_PERSISTED_TRUST=1",
	})
}

// after has a script run before the tool's command, in the same shell.
func after(script string, spec driver.Spec) driver.Spec {
	launch := spec.Launch
	spec.Launch = func(p driver.Placeholders) (driver.Command, error) {
		cmd, err := launch(p)
		cmd.Script = script + cmd.Script
		return cmd, err
	}
	return spec
}

func settingsFor(spec driver.Spec, forbidden limits, guide *guide) settings {
	s := settings{Env: fixedEnv(spec.Lasting), Excludes: guide.excluded, Sandbox: &sandbox{},
		Permissions: &ruleLists{Ask: slices.Concat(alwaysAsk, forbidden.texts(rule.Ask)), Deny: forbidden.texts(rule.Refuse)}}
	if spec.Confined {
		s.Sandbox.Enabled = new(false)
	}
	if spec.Workspace.Trusted {
		// The project's rules, skills and hooks could all allow an MCP tool.
		s.Permissions.Ask = append(s.Permissions.Ask, "mcp__*")
	} else {
		s.AllProjectServers = new(false)
	}
	if !guide.hasOwn && guide.hasShared {
		// By default, a CLAUDE.md above the project is enough for the CLI to skip AGENTS.md.
		s.Plugins = map[string]pluginConfig{"agents-md@builtin": {map[string]string{"instructionFiles": "claude-md-and-agents-md"}}}
	}
	return s
}

func arguments(spec driver.Spec) []string {
	args := append(slices.Clone(baseArgs), "--tools", baseTools)
	if spec.Lasting {
		args[len(args)-1] += backgroundTools
	}
	if spec.Workspace.Trusted { // a language server may run the project's build scripts
		args[len(args)-1] += ",LSP"
	}
	if spec.Readable != "" {
		args = append(args, "--add-dir", spec.Readable)
	}

	switch {
	case spec.Session.ID == "":
		args = append(args, "--session-id", uuid.NewString())
	case spec.Fork:
		args = append(args, "--resume="+spec.Session.ID, "--fork-session")
		if spec.At != "" {
			args = append(args, "--resume-session-at="+spec.At)
		}
	default:
		args = append(args, "--resume="+spec.Session.ID)
	}

	if spec.MCP != nil {
		args = append(args, "--allowedTools", "mcp__"+spec.MCP.Name)
	}
	return args
}

// asks reports whether the rules above make the CLI ask about a call in a trusted project.
func asks(tool string, input fields) bool {
	return tool == "Bash" || slices.Contains(alwaysAsk, tool) || strings.HasPrefix(tool, "mcp__") || tool == "Agent" && input["isolation"] != nil
}
