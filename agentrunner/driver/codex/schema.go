package codex

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// strictSchema has the keywords that OpenAI's API takes in the schema of an answer.
type strictSchema struct {
	Type, Enum, Minimum, Maximum, MinItems, MaxItems json.RawMessage
	Title, Description                               string
	Properties                                       map[string]strictSchema
	Required                                         []string
	AdditionalProperties                             *bool
	Items                                            *strictSchema
}

// strict reports whether Codex can be given a schema. It asks the API to enforce it, which
// fails the turn unless every object is closed and has no optional property.
func strict(schema string) bool {
	var s strictSchema
	decoder := json.NewDecoder(strings.NewReader(schema))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&s) == nil && string(s.Type) == `"object"` && s.closed()
}

func (s strictSchema) closed() bool {
	if bytes.Contains(s.Type, []byte("array")) && (s.Items == nil || !s.Items.closed()) {
		return false
	}
	if bytes.Contains(s.Type, []byte("object")) && (s.Properties == nil || s.AdditionalProperties == nil || *s.AdditionalProperties) {
		return false
	}
	for _, property := range s.Properties {
		if !property.closed() {
			return false
		}
	}
	return s.Type != nil && slices.Equal(names(s.Properties), slices.Sorted(slices.Values(s.Required)))
}
