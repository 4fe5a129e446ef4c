// Package claude drives Claude Code over its stream-json protocol.
package claude

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

// Driver is the agent.Driver and agent.Keeper of Claude Code.
type Driver struct{}

var env = []string{
	// With --add-dir, this loads CLAUDE.md without the repository's settings.
	"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1",
	// A subagent in the background would outlive its turn.
	"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1",
	// A cd would otherwise last, and later cards would name the wrong directory.
	"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR=1",
}

// gate is what makes Claude Code ask for every write and command.
var gate = []string{
	"--permission-prompt-tool", "stdio",
	"--permission-mode", "default",
	// A repository's settings could run hooks and MCP servers, and approve requests.
	"--setting-sources=user",
	// These beat the user's allow rules and the CLI's own list of harmless commands.
	// An isolated subagent makes a git worktree.
	"--settings", `{"permissions":{"ask":["Bash","Write","Edit","NotebookEdit","WebFetch","WebSearch","Skill","Agent(isolation:*)"]},` +
		`"sandbox":{"autoAllowBashIfSandboxed":false}}`,
	// Some of the tools left out, such as EnterWorktree and CronCreate, write without asking.
	"--tools", "Bash,Read,Write,Edit,NotebookEdit,Glob,Grep,WebFetch,WebSearch,Agent,Skill,AskUserQuestion,EnterPlanMode,ExitPlanMode",
}

var interrupt = controlRequest{"control_request", "interrupt", control{Subtype: "interrupt", CancelQueued: true}}

// Run implements agent.Driver.
func (Driver) Run(ctx context.Context, turn agent.Turn, host agent.Host) (agent.Result, error) {
	args, err := arguments(ctx, turn, host)
	if err != nil {
		return agent.Result{}, wire.Outcome(ctx, err)
	}
	conn, err := wire.Start(ctx, turn, host, args, env)
	if err != nil {
		return agent.Result{}, wire.Outcome(ctx, err)
	}
	defer conn.Close()

	conn.Send(controlRequest{"control_request", "initialize", control{Subtype: "initialize", AppendSystemPrompt: turn.Instructions}})
	conn.Send(userLine{Type: "user", Message: userMessage{"user", turn.Prompt}, ClientComposed: true})
	defer context.AfterFunc(ctx, func() { conn.Send(interrupt) })()

	r := &reader{turn: turn, host: host, conn: conn, open: map[bool]string{}, pending: map[string]context.CancelFunc{}}
	err = r.read(ctx)
	return r.result, wire.Outcome(ctx, err)
}

func arguments(ctx context.Context, turn agent.Turn, host agent.Host) ([]string, error) {
	args := append([]string{
		"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
		"--add-dir", turn.Dir,
	}, gate...)

	switch {
	case turn.Session.ID == "":
		args = append(args, "--session-id", uuid.NewString())
	case turn.Fork:
		args = append(args, "--resume="+turn.Session.ID, "--fork-session")
	default:
		args = append(args, "--resume="+turn.Session.ID)
	}

	mcp := turn.MCP
	if mcp == nil {
		return args, nil
	}
	// In a file, the token is in neither the process list nor a command's environment.
	server := mcpServer{"http", mcp.URL, map[string]string{"Authorization": "Bearer " + mcp.Token}, wire.MCPTimeout.Milliseconds()}
	file, err := host.TempFile(ctx, "mcp.json", wire.JSON(mcpConfig{map[string]mcpServer{mcp.Name: server}}))
	return append(args, "--mcp-config", file, "--allowedTools", "mcp__"+mcp.Name), err
}

var notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)

// SessionFile implements agent.Keeper. Claude Code resumes a session from any
// project's folder, so the name of the one to restore to need not be exact.
func (Driver) SessionFile(turn agent.Turn, getenv func(string) string) (string, error) {
	if uuid.Validate(turn.Session.ID) != nil {
		return "", nil
	}
	config := getenv("CLAUDE_CONFIG_DIR")
	if config == "" {
		if getenv("HOME") == "" {
			return "", errors.New("cannot find Claude Code's sessions; set HOME")
		}
		config = filepath.Join(getenv("HOME"), ".claude")
	}
	projects, name := filepath.Join(config, "projects"), turn.Session.ID+".jsonl"
	folder := notAlphanumeric.ReplaceAllString(wire.Resolved(turn.Dir), "-")
	usual := filepath.Join(projects, folder[:min(len(folder), 200)], name)
	if _, err := os.Stat(usual); err != nil {
		if found := wire.Find(projects, "*/"+name); found != "" {
			return found, nil
		}
	}
	return usual, nil
}

// failure explains why a turn failed, given the API's status if known.
func failure(tool string, status int, detail string) error {
	if strings.Contains(detail, "/login") {
		status = http.StatusUnauthorized
	}
	return wire.APIError(tool, "run `claude auth login`", status, detail)
}
