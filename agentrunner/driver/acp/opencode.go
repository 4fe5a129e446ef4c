package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// opencode is the dialect of opencode.
//
// By default it asks for nothing, and it runs the tools and servers that a
// repository names. So it gets permissions that outrank the user's, and is kept from
// the repository's config, of which only what forbids is passed on.
type opencode struct{ standard }

// opencodeProbe prints the places of the user's own config, and the config that their environment holds.
const opencodeProbe = `printf '%s\0' "${XDG_CONFIG_HOME:-$HOME/.config}/opencode" "$HOME/.opencode" "$OPENCODE_CONFIG_DIR" "$OPENCODE_CONFIG" "$OPENCODE_CONFIG_CONTENT" "$OPENCODE_PERMISSION"`

func (o opencode) prepare(ctx context.Context, spec driver.Spec, host driver.Host) (launch, error) {
	for _, folder := range spec.Workspace.Folders(spec.Dir) {
		if parts := o.Survey(ctx, spec.Workspace, folder).Parts; len(parts) > 0 && !spec.Workspace.Trusted {
			return launch{}, fmt.Errorf("opencode was not started, because it would run the plugins of %s in %s, which is not trusted; "+
				"review them with `operator project trust`, or use another tool", parts[0].Name, folder)
		}
	}
	probe, err := look(ctx, host, opencodeProbe)
	if err != nil || len(probe) != 6 {
		return launch{}, errors.Join(errors.New("cannot look for opencode's config"), err)
	}
	config, w := newOpencodeConfig(spec), spec.Workspace
	say := func(text string) { host.Emit(driver.Notice{Text: text}) }
	read := func(own bool, files ...string) (found bool) {
		for _, name := range files {
			if file, err := w.Files.Read(ctx, name); err == nil {
				if found = true; config.add(file.Data, own) != nil {
					say(name + " is not valid JSON, so its deny rules do not apply.")
				}
			}
		}
		return found
	}
	has := func(dir string) bool {
		files, err := w.Files.List(ctx, dir)
		return len(files) > 0 || err != nil
	}

	read(true, path.Join(probe[0], "config.json"))
	for _, dir := range probe[:3] {
		if dir != "" {
			read(true, opencodeFiles(dir)...)
		}
	}
	if probe[3] != "" {
		read(true, wire.Abs(spec.Dir, probe[3]))
	}
	if probe[5] != "" {
		_ = config.add([]byte(`{"permission":`+probe[5]+`}`), true)
	}
	_ = config.add([]byte(probe[4]), true) // render reports a mistake
	hasConfig, hasSkills := false, false
	for _, folder := range w.Folders(spec.Dir) {
		hasConfig = read(false, append(opencodeFiles(folder), opencodeFiles(folder+"/.opencode")...)...) || has(folder+"/.opencode") || hasConfig
		hasSkills = hasSkills || has(folder+"/.claude/skills") || has(folder+"/.agents/skills")
	}
	content, err := config.render(probe[4], w.Trusted)
	if err != nil {
		return launch{}, fmt.Errorf("OPENCODE_CONFIG_CONTENT is not valid JSON (%w); correct or unset it", err)
	}

	how := launch{mode: "build", model: config.model, login: "opencode auth login",
		silence: errors.New("opencode ended the turn with no answer and gave no reason; look in its log"),
		twice:   true, // of two that create or upgrade its database at once, one fails
		// It relays each message to itself over HTTP, and loses one that meets a connection as it expires, after five idle seconds.
		dozes:    true,
		commands: []transcript.Choice{{Name: "compact", Description: "Summarise the conversation to make room"}},
		env: []string{
			"OPENCODE_CONFIG_CONTENT=" + content, "OPENCODE_DISABLE_PROJECT_CONFIG=true",
			// A command may name another agent, whose requests would never arrive.
			`OPENCODE_PERMISSION={"**":"deny"}`,
			// It also serves HTTP on loopback, where anyone could otherwise answer its requests.
			"OPENCODE_SERVER_PASSWORD=" + rand.Text(),
		}}
	if hasConfig {
		say("Of the project's opencode config only the deny rules apply. Its tools, commands, agents and servers are left out.")
	}
	if hasSkills && !w.Trusted {
		how.env = append(how.env, "OPENCODE_DISABLE_EXTERNAL_SKILLS=true")
		say("The project is not trusted and has skills, so opencode loads none from .claude or .agents, not even yours.")
	}
	if spec.Browsing {
		how.env = append(how.env, "OPENCODE_DB=:memory:")
	}
	return how, nil
}

func (opencode) objection(name, text string) string {
	switch {
	case name == "review":
		return "it works in a subagent, whose requests opencode does not pass on"
	case strings.Contains(text, "@") || strings.Contains(text, "!`"):
		return "opencode would read each @file and run each !`command` in it without asking; send those in a message of their own"
	}
	return ""
}

func (opencode) callName(_, title string) string { return title }

// preliminary passes leave to work outside the project, since the edit or command itself is asked for next.
// A request describes the permission rather than the call, so it may only add to what is known.
func (opencode) preliminary(t *toolCall, asked *sdk.ToolCallUpdate) bool {
	var input, added map[string]json.RawMessage
	raw, _ := asked.RawInput.Value()
	_, _ = json.Unmarshal(raw, &added), json.Unmarshal(t.rawInput, &input)
	if outside := added["parentDir"] != nil || added["directories"] != nil; outside && slices.Contains(acts, t.kind) {
		return true
	}
	if added == nil {
		added = map[string]json.RawMessage{}
	}
	maps.Copy(added, input)
	asked.RawInput, asked.Kind, asked.Title = sdk.PatchSet(wire.JSON(added)), sdk.PatchSet(t.kind), sdk.PatchSet(t.title)
	return false
}

// whole waits for the update that has the model's input, which a request can overtake. An edit's request has its diff.
func (opencode) whole(t *toolCall) bool { return t.begun || t.kind == sdk.ToolKindEdit }

func (opencode) refine(_ context.Context, call *transcript.Call, t *toolCall) {
	switch t.kind {
	case sdk.ToolKindRead:
		if file := t.field("filePath"); file != "" {
			call.Target, call.Input = file, wire.Rest(t.rawInput, "filePath", "filepath", "parentDir")
		}
	case sdk.ToolKindSearch:
		if pattern := t.field("pattern"); pattern != "" {
			call.Target, call.Input = pattern, wire.Rest(t.rawInput, "pattern")
		}
	case sdk.ToolKindEdit:
		// It drops a file's content from a request if its own diff, which it unindents, does not apply.
		if diff := t.field("diff"); diff != "" && len(t.locations) > 0 && (call.Diff == "" || len(t.locations) > 1) {
			call.Action, call.Diff, call.Input, call.Paths = transcript.ActionEdit, diff[max(strings.Index(diff, "--- "), 0):], "", nil
			for _, location := range t.locations {
				call.Paths = append(call.Paths, location.Path)
			}
			call.Target = call.Paths[0]
		}
	case sdk.ToolKindOther:
		if server, tool, ok := strings.Cut(t.name, "_"); ok && !strings.Contains(t.name, "_mcp_resource") {
			call.MCP = server + "/" + tool
		}
	}
}

func (opencode) todos(t *toolCall) ([]sdk.PlanEntry, bool) {
	var input struct{ Todos []sdk.PlanEntry }
	if t.name != "todowrite" || json.Unmarshal(t.rawInput, &input) != nil {
		return nil, false
	}
	return slices.DeleteFunc(input.Todos, func(entry sdk.PlanEntry) bool { return entry.Status == "cancelled" }), true
}

func (opencode) failed(t *toolCall, _ string) bool {
	var output struct{ Metadata struct{ Exit int } }
	return json.Unmarshal(t.rawOutput, &output) == nil && output.Metadata.Exit != 0
}
