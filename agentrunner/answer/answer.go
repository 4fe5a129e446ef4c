// Package answer holds a model's answer to a JSON Schema. Doing this here,
// rather than in each agent, makes structured output the same on every tool.
package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxSchemaBytes = 1 << 20
	maxViolations  = 20
	maxLineRunes   = 300
	schemaURL      = "operator:///schema.json"
)

// Schema is a compiled JSON Schema, safe for concurrent use.
type Schema struct{ compiled *jsonschema.Schema }

// Compile reads a self-contained schema; the default draft is 2020-12.
func Compile(schema []byte) (*Schema, error) {
	if len(schema) > maxSchemaBytes {
		return nil, errors.New("the schema is larger than the limit of 1 MiB")
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // knows no scheme, so it reads no file and no URL
	if err := compiler.AddResource(schemaURL, doc); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(schemaURL)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf("the schema refers to %s, which is outside it; copy that part under $defs",
			strings.TrimPrefix(outside.URL, "operator:///"))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, fmt.Errorf("the schema is not valid:\n%s", violations(invalid.Err))
	}
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %s", strings.ReplaceAll(err.Error(), schemaURL, ""))
	}
	return &Schema{compiled}, nil
}

// Check returns the last JSON value in text that satisfies the schema. Its
// error is written to be sent back to the model for a correction.
func (s *Schema) Check(text string) (json.RawMessage, error) {
	var value, worst string
	problem := errors.New("the answer contains no JSON")
	for _, candidate := range candidates(strings.ToValidUTF8(text, "\uFFFD")) {
		if err := s.validate(candidate); err == nil {
			value = candidate
		} else if len(candidate) >= len(worst) {
			worst, problem = candidate, err
		}
	}
	if value == "" {
		return nil, problem
	}
	return json.RawMessage(value), nil
}

func (s *Schema) validate(candidate string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(candidate))
	if err != nil {
		return fmt.Errorf("the answer is not valid JSON: %w", err)
	}
	if err := s.compiled.Validate(value); err != nil {
		return fmt.Errorf("the answer does not match the schema:\n%s", violations(err))
	}
	return nil
}

// violations shortens the library's list, which comes after a heading.
func violations(err error) string {
	lines := strings.Split(strings.ReplaceAll(err.Error(), "- at '':", "- at the top level:"), "\n")
	if len(lines) > 1 {
		lines = lines[1:]
	}
	if more := len(lines) - maxViolations; more > 0 {
		lines = append(lines[:maxViolations], fmt.Sprintf("- and %d more", more))
	}
	for i, line := range lines {
		if runes := []rune(line); len(runes) > maxLineRunes {
			lines[i] = string(runes[:maxLineRunes/2]) + "…" + string(runes[len(runes)-maxLineRunes/2:])
		}
	}
	return strings.Join(lines, "\n")
}
