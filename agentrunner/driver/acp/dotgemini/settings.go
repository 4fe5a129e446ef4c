package dotgemini

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Settings is a JSON object as Gemini sees it. A struct would not do: its keys
// match in any case, so a second spelling could hide what Gemini reads, and one
// value of the wrong type would lose the rest.
type Settings map[string]json.RawMessage

var stringOrComment = regexp.MustCompile(`(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/`)

func parseSettings(text string) (s Settings, err error) {
	err = json.Unmarshal([]byte(stringOrComment.ReplaceAllString(text, "$1")), &s)
	return s, err
}

func (f *Folder) readSettings(ctx context.Context) {
	name, problems := f.in("settings.json"), len(f.Problems)
	var text string
	if text, f.hasSettings = f.read(ctx, name); !f.hasSettings || len(f.Problems) > problems {
		return
	}
	var err error
	if f.Settings, err = parseSettings(text); err != nil {
		f.problem(name, err)
	}
}

func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

// Object returns the object at a path of keys, or nil.
func (s Settings) Object(keys ...string) Settings {
	for _, key := range keys {
		s = decode[Settings](s[key])
	}
	return s
}

// Text returns a key's string, or "".
func (s Settings) Text(key string) string { return decode[string](s[key]) }

// List returns a key's strings, of which there may be one without brackets.
func (s Settings) List(key string) []string {
	if one := s.Text(key); one != "" {
		return []string{one}
	}
	return decode[[]string](s[key])
}

func (s Settings) keys() []string { return slices.Sorted(maps.Keys(s)) }

// is reports whether a key holds a truth value, which Gemini also takes as a string.
func (s Settings) is(key, value string) bool {
	return strings.EqualFold(strings.Trim(string(s[key]), `"`), value)
}

// only reports whether the object has no other keys than those given.
func (s Settings) only(keys ...string) bool {
	return !slices.ContainsFunc(s.keys(), func(key string) bool { return !slices.Contains(keys, key) })
}

// InstructionNames returns the names of the instruction files that the settings add to GEMINI.md.
func (s Settings) InstructionNames() []string { return s.Object("context").List("fileName") }

// Any other name could be that of a login in ~/.gemini, where Gemini looks for it too.
var markdownName = regexp.MustCompile(`^[\w.-]+\.md$`)

// harmless reports whether the settings do nothing but name instruction files and exclude tools.
func (s Settings) harmless() bool {
	for key := range s {
		switch object := s.Object(key); {
		case key == "$schema":
		case key == "tools" && object.only("exclude") && object.List("exclude") != nil:
		case key == "context" && object.only("fileName") && s.InstructionNames() != nil &&
			!slices.ContainsFunc(s.InstructionNames(), func(name string) bool { return !markdownName.MatchString(name) }):
		default:
			return false
		}
	}
	return true
}
