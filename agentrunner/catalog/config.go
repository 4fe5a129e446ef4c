package catalog

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

//go:embed schema.json
var schemaJSON []byte

// Schema returns the JSON Schema that a tool config must satisfy.
func Schema() []byte { return bytes.Clone(schemaJSON) }

// config is the part of a tool's file that Operator uses; schema.json documents it.
type config struct {
	ToolName       string   `json:"tool_name"`
	DisplayName    string   `json:"display_name"`
	Template       string   `json:"command_template"`
	ResumeTemplate string   `json:"resume_template"`
	Protocol       string   `json:"protocol"`
	PromptVia      string   `json:"prompt_via"`
	VersionCommand string   `json:"version_command"`
	MinVersion     string   `json:"min_version"`
	LoginCommand   string   `json:"login_command"`
	LoginHint      string   `json:"login_hint"`
	Aliases        aliases  `json:"model_aliases"`
	YoloFlags      []string `json:"yolo_flags"`
	Notes          []string `json:"notes"`
	Instructions   []string `json:"instruction_files"`
	Sandbox        Needs    `json:"sandbox"`
	Capabilities   struct {
		Sessions *bool `json:"supports_sessions"`
		Fork     *bool `json:"supports_fork"`
		MCP      *bool `json:"supports_mcp"`
	} `json:"capabilities"`
	Args struct {
		Model string `json:"model"`
	} `json:"arg_mapping"`
	Detection struct {
		Mode          string `json:"mode"`
		HealthCommand string `json:"health_command"`
		Program       string `json:"program"`
	} `json:"detection"`
	Idle struct {
		Idle     []string `json:"idle_patterns"`
		Activity []string `json:"activity_patterns"`
	} `json:"idle_detection"`
}

// aliases is a list of model names, or an object from short names to full ones.
type aliases struct {
	names []string
	full  map[string]string
}

func (a *aliases) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &a.names)
	}
	err := json.Unmarshal(data, &a.full)
	a.names = slices.Sorted(maps.Keys(a.full))
	return err
}

var compiledSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	const name = "urn:operator:tool"
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaJSON))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(name)
})

// parseConfig reads a user's file.
func parseConfig(data []byte) (config, error) {
	var c config
	var doc any
	if err := json.Unmarshal(data, &doc); err != nil {
		return c, explainSyntax(data, err)
	}
	dropNulls(doc)
	if err := validate(doc); err != nil {
		return c, err
	}
	return c, json.Unmarshal(data, &c)
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

func explainSyntax(data []byte, err error) error {
	var syntax *json.SyntaxError
	if !errors.As(err, &syntax) {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("the file is empty; it needs at least tool_name and command_template")
	}
	at := max(0, int(syntax.Offset)-1)
	before := bytes.TrimRight(data[:at], " \t\r\n")
	switch {
	case (data[at] == '}' || data[at] == ']') && bytes.HasSuffix(before, []byte(",")):
		return fmt.Errorf("line %d: trailing comma; remove it", lineAt(data, len(before)))
	case bytes.HasPrefix(data[at:], []byte("//")), bytes.HasPrefix(data[at:], []byte("/*")):
		return fmt.Errorf("line %d: JSON has no comments; remove it", lineAt(data, at))
	}
	return fmt.Errorf("line %d: %w", lineAt(data, at), err)
}

// dropNulls removes the keys that a program wrote out for absent values.
func dropNulls(doc any) {
	object, _ := doc.(map[string]any)
	for key, value := range object {
		if value == nil {
			delete(object, key)
		}
		dropNulls(value)
	}
}

func validate(doc any) error {
	schema, err := compiledSchema()
	if err != nil {
		return err
	}
	var invalid *jsonschema.ValidationError
	if err := schema.Validate(doc); !errors.As(err, &invalid) {
		return err
	}
	return fmt.Errorf("%s (see `operator tools schema`)", strings.Join(slices.Sorted(slices.Values(violations(invalid))), "; "))
}

// violations lists the innermost causes, each with its key.
func violations(invalid *jsonschema.ValidationError) []string {
	var found []string
	for _, cause := range invalid.Causes {
		found = append(found, violations(cause)...)
	}
	if found != nil {
		return found
	}
	text := invalid.BasicOutput().Error.String()
	if key := strings.Join(invalid.InstanceLocation, "."); key != "" {
		text = key + ": " + text
	}
	return []string{text}
}
