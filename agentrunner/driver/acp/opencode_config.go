package acp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/agentrunner/textfile"
)

// opencodeConfig gathers the config that opencode is given on top of the user's.
type opencodeConfig struct {
	// permissions are in order, since the last that matches decides.
	permissions []permission
	model       string
}

// permission is what opencode does about the calls of a tool. Both have * as a wildcard.
type permission struct {
	tool  string
	rules [][2]string // pattern and action
}

func always(tool, action string) permission { return permission{tool, [][2]string{{"*", action}}} }

func newOpencodeConfig(spec driver.Spec) *opencodeConfig {
	c := &opencodeConfig{permissions: []permission{
		always("*", "ask"),
		{"read", [][2]string{{"*", "allow"}, {"*.env", "ask"}, {"*.env.*", "ask"}, {"*.env.example", "allow"}}},
	}}
	for _, tool := range []string{"glob", "grep", "todowrite", "skill"} {
		c.permissions = append(c.permissions, always(tool, "allow"))
	}
	if spec.Readable != "" {
		c.permissions = append(c.permissions, permission{"external_directory", [][2]string{{spec.Readable + "/*", "allow"}}})
	}
	if spec.MCP != nil {
		c.permissions = append(c.permissions, always(spec.MCP.Name+"_*", "allow"))
	}
	return c
}

// add takes from a config what it forbids. An exception to that is asked for.
func (c *opencodeConfig) add(data []byte, own bool) error {
	var file struct {
		Model      string
		Permission json.RawMessage
		Tools      json.RawMessage
		Agent      struct {
			Build struct{ Permission json.RawMessage }
		}
	}
	if err := json.Unmarshal(plainJSON(textfile.Decode(data)), &file); err != nil {
		return err
	}
	if own && !strings.Contains(file.Model, "{") {
		c.model = cmp.Or(file.Model, c.model)
	}
	for _, tool := range members(file.Tools) {
		if name := tool.key; string(tool.value) == "false" {
			if name == "write" || name == "patch" {
				name = "edit"
			}
			c.permissions = append(c.permissions, always(name, "deny"))
		}
	}
	everyTool := false
	for _, tool := range append(members(file.Permission), members(file.Agent.Build.Permission)...) {
		p := permission{tool: tool.key}
		for _, rule := range members(tool.value) {
			if string(rule.value) == `"deny"` {
				p.rules, everyTool = append(p.rules, [2]string{rule.key, "deny"}), everyTool || tool.key == "*"
			} else if everyTool || len(p.rules) > 0 || string(rule.value) == `"ask"` && rule.key != "*" && tool.key == "read" {
				p.rules = append(p.rules, [2]string{rule.key, "ask"})
			}
		}
		if len(p.rules) > 0 {
			c.permissions = append(c.permissions, p)
		}
	}
	return nil
}

// render returns the config for OPENCODE_CONFIG_CONTENT, on top of what the user has there.
func (c *opencodeConfig) render(own string, trusted bool) (string, error) {
	var config map[string]json.RawMessage
	if err := json.Unmarshal(plainJSON(cmp.Or(strings.TrimSpace(own), "{}")), &config); err != nil {
		return "", err
	}
	// A subagent's requests never arrive, and nothing here could answer the other tools.
	build := append(c.permissions, always("task", "deny"), always("question", "deny"), always("plan_enter", "deny"), always("plan_exit", "deny"))
	top := with(wire.JSON(config), "agent", with(with(config["agent"],
		"build", with(nil, "permission", ordered(build))),
		"plan", with(nil, "permission", ordered(append(slices.Clip(build), always("edit", "deny"))))))
	// Otherwise a denial ends the turn.
	top = with(top, "experimental", with(config["experimental"], "continue_loop_on_deny", wire.JSON(true)))
	if !trusted { // these run the project's own programs after an edit
		top = with(with(top, "formatter", wire.JSON(false)), "lsp", wire.JSON(false))
	}
	return string(top), nil
}

// with returns a JSON object with one member set.
func with(object json.RawMessage, key string, value json.RawMessage) json.RawMessage {
	var all map[string]json.RawMessage
	if json.Unmarshal(object, &all) != nil || all == nil {
		all = map[string]json.RawMessage{}
	}
	all[key] = value
	return wire.JSON(all)
}

// ordered writes permissions as a JSON object. A key that the user's config has too would be moved up
// by the merge, so each ends in " *", which also matches nothing. A tool that comes again gets another star.
func ordered(permissions []permission) json.RawMessage {
	// opencode would replace a {file:...} or {env:...}, even in a repository's pattern.
	quote := func(text string) string { return strings.ReplaceAll(string(wire.JSON(text)), "{", `\u007b`) }
	var tools []string
	seen := map[string]bool{}
	for _, p := range permissions {
		for seen[p.tool] {
			half := len(p.tool) / 2
			p.tool = p.tool[:half] + "*" + p.tool[half:]
		}
		seen[p.tool] = true
		var rules []string
		for _, rule := range p.rules {
			rules = append(rules, quote(rule[0])+":"+quote(rule[1]))
		}
		tools = append(tools, quote(p.tool+" *")+":{"+strings.Join(rules, ",")+"}")
	}
	return json.RawMessage("{" + strings.Join(tools, ",") + "}")
}

type member struct {
	key   string
	value json.RawMessage
}

// members returns those of a JSON object in order. A text stands for {"*": text}.
func members(raw json.RawMessage) (all []member) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	first, _ := decoder.Token()
	if _, isText := first.(string); isText {
		return []member{{"*", raw}}
	}
	for first == json.Delim('{') && decoder.More() {
		var m member
		key, _ := decoder.Token()
		if m.key, _ = key.(string); decoder.Decode(&m.value) != nil {
			break
		}
		all = append(all, m)
	}
	return all
}

var (
	comments       = regexp.MustCompile(`(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/`)
	trailingCommas = regexp.MustCompile(`("(?:\\.|[^"\\])*")|,(\s*[}\]])`)
)

func plainJSON(jsonc string) []byte {
	return []byte(trailingCommas.ReplaceAllString(comments.ReplaceAllString(jsonc, "$1"), "$1$2"))
}
