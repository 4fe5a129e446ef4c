package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// Resume implements driver.Historian.
func (Driver) Resume(spec driver.Spec) (args []string, home string) {
	// Codex keeps a thread's last settings, and ours turn its sandbox off.
	return []string{"resume", spec.Session.ID, "-c", "sandbox_mode=workspace-write"}, "CODEX_HOME"
}

var subagentSource = regexp.MustCompile(`"source":\s*\{\s*"(subagent|internal)"`)

// Sessions implements driver.Historian. Codex files them by date, so each must be looked into.
func (Driver) Sessions(_ driver.Spec, roots []string, getenv func(string) string) (found []driver.Found) {
	home := cmp.Or(getenv("CODEX_HOME"), filepath.Join(getenv("HOME"), ".codex"))
	files, _ := fs.Glob(os.DirFS(home), "sessions/*/*/*/rollout-*.jsonl")
	for _, file := range files {
		path := filepath.Join(home, file)
		head := wire.Head(path)
		if id, dir := wire.FirstString(head, "id"), wire.FirstString(head, "cwd"); wire.Below(roots, dir) && uuid.Validate(id) == nil && !subagentSource.Match(head) {
			found = append(found, driver.Found{Saved: driver.Saved{ID: id, File: file}, Path: path, Dir: dir})
		}
	}
	return found
}

// savedLine is a line of a session file. One of the history mode "paginated" has what
// happened as items, and a "legacy" one as events. Both have the model's calls as it made them.
type savedLine struct {
	Type      string
	Timestamp time.Time
	Payload   struct {
		savedItem
		Item savedItem

		Message, Name, Arguments, Input string
		CallID                          string `json:"call_id"`
		Output                          savedText
	}
}

type savedItem struct {
	Type, ID, Status, Text, Cwd string
	Content                     savedText
	Summary                     []string `json:"summary_text"`
	Command                     []string
	Aggregated                  string `json:"aggregated_output"`
	ExitCode                    int    `json:"exit_code"`
	Stdout, Stderr              string
	Error                       struct{ Message string }
	Changes                     map[string]struct {
		Type, Content string
		Diff          string `json:"unified_diff"`
		MovePath      string `json:"move_path"`
	}
}

// savedText is a string, or a list of parts.
type savedText string

func (s *savedText) UnmarshalJSON(data []byte) error {
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		_ = json.Unmarshal(data, (*string)(s))
		return nil
	}
	var texts []string
	for _, part := range parts {
		texts = append(texts, cmp.Or(part.Text, "["+part.Type+"]"))
	}
	*s = savedText(strings.Join(texts, "\n"))
	return nil
}

// recollection is the state of reading a session file.
type recollection struct {
	client *client
	dir    string
	// prompted is true once the current turn has its prompt.
	prompted bool
	// raw has the model's calls that no item or event has told better, and told those that are dealt with.
	raw  map[string]transcript.Call
	told map[string]bool
}

// History implements driver.Historian.
func (Driver) History(spec driver.Spec, file io.Reader) iter.Seq[driver.Past] {
	r := &recollection{client: &client{spec: spec, host: wire.Bygone{}}, dir: spec.Dir, raw: map[string]transcript.Call{}, told: map[string]bool{}}
	return wire.History(file, r.read)
}

// scriptTool is how most models call the other tools. A script is shown only if what it did is not.
const scriptTool = "exec"

var exited = regexp.MustCompile(`(?m)^(Process exited with code|Exit code:) [1-9]`)

func (r *recollection) read(line savedLine) []driver.Past {
	p := line.Payload
	it := p.savedItem
	if it.ID = p.CallID; p.Type == "item_completed" {
		it = p.Item
	}
	switch text := cmp.Or(p.Message, string(it.Content)); it.Type {
	case "task_started":
		r.prompted = false
	case "turn_aborted":
		return wire.Happened(driver.TurnEnded{Err: context.Canceled})
	case "task_complete":
		if it.Error.Message != "" {
			return wire.Happened(driver.TurnEnded{Err: errors.New(it.Error.Message)})
		}
	case "user_message", "UserMessage":
		if r.prompted {
			return wire.Happened(wire.Added(text))
		}
		r.prompted = true
		return []driver.Past{{At: line.Timestamp, Prompt: cmp.Or(text, "[attachment]")}}
	case "agent_message", "AgentMessage":
		if line.Type == "event_msg" {
			return wire.Happened(driver.MessageEnd{Text: text})
		}
	case "agent_reasoning", "Reasoning":
		return wire.Happened(driver.MessageEnd{Text: cmp.Or(it.Text, strings.Join(it.Summary, "\n\n")), Thinking: true})
	case "context_compacted", "ContextCompaction":
		return wire.Happened(driver.Notice{Text: wire.Compacted})
	case "CommandExecution":
		return r.command(it)
	case "patch_apply_end", "FileChange":
		return r.edit(it)
	case "function_call", "custom_tool_call":
		call := transcript.Call{Name: p.Name, Action: transcript.ActionOther, Input: cmp.Or(p.Input, wire.Rest(json.RawMessage(p.Arguments)))}
		var args struct{ Cmd, Workdir string }
		if json.Unmarshal([]byte(p.Arguments), &args) == nil && p.Name == "exec_command" {
			call = commandCall(args.Cmd, wire.Abs(r.dir, cmp.Or(args.Workdir, r.dir)))
		}
		r.raw[it.ID] = call
	case "function_call_output", "custom_tool_call_output":
		if call, ok := r.raw[it.ID]; ok {
			output := string(p.Output)
			return r.ended(call, driver.ToolResult{ID: it.ID, Output: output, Failed: exited.MatchString(output[:min(len(output), 100)])})
		}
	}
	return nil
}

func (r *recollection) command(it savedItem) []driver.Past {
	command := strings.Join(it.Command, " ")
	if len(it.Command) == 3 && systemShell.MatchString(it.Command[0]) {
		command = it.Command[2]
	}
	if it.ExitCode != 0 {
		it.Aggregated = fmt.Sprintf("Exit code %d\n%s", it.ExitCode, it.Aggregated)
	}
	if dir, err := url.Parse(it.Cwd); err == nil && dir.Scheme == "file" {
		it.Cwd = dir.Path
	}
	maps.DeleteFunc(r.raw, func(_ string, call transcript.Call) bool { return call.Name == scriptTool })
	return r.ended(commandCall(command, cmp.Or(it.Cwd, r.dir)),
		driver.ToolResult{ID: it.ID, Output: it.Aggregated, Failed: it.Status != "completed"})
}

func (r *recollection) edit(it savedItem) []driver.Past {
	var changes []change
	for _, path := range slices.Sorted(maps.Keys(it.Changes)) {
		saved := it.Changes[path]
		one := change{Path: path, Diff: saved.Content + saved.Diff}
		one.Kind.Type, one.Kind.MovePath = saved.Type, saved.MovePath
		changes = append(changes, one)
	}
	// A legacy file tells of a command nowhere but in its script.
	maps.DeleteFunc(r.raw, func(_ string, call transcript.Call) bool {
		return call.Name == scriptTool && !strings.Contains(call.Input, "exec_command")
	})
	return r.ended(r.client.editCall(context.Background(), changes), driver.ToolResult{ID: it.ID, Output: it.Stdout + it.Stderr, Failed: it.Status != "completed"})
}

func (r *recollection) ended(call transcript.Call, result driver.ToolResult) []driver.Past {
	if delete(r.raw, result.ID); r.told[result.ID] {
		return nil
	}
	r.told[result.ID] = true
	return wire.Happened(driver.ToolCall{ID: result.ID, Call: call}, result)
}
