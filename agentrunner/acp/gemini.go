package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

const gemini = "gemini"

// geminiPolicy beats the user's allow rules and the CLI's own list of harmless
// commands. Without an argsPattern it would not.
const geminiPolicy = `[[rule]]
toolName = ["run_shell_command", "write_file", "replace", "web_fetch", "google_web_search"]
argsPattern = "."
decision = "ask_user"
priority = 999
`

// prepareGemini returns what gates Gemini CLI. It is told never to trust the
// folder, since it runs the commands in a trusted one's settings as it starts.
// It then loads no MCP server at all, and no GEMINI.md.
func (c *client) prepareGemini(ctx context.Context) (args, env []string, err error) {
	policy, err := c.host.TempFile(ctx, "policy.toml", []byte(geminiPolicy))
	if err != nil {
		return nil, nil, err
	}
	c.turn.MCP = nil
	c.turn.Instructions = wire.Instructions(ctx, c.turn, c.host, "GEMINI.md")
	return []string{"--policy", policy}, []string{"GEMINI_RESTRICTED_MODE=true", "GEMINI_CLI_NO_RELAUNCH=true"}, nil
}

var (
	geminiRetryPattern = regexp.MustCompile(`(?s)^\[Retry (\d+/\d+)\] (.*)\. Retrying in \d+s\.\.\.\s*$`)
	geminiDirPattern   = regexp.MustCompile(`^\[(current working directory|in) ([^\]]*)\] ?`)
	notSlug            = regexp.MustCompile(`[^a-z0-9]+`)
)

// geminiHasNothing reports whether a session failed to load for lack of any
// history. Gemini forgets a prompt that was stopped or failed, so this is what
// follows such a first turn, and must not end the conversation.
func geminiHasNothing(err error) bool {
	refusal, ok := errors.AsType[*wire.Error](err)
	return ok && (strings.Contains(refusal.Error(), "Invalid session identifier") || strings.Contains(refusal.Error(), "No previous sessions"))
}

// geminiRetry recognises an API retry, which Gemini reports as a thought.
func geminiRetry(thought string) (notice agent.Notice, ok bool) {
	match := geminiRetryPattern.FindStringSubmatch(thought)
	if match == nil {
		return agent.Notice{}, false
	}
	return wire.Retry(match[2], match[1]), true
}

// geminiDir takes a command's directory from the note that comes with it.
func geminiDir(cwd, note string) (dir, rest string) {
	match := geminiDirPattern.FindStringSubmatch(note)
	switch {
	case match == nil:
		return cwd, note
	case match[1] == "in":
		// The note stays whole, as a bracket in the name would cut the match short.
		return wire.Abs(cwd, match[2]), note
	}
	return cwd, note[len(match[0]):]
}

func geminiSessionFile(turn agent.Turn, getenv func(string) string) (string, error) {
	if uuid.Validate(turn.Session.ID) != nil {
		return "", nil
	}
	home := cmp.Or(getenv("GEMINI_CLI_HOME"), getenv("HOME"))
	if home == "" {
		return "", errors.New("cannot find Gemini's sessions; set HOME")
	}
	root := filepath.Join(home, ".gemini")
	chats := filepath.Join(root, "tmp", geminiSlug(root, turn.Dir), "chats")
	suffix := "-" + turn.Session.ID[:8] + ".jsonl"
	return cmp.Or(wire.Find(chats, "session-*"+suffix), filepath.Join(chats, "session-restored"+suffix)), nil
}

// geminiSlug returns the name of the folder in which Gemini keeps, or will
// keep, a directory's sessions. It loads a session from no other, and goes by
// the directory as it was given, symlinks included.
func geminiSlug(root, dir string) string {
	var registry struct{ Projects map[string]string }
	if data, err := os.ReadFile(filepath.Join(root, "projects.json")); err == nil {
		_ = json.Unmarshal(data, &registry)
	}
	if slug := registry.Projects[dir]; filepath.IsLocal(slug) {
		return slug
	}
	taken := slices.Collect(maps.Values(registry.Projects))
	base := cmp.Or(strings.Trim(notSlug.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-"), "project")
	for n, slug := 1, base; ; n, slug = n+1, fmt.Sprintf("%s-%d", base, n) {
		owner, err := os.ReadFile(filepath.Join(root, "tmp", slug, ".project_root"))
		if !slices.Contains(taken, slug) && (err != nil || strings.TrimSpace(string(owner)) == dir) {
			return slug
		}
	}
}
