package claude

import (
	"cmp"
	"context"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// Resume implements driver.Historian.
func (Driver) Resume(spec driver.Spec) (args []string, home string) {
	return []string{"--resume", spec.Session.ID}, "CLAUDE_CONFIG_DIR"
}

// Sessions implements driver.Historian.
func (Driver) Sessions(_ driver.Spec, roots []string, getenv func(string) string) (found []driver.Found) {
	projects := filepath.Join(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), filepath.Join(getenv("HOME"), ".claude")), "projects")
	folders, _ := os.ReadDir(projects)
	for _, folder := range folders {
		if roots != nil && !slices.ContainsFunc(roots, func(root string) bool { return mayHold(folder.Name(), root) }) {
			continue
		}
		files, _ := os.ReadDir(filepath.Join(projects, folder.Name()))
		for _, file := range files {
			if id, ok := strings.CutSuffix(file.Name(), ".jsonl"); ok && uuid.Validate(id) == nil {
				found = append(found, driver.Found{Saved: driver.Saved{ID: id}, Path: filepath.Join(projects, folder.Name(), file.Name())})
			}
		}
	}
	return found
}

// mayHold reports whether a folder of sessions may be named after a directory at or
// below root. The CLI cuts a long name short, and makes two dashes of some characters.
func mayHold(folder, root string) bool {
	letters := notAlphanumeric.ReplaceAllString(root[:min(len(root), 100)], "")
	return strings.HasPrefix(strings.ReplaceAll(folder, "-", ""), letters)
}

// savedLine is a line of a session file.
type savedLine struct {
	Type, Subtype, Cwd, Entrypoint        string
	Timestamp                             time.Time
	IsSidechain, IsMeta, IsCompactSummary bool
	IsAPIErrorMessage                     bool
	Origin                                struct{ Kind string }
	Message                               struct {
		Model   string
		Content blocks
	}
	Attachment struct {
		Type, CommandMode string
		Prompt            blocks
	}
}

// History implements driver.Historian.
func (Driver) History(spec driver.Spec, file io.Reader) iter.Seq[driver.Past] {
	s := &session{spec: spec, host: wire.Bygone{}}
	// An open session may answer a background task in the middle of a terminal's turn.
	var writer string
	return wire.History(file, func(line savedLine) []driver.Past {
		content := line.Message.Content
		switch {
		case line.IsSidechain || line.IsMeta || line.IsCompactSummary:
		case line.Type == "assistant" && writer != "" && line.Entrypoint != writer:
		case line.Subtype == "compact_boundary":
			return wire.Happened(driver.Notice{Text: wire.Compacted})
		case line.Attachment.Type == "queued_command" && line.Attachment.CommandMode == "prompt":
			return wire.Happened(wire.Added(line.Attachment.Prompt.text()))
		case line.IsAPIErrorMessage:
			return wire.Happened(driver.TurnEnded{Err: failure(spec.Tool, 0, content.text())})
		// The CLI makes up an answer for a turn that it finds without one.
		case line.Type == "assistant" && line.Message.Model != "<synthetic>",
			line.Type == "user" && slices.ContainsFunc(content, func(b block) bool { return b.Type == "tool_result" }):
			return s.recall(content, line.Type == "assistant")
		case line.Type == "user" && cmp.Or(line.Origin.Kind, "human") == "human":
			past := line.typed()
			if past != nil && past[0].Prompt != "" {
				writer = line.Entrypoint
			}
			return past
		}
		return nil
	})
}

func (s *session) recall(content blocks, own bool) []driver.Past {
	var events []driver.Event
	for _, block := range content {
		switch text := block.Text + block.Thinking; {
		case block.Type == "tool_use":
			events = append(events, driver.ToolCall{ID: block.ID, Call: s.describe(context.Background(), block.Name, block.Input)})
		case block.Type == "tool_result":
			events = append(events, driver.ToolResult{ID: block.ToolUseID, Output: block.Content.text(), Failed: block.IsError})
		case text != "" && own:
			events = append(events, driver.MessageEnd{Text: text, Thinking: block.Type == "thinking"})
		}
	}
	return wire.Happened(events...)
}

// typed reads a line in the user's name. The CLI saves its own commands and their output that way too, in tags.
func (line savedLine) typed() []driver.Past {
	text := strings.TrimSpace(line.Message.Content.text())
	tag := func(name string) string {
		_, rest, _ := strings.Cut(text, "<"+name+">")
		inside, _, _ := strings.Cut(rest, "</"+name+">")
		return strings.TrimSpace(inside)
	}
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch {
	case starts("[Request interrupted"):
		return wire.Happened(driver.TurnEnded{Err: context.Canceled})
	case starts("<task-notification>"), starts("<local-command-"):
		return nil
	case starts("<bash-stdout>"):
		return wire.Happened(driver.Notice{Text: cmp.Or(wire.Paragraphs(tag("bash-stdout"), tag("bash-stderr")), "No output.")})
	case starts("<bash-input>"):
		text = "!" + tag("bash-input")
	case starts("<command-"):
		text = strings.TrimSpace(tag("command-name") + " " + tag("command-args"))
	}
	if text == "" || text == "/exit" {
		return nil
	}
	return []driver.Past{{At: line.Timestamp, Prompt: text, Dir: line.Cwd}}
}
