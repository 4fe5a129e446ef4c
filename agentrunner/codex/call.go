package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/agent"
	"operator/agentrunner/agent/wire"
)

func (c *client) startCall(ctx context.Context, it item) {
	var call agent.Call
	switch it.Type {
	case "commandExecution":
		call = commandCall(it.Command, it.Cwd)
	case "fileChange":
		call = c.editCall(ctx, it.Changes)
	case "mcpToolCall":
		call = agent.Call{Name: "mcp__" + it.Server + "__" + it.Tool, Action: agent.ActionOther, Input: wire.Rest(it.Arguments)}
	case "webSearch":
		call = agent.Call{Name: "web_search", Action: agent.ActionFetch, Target: it.Query}
	case "imageView":
		call = agent.Call{Name: "view_image", Action: agent.ActionRead, Target: it.Path}
	case "collabAgentToolCall":
		call = agent.Call{Name: it.Tool, Action: agent.ActionOther, Input: it.Prompt}
	default:
		return
	}
	c.calls[it.ID] = call
	c.host.Emit(agent.ToolCall{ID: it.ID, Call: call})
}

func (c *client) endCall(ctx context.Context, it item) {
	// A search has no query until it ends.
	if _, ok := c.calls[it.ID]; !ok || it.Type == "webSearch" {
		c.startCall(ctx, it)
	}
	if _, ok := c.calls[it.ID]; !ok {
		return
	}
	delete(c.calls, it.ID)

	var result struct{ Content []struct{ Text string } }
	_ = json.Unmarshal(it.Result, &result)
	var texts []string
	for _, content := range result.Content {
		texts = append(texts, content.Text)
	}
	output := cmp.Or(it.AggregatedOutput, strings.Join(texts, "\n"), it.Error.Message)
	switch {
	case it.Status == "declined":
		output = "This was not allowed."
	case it.ExitCode != 0:
		output = fmt.Sprintf("Exit code %d\n%s", it.ExitCode, output)
	}
	c.host.Emit(agent.ToolResult{ID: it.ID, Output: output, Failed: it.Status == "failed" || it.Status == "declined"})
}

func commandCall(command, dir string) agent.Call {
	return agent.Call{Name: "exec_command", Action: agent.ActionCommand, Target: unwrap(command), Dir: dir}
}

var systemShell = regexp.MustCompile(`^(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh$`)

// unwrap returns the script of `/bin/bash -lc SCRIPT`, which is how Codex runs
// every command. Anything else is left whole, such as a shell the model chose.
func unwrap(command string) string {
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(command)) {
		if err != nil || !literal(word.Parts) {
			return command
		}
		words = append(words, word)
	}
	// The parser drops carriage returns and NULs that the shell would not.
	if len(words) != 3 || strings.ContainsAny(command, "\r\x00") {
		return command
	}
	argv, err := expand.Fields(&expand.Config{}, words...)
	if err != nil || len(argv) != 3 || !systemShell.MatchString(argv[0]) || argv[1] != "-lc" && argv[1] != "-c" {
		return command
	}
	return argv[2]
}

func literal(parts []syntax.WordPart) bool {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
		case *syntax.DblQuoted:
			if !literal(part.Parts) {
				return false
			}
		default:
			return false
		}
	}
	return true
}

// editCall describes a patch. Codex gives the content of a file that is added
// or deleted, and only the hunks of one that is updated.
func (c *client) editCall(ctx context.Context, changes []change) agent.Call {
	dir := c.turn.Dir
	call := agent.Call{Name: "apply_patch", Action: agent.ActionEdit}
	for _, change := range changes {
		path := wire.Abs(dir, change.Path)
		call.Target = cmp.Or(call.Target, path)
		call.Paths = append(call.Paths, path)
		switch change.Kind.Type {
		case "add":
			// Adding a file replaces one that is already there.
			before, note := wire.Replaced(ctx, c.host, path)
			call.Diff += wire.Diff(dir, path, before, &change.Diff)
			call.Input += note
		case "delete":
			call.Diff += wire.Diff(dir, path, &change.Diff, nil)
		default:
			destination, hunks := path, change.Diff
			if moved := change.Kind.MovePath; moved != "" {
				destination, hunks = wire.Abs(dir, moved), strings.TrimSuffix(hunks, "\n\nMoved to: "+moved)
				call.Paths = append(call.Paths, destination)
			}
			call.Diff += wire.DiffHeader(wire.DiffName("a/", dir, path), wire.DiffName("b/", dir, destination)) + hunks
		}
	}
	return call
}
