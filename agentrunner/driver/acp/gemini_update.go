package acp

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

var (
	geminiRetryPattern = regexp.MustCompile(`(?s)^\[Retry (\d+/\d+)\] (.*)\. Retrying in \d+s\.\.\.\s*$`)
	geminiDirPattern   = regexp.MustCompile(`^\[(current working directory|in) ([^\]]*)\] ?`)
	geminiFetchPattern = regexp.MustCompile(`(?s)^(?:Fetching content from: (.*)|Processing URLs and instructions from prompt: "(.*)")$`)
	geminiPIDPattern   = regexp.MustCompile(`^(?:Background process started with PID|Command moved to background \(PID:) (\d{1,9})\b`)
	geminiOwnPattern   = regexp.MustCompile(`^/\.gemini/tmp/[\w-]+/(memory|plans|[\w-]+/plans)/[^/]+\.md$`)
)

// spent adds up, since Gemini sends one update for each answer of the model, with that call's tokens.
func (*gemini) spent(before transcript.Usage, update sdk.SessionUsageUpdate, _ bool) transcript.Usage {
	before.InputTokens += update.Used
	return before
}

func (*gemini) modeIn(text string) (string, bool) { return strings.CutPrefix(text, "[MODE_UPDATE] ") }

func (*gemini) retry(text string) (driver.Notice, bool) {
	if match := geminiRetryPattern.FindStringSubmatch(text); match != nil {
		return wire.Retry(match[2], match[1]), true
	}
	return driver.Notice{}, false
}

func (*gemini) callName(id, _ string) string {
	if name, _, ok := strings.Cut(id, "__"); ok {
		return name
	}
	return ""
}

func (*gemini) failed(_ *toolCall, output string) bool {
	return strings.HasPrefix(output, "Command cancelled by user")
}

func (g *gemini) refine(ctx context.Context, call *transcript.Call, t *toolCall) {
	switch call.Action {
	case transcript.ActionCommand:
		geminiDir(call)
	case transcript.ActionFetch:
		geminiURL(call)
	case transcript.ActionEdit:
		call.Own = len(call.Paths) == 1 && g.owns(ctx, call.Paths[0])
	default:
		call.MCP = geminiMCP(call.Name, t.meta)
	}
}

// background believes the output only of a call that ends with Gemini's own mark, as any other command could print it.
func (g *gemini) background(t *toolCall, output string) (b background, ok bool) {
	match := geminiPIDPattern.FindStringSubmatch(output)
	if match == nil {
		return b, false
	}
	b.pid, _ = strconv.Atoi(match[1])
	b.log = fmt.Sprintf("%s/.gemini/tmp/background-processes/background-%d.log", g.home.Path, b.pid)
	return b, b.pid > 1 && strings.HasSuffix(textOf(t.about), "[background]")
}

// geminiDir takes a command's folder from the note that Gemini opens with it.
func geminiDir(call *transcript.Call) {
	match := geminiDirPattern.FindStringSubmatch(call.Input)
	switch {
	case match == nil:
	case match[1] == "in":
		// The note stays whole, as a bracket in the name would cut the match short.
		call.Dir = wire.Abs(call.Dir, match[2])
		if strings.Contains(strings.TrimSuffix(call.Input[len(match[0]):], "[background]"), "]") {
			call.Warning = "Gemini's note does not make clear in which folder this runs."
		}
	default:
		call.Input = call.Input[len(match[0]):]
	}
}

// geminiURL makes a fetch's one URL its target. A title that Gemini has shortened may hide others.
func geminiURL(call *transcript.Call) {
	match := geminiFetchPattern.FindStringSubmatch(call.Target)
	if match == nil || strings.HasSuffix(match[2], "...") {
		return
	}
	asked := match[1] + match[2]
	urls := slices.DeleteFunc(strings.Fields(asked), func(word string) bool { return !strings.Contains(word, "://") })
	if len(urls) == 1 && strings.Count(asked, "://") == 1 {
		if call.Target = urls[0]; asked != urls[0] {
			call.Input = asked
		}
	}
}

// geminiMCP returns SERVER/TOOL. Only a request names the two apart; a tool's name may be split in the wrong place.
func geminiMCP(name string, meta sdk.Meta) string {
	var told struct {
		MCP struct {
			Server string `json:"server_name"`
			Tool   string `json:"tool_name"`
		}
	}
	if json.Unmarshal(meta["gemini-cli"], &told) == nil && told.MCP.Server != "" {
		return told.MCP.Server + "/" + told.MCP.Tool
	}
	if rest, ok := strings.CutPrefix(name, "mcp_"); ok {
		return strings.Replace(rest, "_", "/", 1)
	}
	return ""
}

// noLinks prints something if neither the path $1 nor a folder between it and $2 is a link.
const noLinks = `sh -c 'p=$1; while [ "$p" != "$2" ]; do [ ! -L "$p" ] || exit; p=${p%/*}; done; printf "yes\0"' sh`

// owns reports whether a file is Gemini's memory of the project, or a plan.
func (g *gemini) owns(ctx context.Context, file string) bool {
	inside, ok := strings.CutPrefix(file, g.home.Path)
	if !ok || !geminiOwnPattern.MatchString(inside) {
		return false
	}
	words, _ := look(ctx, g.host, noLinks, file, g.home.Path)
	return len(words) > 0
}
