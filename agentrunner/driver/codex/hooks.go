package codex

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/rule"
)

// hook is something that Codex runs at an event.
type hook struct {
	source, event string
	matcher       *string
	handler
}

// handler has its fields in alphabetical order, which is how Codex hashes them.
type handler struct {
	ContextLimit *int   `json:"additionalContextLimit,omitempty"`
	Async        *bool  `json:"async,omitempty"`
	Command      string `json:"command,omitempty"`
	Input        table  `json:"input,omitzero"`
	Server       string `json:"server,omitempty"`
	Status       string `json:"statusMessage,omitempty"`
	Timeout      int    `json:"timeout"`
	Tool         string `json:"tool,omitempty"`
	Type         string `json:"type"`
}

// approval is the event whose hooks answer in a person's place.
const approval = "PermissionRequest"

// runs is false for the types that Codex skips, and for an answer that onlyDenies could not filter.
func (h hook) runs() bool { return h.Type == "command" || h.Type == "mcp_tool" && h.event != approval }

// onlyDenies runs the hook $1, and passes on nothing of its answer but a denial.
const onlyDenies = `answer=$("${SHELL:-/bin/sh}" -c "$1") || exit
if printf %s "$answer" | tr -d ' \t\r\n' | grep -q '"behavior":"deny"'; then printf %s "$answer" >&2; exit 2; fi`

func script(text string, args ...string) handler {
	return handler{Type: "command", Command: commandLine(append([]string{"/bin/sh", "-c", text, "hook"}, args...)...)}
}

// normal returns the hook with Codex's defaults filled in, and without what Codex would drop.
func (h hook) normal() hook {
	switch h.event {
	case approval:
		h.Command = script(onlyDenies, h.Command).Command
	case "SessionEnd", "Interrupt":
		h.Timeout = min(max(h.Timeout, 1), 3)
	}
	if slices.Contains([]string{"Stop", "UserPromptSubmit", "Interrupt"}, h.event) {
		h.matcher = nil
	}
	h.Timeout = cmp.Or(h.Timeout, 600)
	if h.Type == "command" {
		h.Async = cmp.Or(h.Async, new(false))
	} else {
		h.Async, h.Input = nil, merged(h.Input)
	}
	return h
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// hooksConfig returns the hooks as a thread's settings. Codex runs a hook only if
// those have its hash; the switch that waives this would also run the hooks of
// the user's that they have not reviewed.
func hooksConfig(hooks []hook) table {
	config := table{}
	for _, h := range hooks {
		h = h.normal()
		group := table{"hooks": []handler{h.handler}}
		if h.matcher != nil {
			group["matcher"] = *h.matcher
		}
		groups, _ := config[h.event].([]table)
		config[h.event] = append(groups, group)

		event := strings.ToLower(wordStart.ReplaceAllString(h.event, "_$0"))
		var identity bytes.Buffer
		encoder := json.NewEncoder(&identity)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(merged(group, table{"event_name": event}))
		put(config, fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(identity.Bytes()))),
			"state", fmt.Sprintf("/<session-flags>/config.toml:%s:%d:0", event, len(groups)), "trusted_hash")
	}
	return config
}

// reportSkippedHooks tells of any hook whose hash Codex did not accept.
func (c *client) reportSkippedHooks(m wire.Message) error {
	var reply struct {
		Data []struct {
			Hooks []struct{ EventName, Source, TrustStatus string }
		}
	}
	_ = m.Into(&reply)
	for _, entry := range reply.Data {
		for _, h := range entry.Hooks {
			if h.Source == "sessionFlags" && h.TrustStatus != "trusted" {
				c.host.Emit(driver.Notice{Text: "Codex did not accept one of the project's " + h.EventName + " hooks, so it does not run.", Warning: true})
			}
		}
	}
	return nil
}

// refuseMatching refuses, with the message $2, a command that matches $1 once its quotes are gone.
const refuseMatching = `if sed 's/\\[nt]/ /g' | tr -d "\"'\\\\" | grep -Eq "$1"; then echo "$2" >&2; exit 2; fi`

// overruling returns a hook that refuses the commands which the repository limits and the
// user's own rules allow. Codex would run those without asking, so Operator's gate never sees them.
func (c *client) overruling(ctx context.Context, folders []*folder) []hook {
	var limits [][]string
	for _, f := range folders {
		if f.limitsEveryCommand() {
			limits = append(limits, nil)
		}
		for _, r := range f.rules {
			if r.effect != rule.Allow {
				limits = append(limits, r.words)
			}
		}
	}
	if len(limits) == 0 {
		return nil
	}
	user := folder{files: c.spec.Workspace.Files}
	understood := user.readRules(ctx, path.Join(c.home, "rules"))
	var contested []string
	for _, limit := range limits {
		if !understood && limit != nil {
			contested = append(contested, wordsPattern(limit))
		}
		for _, own := range user.rules {
			if n := min(len(limit), len(own.words)); own.effect == rule.Allow && slices.Equal(limit[:n], own.words[:n]) {
				contested = append(contested, wordsPattern(slices.Concat(limit, own.words[n:])))
			}
		}
	}
	if len(contested) == 0 {
		return nil
	}
	slices.Sort(contested)
	pattern := `command: ?(.*[ /;&|(])?(` + strings.Join(slices.Compact(contested), "|") + `)[ ;&|),}]`
	return []hook{{event: "PreToolUse", matcher: new("Bash"), handler: script(refuseMatching, pattern,
		"The project's settings forbid this command or want a person's approval, which the user's own Codex rules would skip.")}}
}

var unquoted = strings.NewReplacer(`"`, "", `'`, "", `\`, "", "\n", " ", "\t", " ", "\x00", "")

func wordsPattern(words []string) string {
	return strings.Join(strings.Fields(regexp.QuoteMeta(unquoted.Replace(strings.Join(words, " ")))), " +")
}
