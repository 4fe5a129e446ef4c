package claude

import (
	"encoding/json"
	"maps"
	"slices"
)

// fields is a JSON object: a tool's input, or settings. It is a map because a struct would
// match keys in any case, and so could show "Command" where the CLI runs "command".
type fields map[string]json.RawMessage

// field returns as much of a value as fits its type.
func field[T any](f fields, key string) (value T) {
	_ = json.Unmarshal(f[key], &value)
	return value
}

func (f fields) text(key string) string    { return field[string](f, key) }
func (f fields) object(key string) fields  { return field[fields](f, key) }
func (f fields) keys() []string            { return slices.Sorted(maps.Keys(f)) }
func (f fields) is(key, value string) bool { return string(f[key]) == value }

func (f fields) texts(key string) []string {
	return slices.DeleteFunc(field[[]string](f, key), func(text string) bool { return text == "" })
}
