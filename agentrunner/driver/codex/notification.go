package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

var notifications = map[string]func(*client, notification){
	"turn/started":                      (*client).turnStarted,
	"turn/completed":                    (*client).turnCompleted,
	"turn/plan/updated":                 (*client).planned,
	"item/started":                      (*client).itemStarted,
	"item/completed":                    (*client).itemCompleted,
	"item/agentMessage/delta":           func(c *client, n notification) { c.delta(n, false) },
	"item/reasoning/summaryTextDelta":   func(c *client, n notification) { c.delta(n, true) },
	"item/commandExecution/outputDelta": func(c *client, n notification) { c.output(n.ItemID, n.Delta) },
	"item/mcpToolCall/progress":         func(c *client, n notification) { c.output(n.ItemID, n.Message+"\n") },
	"serverRequest/resolved":            (*client).resolved,
	"thread/tokenUsage/updated":         (*client).count,
	"account/rateLimits/updated":        (*client).limited,
	"hook/completed":                    (*client).hookRan,
	"error":                             (*client).retrying,
	"mcpServer/startupStatus/updated":   (*client).serverStarted,
	"warning":                           (*client).warning,
	"configWarning":                     (*client).warning,
	"deprecationNotice":                 (*client).warning,
	"guardianWarning":                   (*client).warning,
	"model/rerouted": func(c *client, n notification) {
		c.warn(fmt.Sprintf("The provider answered with the model %s in place of %s.", n.ToModel, n.FromModel))
	},
}

// ignored are the notifications that Codex is asked not to send. They repeat what
// another says, or belong to its own interface or to requests that Operator never makes.
var ignored = strings.Fields(`
	account/gatewayOAuth/changed account/login/completed account/updated app/list/updated
	autoApprovalReview/strictReviewRequired command/exec/outputDelta externalAgentConfig/import/completed
	externalAgentConfig/import/progress fs/changed fuzzyFileSearch/sessionCompleted fuzzyFileSearch/sessionUpdated hook/started
	item/autoApprovalReview/completed item/autoApprovalReview/started item/commandExecution/terminalInteraction
	item/fileChange/outputDelta item/fileChange/patchUpdated item/plan/delta item/reasoning/summaryPartAdded item/reasoning/textDelta
	mcpServer/event/stream/notification mcpServer/oauthLogin/completed model/safetyBuffering/updated model/verification
	modelProvider/authRecoveryCompleted modelProvider/authRecoveryStarted process/exited process/outputDelta project/changed
	remoteControl/status/changed skills/changed thread/archived thread/attachment/updated thread/closed thread/compacted
	thread/deleted thread/environment/connected thread/environment/disconnected thread/goal/cleared thread/goal/updated
	thread/name/updated thread/prediction/updated thread/project/updated thread/queue/changed thread/readState/changed
	thread/realtime/closed thread/realtime/error thread/realtime/item/completed thread/realtime/item/started
	thread/realtime/item/transcript/delta thread/realtime/itemAdded thread/realtime/outputAudio/delta thread/realtime/sdp
	thread/realtime/started thread/realtime/transcript/delta thread/realtime/transcript/done thread/reverted
	thread/sample/textDelta thread/search/partial thread/section/changed thread/settings/updated thread/started
	thread/status/changed thread/unarchived turn/diff/updated turn/moderationMetadata windows/worldWritableWarning
	windowsSandbox/setupCompleted`)

// ignoredItems come only of requests that Operator never makes.
var ignoredItems = []string{"dynamicToolCall", "enteredReviewMode", "exitedReviewMode", "functionCallOutput"}

func (c *client) handle(m wire.Message) error {
	switch handler, known := notifications[m.Method]; {
	case m.ID != nil:
		c.ask(m)
	case !known:
		if !slices.Contains(ignored, m.Method) {
			c.rpc.UnknownKind(m.Method, m.Params)
		}
	case c.root != nil || !strings.HasPrefix(m.Method, "item/") && !strings.HasPrefix(m.Method, "turn/"):
		// Some notifications give these fields other types; what does not fit is left empty.
		n := notification{raw: m.Params}
		_ = json.Unmarshal(m.Params, &n)
		handler(c, n)
	}
	return nil
}

// parent returns the id of the call under which a thread's doings are shown, if it is a subagent's.
func (c *client) parent(th *thread) string {
	if th.work == nil {
		return ""
	}
	return c.show(th.work)
}

func (c *client) delta(n notification, thinking bool) {
	c.host.Emit(driver.Delta{ID: n.ItemID, Text: n.Delta, Thinking: thinking, Parent: c.parent(c.thread(n.ThreadID))})
}

// items has what is done with each kind of item, other than a tool call, once it is complete.
var items = map[string]func(*client, *thread, item){
	"agentMessage": (*client).agentSaid,
	"reasoning": func(c *client, th *thread, it item) {
		if summary := strings.Join(it.Summary, "\n\n"); summary != "" {
			c.host.Emit(driver.MessageEnd{ID: it.ID, Text: summary, Thinking: true, Parent: c.parent(th)})
		}
	},
	"userMessage": func(c *client, th *thread, it item) {
		if th == c.root && c.turn != nil {
			c.turn.unanswered = true
			c.arrived(it.ClientID)
		}
	},
	"plan": func(c *client, th *thread, it item) {
		if th == c.root && c.turn != nil {
			c.turn.plan = it.Text
		}
	},
	"subAgentActivity": func(c *client, th *thread, it item) {
		if it.Kind == "started" || it.Kind == "interacted" {
			c.announce(th, it)
		}
	},
	"hookPrompt": func(c *client, _ *thread, it item) {
		for _, fragment := range it.Fragments {
			c.host.Emit(driver.Notice{Text: "A hook told the agent to go on: " + fragment.Text})
		}
	},
	"contextCompaction": func(c *client, th *thread, _ item) {
		if th == c.root {
			c.host.Emit(driver.Notice{Text: wire.Compacted})
		}
	},
}

func (c *client) itemStarted(n notification) {
	th := c.thread(n.ThreadID)
	if th == c.root && c.turn != nil && n.Item.Type != "subAgentActivity" {
		c.turn.unanswered = false
	}
	if tools[n.Item.Type] != nil {
		c.startCall(th, n.Item)
	}
}

func (c *client) itemCompleted(n notification) {
	switch th, it := c.thread(n.ThreadID), n.Item; {
	case tools[it.Type] != nil:
		c.endCall(th, it)
	case items[it.Type] != nil:
		items[it.Type](c, th, it)
	case !slices.Contains(ignoredItems, it.Type):
		c.rpc.UnknownKind("item "+it.Type, n.raw)
	}
}

func (c *client) agentSaid(th *thread, it item) {
	if len(it.Questions) > 0 && c.turn != nil {
		c.askInPassing(it)
		return
	} else if it.Text == "" {
		return
	}
	c.host.Emit(driver.MessageEnd{ID: it.ID, Text: it.Text, Parent: c.parent(th)})
	if th.said = it.Text; th.work != nil {
		c.printed(th.work, it.Text+"\n")
	} else if th == c.root && c.turn != nil {
		c.turn.answered(it)
	}
}

var todoStatus = map[string]transcript.Status{"inProgress": transcript.Running, "completed": transcript.Completed}

func (c *client) planned(n notification) {
	if n.ThreadID != c.root.id {
		return
	}
	var todos []transcript.Todo
	for _, step := range n.Plan {
		todos = append(todos, transcript.Todo{Text: step.Step, Status: cmp.Or(todoStatus[step.Status], transcript.Pending)})
	}
	c.host.Emit(driver.Planned{Todos: todos})
}

func (c *client) hookRan(n notification) {
	var said []string
	for _, entry := range n.Run.Entries {
		if entry.Kind != "context" {
			said = append(said, strings.TrimSpace(entry.Text))
		}
	}
	text, refused := strings.Join(said, "\n"), n.Run.Status == "blocked" || n.Run.Status == "stopped"
	event := strings.ToLower(wordStart.ReplaceAllString(n.Run.EventName, " $0"))
	switch onPrompt := n.Run.EventName == "userPromptSubmit" || n.Run.EventName == "sessionStart"; {
	case refused && onPrompt && c.turn != nil && c.threads[n.ThreadID] == c.root:
		// Codex calls such a turn completed.
		c.cutShort(fmt.Errorf("%s %w. A hook blocked it: %s", c.spec.Tool, driver.ErrBlocked, cmp.Or(text, "it gave no reason")))
	case text != "":
		c.host.Emit(driver.Notice{Text: "A hook (" + event + "): " + text, Warning: n.Run.Status != "completed"})
	}
}

func (c *client) serverStarted(n notification) {
	var server struct{ Error string }
	_ = json.Unmarshal(n.raw, &server)
	c.warn(server.Error)
}

func (c *client) warning(n notification) {
	// Operator loads the project itself, and says what it left out.
	if text := wire.Paragraphs(n.Message, n.Summary, n.Details); !strings.Contains(text, "until the project is trusted") {
		c.warn(text)
	}
}

func (c *client) warn(text string) {
	if text != "" && text != c.warned {
		c.warned = text
		c.host.Emit(driver.Notice{Text: text, Warning: true})
	}
}
