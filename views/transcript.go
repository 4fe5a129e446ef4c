package views

import (
	"path"
	"regexp"
	"strings"

	"github.com/a-h/templ"

	"operator/store"
)

// Apply returns the fragments that bring a transcript past a batch of events.
// htmx finds all of a message's targets before it swaps any, so each item's
// events are first folded into one change.
func Apply(scope Scope, events []store.Event) templ.Component {
	if len(events) == 1 && events[0].Type == store.EventDelta { // by far the most common batch
		return extendMessage(scope, store.Item{Event: events[0], Tail: events[0].Text})
	}
	var changes []templ.Component
	if opened := store.Fold(events); opened != nil {
		changes = append(changes, appendItems(scope, opened))
	}
	var order []string
	byItem, isNew := map[string][]store.Event{}, map[string]bool{}
	for _, e := range events {
		if e.Opens {
			isNew[e.Item] = true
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

// change updates an item that is already on the page, by folding its events onto a blank one.
func change(scope Scope, events []store.Event) templ.Component {
	blank := events[0]
	blank.Opens, blank.Type, blank.Body = true, "", store.Body{}
	switch item := store.Fold(append([]store.Event{blank}, events...))[0]; {
	case item.Type != "":
		return replaceItem(scope, item)
	case item.Status != "":
		return setTurnStatus(scope, item)
	default:
		return extendMessage(scope, item)
	}
}

// replacement is how an item takes the place of its older self. A morph keeps
// what the reader has opened or selected, but a failure must open by itself,
// and a prompt's children are hidden from morphs.
func replacement(item store.Item) string {
	if item.Failed || item.Type == store.EventPrompt {
		return "outerHTML"
	}
	return "outerMorph"
}

// splitPrompt parts what a person wrote from the context that Operator added.
func splitPrompt(text string) (instruction, added string) {
	instruction, added, _ = strings.Cut(text, store.ContextRule)
	return instruction, added
}

func retryable(end store.Body) bool {
	return end.Role == store.RolePrompt && end.Status != store.Completed && end.Reason != store.ReasonStopped
}

func callIcon(call store.Call) string {
	if icons[string(call.Action)] == "" {
		return string(store.ActionOther)
	}
	return string(call.Action)
}

func target(call store.Call) string {
	line := store.Headline(call.Target, 200)
	if call.Action == store.ActionEdit || call.Action == store.ActionRead {
		return brief(line)
	}
	return line
}

var fileHeader = regexp.MustCompile(`^--- .*\n\+\+\+ (.*)\n`)

// editDiff leaves out a header that only repeats the call's target. One that deletes or moves the file stays.
func editDiff(call store.Call) string {
	m := fileHeader.FindStringSubmatch(call.Diff)
	if m != nil && len(call.Paths) == 1 && path.Base(m[1]) == path.Base(call.Target) {
		return call.Diff[len(m[0]):]
	}
	return call.Diff
}

// editedFile is the file whose language a call's diff is in, if there is just one.
func editedFile(call store.Call) string {
	if len(call.Paths) == 1 {
		return call.Paths[0]
	}
	return ""
}
