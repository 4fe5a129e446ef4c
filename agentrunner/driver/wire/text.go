package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"operator/agentrunner/driver"
)

// Diff is the unified diff of one file, named relative to dir if it is inside.
// A nil text stands for a file that does not exist.
func Diff(dir, file string, before, after *string) string {
	oldName, oldText := diffSide("a/", dir, file, before)
	newName, newText := diffSide("b/", dir, file, after)
	if oldText == newText {
		return DiffHeader(oldName, newName)
	}
	return udiff.Unified(oldName, newName, oldText, newText)
}

func diffSide(prefix, dir, file string, text *string) (name, content string) {
	if text == nil {
		return "/dev/null", ""
	}
	return DiffName(prefix, dir, file), *text
}

// DiffHeader is the two lines that open a file's unified diff.
func DiffHeader(oldName, newName string) string {
	return "--- " + oldName + "\n+++ " + newName + "\n"
}

// DiffName is a file's name in a diff's header. One with a line break is
// quoted, as it could otherwise pose as part of the diff.
func DiffName(prefix, dir, file string) string {
	if file = strings.TrimPrefix(file, strings.TrimSuffix(dir, "/")+"/"); !path.IsAbs(file) {
		file = prefix + file
	}
	if strings.ContainsAny(file, "\r\n") {
		return fmt.Sprintf("%q", file)
	}
	return file
}

// Abs resolves a path against dir. It does not clean the path, because ".."
// after a symbolic link is not the directory that cleaning would suggest.
func Abs(dir, file string) string {
	if path.IsAbs(file) {
		return file
	}
	return strings.TrimSuffix(dir, "/") + "/" + file
}

// Rest returns a tool's input as lines of "key: value", without the keys that a
// card already shows, or "" if nothing is left.
func Rest(input json.RawMessage, shown ...string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(input, &fields) != nil {
		return string(input)
	}
	for _, key := range shown {
		delete(fields, key)
	}
	return entries(fields, 0)
}

// maxNesting keeps the cost of Rest in line with the size of its input. What is deeper stays JSON.
const maxNesting = 6

// entries indents each further line of a value, so that none can pose as a key.
func entries(fields map[string]json.RawMessage, depth int) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value, nested := words(fields[key], depth+1)
		if strings.ContainsAny(key, ":\r\n") {
			key = strconv.Quote(key)
		}
		gap := " "
		if nested || strings.Contains(value, "\n") {
			gap = "\n"
		}
		lines = append(lines, key+":"+indent(gap+value))
	}
	return strings.Join(lines, "\n")
}

func words(value json.RawMessage, depth int) (text string, nested bool) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &text) == nil && text != "":
		return text, false
	case depth > maxNesting:
	case json.Unmarshal(value, &fields) == nil && len(fields) > 0:
		return entries(fields, depth), true
	case json.Unmarshal(value, &items) == nil && len(items) > 0:
		lines := make([]string, len(items))
		for i, item := range items {
			text, _ = words(item, depth+1)
			lines[i] = "- " + indent(text)
		}
		return strings.Join(lines, "\n"), true
	}
	return string(value), false
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }

// Denial tells a model why a call was denied, for protocols whose answer to a
// request has no room for a reason.
func Denial(target, reason string) string {
	return fmt.Sprintf("<denied>\nThe user did not allow: %s\nReason: %s\n</denied>", target, reason)
}

// APIError explains a failure of the model's API, given its HTTP status if
// known. login says how to log in to the tool.
func APIError(tool, login string, status int, detail string) error {
	detail = plain(detail)
	switch {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s %w (%s); %s, then retry", tool, driver.ErrLoggedOut, detail, login)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s %w (%s); wait, or choose another model, then retry", tool, driver.SpentError{Rate: true}, detail)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%s's model API is failing (%s); retry later", tool, detail)
	}
	return fmt.Errorf("%s failed: %s", tool, detail)
}

// Spent explains that an account has used up an allowance. resetsAt may be zero.
func Spent(tool string, resetsAt time.Time, detail string) error {
	return fmt.Errorf("%s %w (%s); wait, or use another tool or account", tool, driver.SpentError{ResetsAt: resetsAt}, plain(detail))
}

// Retry is the notice for a failure of the model's API that the agent retries.
// attempt is a count such as "1/10".
func Retry(cause, attempt string) driver.Notice {
	return driver.Notice{Text: fmt.Sprintf("The model API failed (%s). Retrying (%s).", plain(cause), attempt)}
}

// plain takes the message out of an API's error, which some agents pass on as JSON.
func plain(detail string) string {
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal([]byte(detail), &body)
	return strings.TrimRight(strings.TrimSpace(cmp.Or(body.Error.Message, detail)), ".")
}

// Compacted is the notice for an agent that has summarised its conversation.
const Compacted = "The agent summarised the conversation so far to make room."
