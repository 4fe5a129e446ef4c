package acp

import (
	"context"
	"encoding/json"
	"errors"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/demo"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// dialect is all that one agent does differently from the protocol, or beyond it. A value serves one session.
type dialect interface {
	// prepare returns what the agent needs to be gated.
	prepare(ctx context.Context, spec driver.Spec, host driver.Host) (launch, error)
	// guide reports the project's instruction files, and returns the text of those
	// that the agent does not read by itself. It may return errStartAgain, once.
	guide(ctx context.Context, spec driver.Spec, host driver.Host) (string, error)
	// sessionFile is driver.Keeper's, for a spec that has a session.
	sessionFile(spec driver.Spec, getenv func(string) string) (string, error)
	// erase removes what the agent, which has ended, kept of a session that was never used.
	erase(ctx context.Context, id string)
	// stale reports whether what guide relied on has changed. Unlike the rest, it is called beside the worker, between turns.
	stale(ctx context.Context) bool
	// objection says why a command, with its whole text, must not be sent, if so. It completes "because".
	objection(name, text string) string
	// modeIn recognises a change of mode that comes as a message, and retry an API retry that comes as a thought.
	modeIn(text string) (string, bool)
	retry(text string) (driver.Notice, bool)
	// callName is the tool's name, if a call's id or first title holds it.
	callName(id, title string) string
	// refine adds to a call what the agent says only in its own way.
	refine(ctx context.Context, call *transcript.Call, t *toolCall)
	// preliminary reports whether a request only precedes the one that decides its call. It may correct one that does not.
	preliminary(t *toolCall, asked *sdk.ToolCallUpdate) bool
	// whole reports whether enough is known of a call to decide on it.
	whole(t *toolCall) bool
	// todos returns the to-do list that a call has set, if it has.
	todos(t *toolCall) ([]sdk.PlanEntry, bool)
	// background returns the command that a completed call has left running, if any.
	background(t *toolCall, output string) (background, bool)
	// visited is told the files and folders that a call has worked on.
	visited(ctx context.Context, locations []sdk.ToolCallLocation)
	// failed reports whether a completed call failed all the same.
	failed(t *toolCall, output string) bool
	// spent returns the least that a prompt has consumed, given the same before
	// an update, and whether the model has answered yet.
	spent(before transcript.Usage, update sdk.SessionUsageUpdate, answered bool) transcript.Usage
}

// launch is how an agent is started and its session opened.
type launch struct {
	args, env []string
	// servers come with the session, beside Operator's own unless noMCP.
	servers []sdk.McpServer
	noMCP   bool
	// mode, if set, is the session mode in which the agent asks.
	mode string
	// model, if set, is the user's own choice, which a loaded session does not go back to by itself.
	model string
	// commands are those that the agent takes but does not list.
	commands []transcript.Choice
	// silence, if set, fails a prompt that ends with no sign of the model.
	silence error
	// twice gives an agent that dies before it has a session one more start.
	twice bool
	// dozes is true if the agent may lose the first message after a pause, so that one must not matter.
	dozes bool
	// login, if set, is the command that logs in.
	login string
}

// errStartAgain gives up a process before it has a session, for one that is prepared anew.
var errStartAgain = errors.New("the agent has to be started again")

func (d Driver) dialectOf(tool string) dialect {
	switch tool {
	case "gemini":
		return &gemini{}
	case "opencode":
		return opencode{}
	case "demo":
		return demoAgent{}
	}
	return standard{reads: d.InstructionFiles}
}

// standard is an agent of which only the protocol is known, and the instruction files that it reads.
type standard struct{ reads []string }

func (standard) prepare(context.Context, driver.Spec, driver.Host) (launch, error) {
	return launch{}, nil
}

func (s standard) guide(ctx context.Context, spec driver.Spec, host driver.Host) (string, error) {
	return wire.NewGuide(spec.Workspace).Supplement(ctx, host, spec.Dir, s.reads...), nil
}

// spent goes by the size of the context, all of which a model that has answered has read or written once.
func (standard) spent(before transcript.Usage, update sdk.SessionUsageUpdate, answered bool) transcript.Usage {
	if answered {
		before.InputTokens = max(before.InputTokens, update.Used)
	}
	return before
}

func (standard) sessionFile(driver.Spec, func(string) string) (string, error) { return "", nil }
func (standard) stale(context.Context) bool                                   { return false }
func (standard) objection(string, string) string                              { return "" }
func (standard) modeIn(string) (string, bool)                                 { return "", false }
func (standard) retry(string) (driver.Notice, bool)                           { return driver.Notice{}, false }
func (standard) callName(string, string) string                               { return "" }
func (standard) refine(context.Context, *transcript.Call, *toolCall)          {}
func (standard) preliminary(*toolCall, *sdk.ToolCallUpdate) bool              { return false }
func (standard) whole(*toolCall) bool                                         { return true }
func (standard) todos(*toolCall) ([]sdk.PlanEntry, bool)                      { return nil, false }
func (standard) visited(context.Context, []sdk.ToolCallLocation)              {}
func (standard) failed(*toolCall, string) bool                                { return false }

func (standard) background(*toolCall, string) (background, bool) { return background{}, false }

func (standard) erase(context.Context, string) {}

type demoAgent struct{ standard }

func (demoAgent) sessionFile(spec driver.Spec, getenv func(string) string) (string, error) {
	return demo.SessionFile(spec.Session.ID, getenv)
}

func (demoAgent) spent(before transcript.Usage, update sdk.SessionUsageUpdate, _ bool) transcript.Usage {
	var usage sdk.Usage
	if json.Unmarshal(update.Meta[demo.SoFar], &usage) != nil {
		return before
	}
	return usageOf(usage)
}
