package views

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"operator/store"
	"operator/store/transcript"
)

// The parts of an item that change by themselves, as the ends of their ids.
const (
	tailPart      = "-t"
	rowPart       = "-row"
	decisionsPart = "-asks"
	stepsPart     = "-steps"
)

// Apply returns the fragments that bring a transcript past a batch of events.
// htmx finds all of a message's targets before it swaps any, so each item's
// events are first folded into one change.
func Apply(scope Scope, events []transcript.Event) templ.Component {
	if len(events) == 1 && events[0].Type == transcript.EventDelta { // by far the most common batch
		return extendMessage(scope, transcript.Item{Event: events[0], Tail: events[0].Text})
	}
	var changes []templ.Component
	for opened := transcript.Nest(transcript.Fold(events)); len(opened) > 0; {
		part, n := home(opened[0]), 1
		for n < len(opened) && home(opened[n]) == part {
			n++
		}
		changes, opened = append(changes, appendNodes(scope, part, opened[:n])), opened[n:]
	}
	var order []string
	byItem, isNew := map[string][]transcript.Event{}, map[string]bool{}
	for _, e := range events {
		if e.Opens {
			isNew[e.Item] = true
			if e.Cause == transcript.CauseMoved {
				changes = append(changes, swap(scope.id(e.Item), "delete"))
			}
		}
		if !isNew[e.Item] {
			if byItem[e.Item] == nil {
				order = append(order, e.Item)
			}
			byItem[e.Item] = append(byItem[e.Item], e)
		}
	}
	for _, id := range order {
		changes = append(changes, change(scope, byItem[id]))
	}
	return templ.Join(changes...)
}

// home is the element that a new item is added to.
func home(n *transcript.Node) string {
	switch {
	case n.Parent == "":
		return "log"
	case n.Type == transcript.EventRequest:
		return n.Parent + decisionsPart
	}
	return n.Parent + stepsPart
}

// change updates an item that is already on the page, by folding its events onto a blank one.
func change(scope Scope, events []transcript.Event) templ.Component {
	blank := events[0]
	blank.Opens, blank.Type, blank.Body = true, "", transcript.Body{}
	switch item := transcript.Fold(append([]transcript.Event{blank}, events...))[0]; {
	case item.Type != "":
		return replaceItem(scope, item)
	case item.Status != "":
		item.Role = events[0].Role
		return setTurnStatus(scope, item)
	case events[0].Type == transcript.EventOutput:
		item.Restart = slices.ContainsFunc(events, func(e transcript.Event) bool { return e.Restart })
		return extendOutput(scope, item)
	default:
		return extendMessage(scope, item)
	}
}

// replacement is how an item takes the place of its older self. A morph keeps
// what the reader has opened or selected, but a failure must open by itself,
// and a prompt's children are hidden from morphs.
func replacement(item transcript.Item) string {
	if item.Failed || item.Type == transcript.EventPrompt {
		return "outerHTML"
	}
	return "outerMorph"
}

// splitPrompt parts what a person wrote from the context that Operator added.
func splitPrompt(text string) (instruction, added string) {
	instruction, added, _ = strings.Cut(text, transcript.ContextRule)
	return instruction, added
}

func retryable(end transcript.Body) bool {
	return end.Role == transcript.RolePrompt && end.Status != store.Completed && end.Cause != transcript.CauseStopped
}

func callIcon(call transcript.Call) string {
	if icons[string(call.Action)] == "" {
		return string(transcript.ActionOther)
	}
	return string(call.Action)
}

func wentWell(it transcript.Item) bool {
	return it.Type == transcript.EventResult && !it.Failed && !it.Unfinished
}

// verb spells an MCP tool as words.
func verb(call transcript.Call) string {
	if server, tool, found := strings.Cut(call.MCP, "/"); found && call.Action == transcript.ActionOther {
		return server + ": " + strings.ReplaceAll(tool, "_", " ")
	} else if isHostCard(call) {
		return "Connect from the sandbox to"
	}
	return call.Verb()
}

// fieldGroups gathers the named fields that follow each other. Plain text stands alone.
func fieldGroups(list []transcript.Field) (groups [][]transcript.Field) {
	for i, f := range list {
		if i == 0 || f.Name == "" || list[i-1].Name == "" {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
	}
	return groups
}

// target is what a call acts on or, if it names nothing, the start of its input.
func target(call transcript.Call) string {
	if call.Target == "" {
		var values []string
		for _, f := range call.InputFields() {
			for f.Fields != nil {
				f = f.Fields[0]
			}
			if f.Value != "true" && f.Value != "false" { // which say nothing without their names
				values = append(values, transcript.Headline(f.Value, 200))
			}
		}
		return transcript.Headline(joined(values...), 200)
	}
	line := transcript.Headline(call.Target, 200)
	if call.Action == transcript.ActionEdit || call.Action == transcript.ActionRead {
		return brief(line)
	}
	return line
}

var fileHeader = regexp.MustCompile(`^--- .*\n\+\+\+ (.*)\n`)

// editDiff leaves out a header that only repeats the call's target. One that deletes or moves the file stays.
func editDiff(call transcript.Call) string {
	m := fileHeader.FindStringSubmatch(call.Diff)
	if m != nil && len(call.Paths) == 1 && path.Base(m[1]) == path.Base(call.Target) {
		return call.Diff[len(m[0]):]
	}
	return call.Diff
}

// editedFile is the file whose language a call's diff is in, if there is just one.
func editedFile(call transcript.Call) string {
	if len(call.Paths) == 1 {
		return call.Paths[0]
	}
	return ""
}
