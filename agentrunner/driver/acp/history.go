package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// The protocol says nothing of session files, so only Gemini's can be read.
func (d Driver) hasHistory(spec driver.Spec) bool {
	_, ok := d.dialectOf(spec.Tool).(*gemini)
	return ok
}

// Resume implements driver.Historian.
func (d Driver) Resume(spec driver.Spec) (args []string, home string) {
	if !d.hasHistory(spec) {
		return nil, ""
	}
	return []string{"--resume", spec.Session.ID}, "GEMINI_CLI_HOME"
}

// Sessions implements driver.Historian.
func (d Driver) Sessions(spec driver.Spec, roots []string, getenv func(string) string) (found []driver.Found) {
	if !d.hasHistory(spec) {
		return nil
	}
	projects := filepath.Join(cmp.Or(getenv("GEMINI_CLI_HOME"), getenv("HOME")), ".gemini", "tmp")
	folders, _ := os.ReadDir(projects)
	for _, folder := range folders {
		project := filepath.Join(projects, folder.Name())
		dir := strings.TrimSpace(string(wire.Head(filepath.Join(project, ".project_root"))))
		if dir == "" || !wire.Below(roots, wire.Resolved(dir)) {
			continue
		}
		files, _ := fs.Glob(os.DirFS(project), "chats/session-*.jsonl")
		for _, file := range files {
			path := filepath.Join(project, file)
			if id := wire.FirstString(wire.Head(path), "sessionId"); uuid.Validate(id) == nil {
				found = append(found, driver.Found{Saved: driver.Saved{ID: id}, Path: path, Dir: dir})
			}
		}
	}
	return found
}

// savedMessage is a line of Gemini's session file. It is written again whenever it gains something.
type savedMessage struct {
	ID, Type                string
	Timestamp               time.Time
	Content, DisplayContent savedParts
	Thoughts                []struct{ Subject, Description string }
	ToolCalls               []savedCall
}

type savedCall struct {
	ID, Name, Status string
	Args             json.RawMessage
	Result           []struct {
		FunctionResponse struct {
			Response struct{ Output, Error string }
		}
	}
}

// savedParts is a list of parts, or a bare string.
type savedParts []struct{ Text string }

func (p *savedParts) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]struct{ Text string })(p)) != nil {
		*p = make(savedParts, 1)
		_ = json.Unmarshal(data, &(*p)[0].Text)
	}
	return nil
}

// addedPart is one that Gemini or Operator adds in the user's name.
var addedPart = regexp.MustCompile(`^\s*(<(session_context|state_snapshot|hook_context|instructions|note|denied)>|` + regexp.QuoteMeta(wire.GuideTag) + `)`)

func (p savedParts) text() string {
	var text strings.Builder
	for _, part := range p {
		if !addedPart.MatchString(part.Text) {
			text.WriteString(part.Text)
		}
	}
	return strings.TrimSpace(text.String())
}

// History implements driver.Historian.
func (d Driver) History(spec driver.Spec, file io.Reader) iter.Seq[driver.Past] {
	if !d.hasHistory(spec) {
		return func(func(driver.Past) bool) {}
	}
	told := map[[2]string]bool{}
	isNew := func(what, id string) bool {
		defer func() { told[[2]string{what, id}] = true }()
		return !told[[2]string{what, id}]
	}
	return wire.History(file, func(m savedMessage) []driver.Past {
		var events []driver.Event
		if len(m.Thoughts) > 0 && isNew("thoughts", m.ID) {
			for _, thought := range m.Thoughts {
				events = append(events, driver.MessageEnd{Text: wire.Paragraphs(thought.Subject, thought.Description), Thinking: true})
			}
		}
		switch text := cmp.Or(m.DisplayContent.text(), m.Content.text()); {
		case text == "" || !isNew("text", m.ID):
		case m.Type == "user":
			return []driver.Past{{At: m.Timestamp, Prompt: text}}
		case m.Type == "gemini":
			events = append(events, driver.MessageEnd{Text: text})
		case m.Type == "error":
			events = append(events, driver.TurnEnded{Err: errors.New(text)})
		}
		for _, call := range m.ToolCalls {
			if isNew("call", call.ID) {
				events = append(events, driver.ToolCall{ID: call.ID, Call: call.describe(spec.Dir)})
			}
			if len(call.Result) > 0 && isNew("result", call.ID) {
				response := call.Result[0].FunctionResponse.Response
				output := strings.TrimSuffix(strings.TrimPrefix(response.Output, "<untrusted_context>\n"), "\n</untrusted_context>")
				events = append(events, driver.ToolResult{ID: call.ID, Output: cmp.Or(output, response.Error), Failed: call.Status != "success"})
			}
		}
		return wire.Happened(events...)
	})
}

// savedTools gives each of Gemini's tools its action, and the argument that is its target.
// The file has a call as the model made it, and not in the protocol's terms.
var savedTools = map[string]struct {
	action transcript.Action
	target string
}{
	"run_shell_command": {transcript.ActionCommand, "command"},
	"write_file":        {transcript.ActionEdit, "file_path"},
	"replace":           {transcript.ActionEdit, "file_path"},
	"read_file":         {transcript.ActionRead, "file_path"},
	"list_directory":    {transcript.ActionSearch, "dir_path"},
	"glob":              {transcript.ActionSearch, "pattern"},
	"grep_search":       {transcript.ActionSearch, "pattern"},
	"google_web_search": {transcript.ActionFetch, "query"},
	"web_fetch":         {transcript.ActionFetch, "prompt"},
}

func (c savedCall) describe(dir string) transcript.Call {
	var args map[string]string
	_ = json.Unmarshal(c.Args, &args)
	tool := savedTools[c.Name]
	call := transcript.Call{Name: c.Name, Action: cmp.Or(tool.action, transcript.ActionOther), Target: args[tool.target], MCP: geminiMCP(c.Name, nil)}
	shown := []string{tool.target}
	switch tool.action {
	case transcript.ActionCommand:
		call.Dir = wire.Abs(dir, cmp.Or(args["dir_path"], dir))
	case transcript.ActionEdit:
		call.Target = wire.Abs(dir, call.Target)
		call.Paths, call.Diff = []string{call.Target}, wire.Diff(dir, call.Target, nil, new(args["content"]))
		if c.Name == "replace" {
			call.Diff = wire.Diff(dir, call.Target, new(args["old_string"]+"\n"), new(args["new_string"]+"\n"))
		}
		shown = append(shown, "content", "old_string", "new_string")
	}
	call.Input = wire.Rest(c.Args, shown...)
	return call
}
