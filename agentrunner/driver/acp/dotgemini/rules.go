package dotgemini

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// The tools that are named in more than one place.
const (
	shellTool = "run_shell_command"
	readTool  = "read_file"
	anyMCP    = "mcp_*"
)

// The decisions of a policy.
const (
	allow = "allow"
	ask   = "ask_user"
	deny  = "deny"
)

// policyRule is a rule of Gemini's policy language, for one tool and at most one prefix.
type policyRule struct {
	Tool     string `toml:"toolName"`
	Prefix   string `toml:"commandPrefix,omitempty"`
	Decision string `toml:"decision"`
	Terms
}

// Terms are the parts of a rule that are read and written in the same form.
type Terms struct {
	Priority     int             `toml:"priority"`
	Server       string          `toml:"mcpName,omitempty"`
	Subagent     string          `toml:"subagent,omitempty"`
	ArgsPattern  string          `toml:"argsPattern,omitempty"`
	CommandRegex string          `toml:"commandRegex,omitempty"`
	Modes        []string        `toml:"modes,omitempty"`
	Annotations  map[string]bool `toml:"toolAnnotations,omitempty"`
	DenyMessage  string          `toml:"denyMessage,omitempty"`
}

// ruleSet is rules that belong together. The first that matches a call decides.
type ruleSet []policyRule

// readPolicies reads the given policy files, and those that the settings name.
func (f *Folder) readPolicies(ctx context.Context, names []string) {
	for _, named := range slices.Concat(f.Settings.List("policyPaths"), f.Settings.List("adminPolicyPaths")) {
		if named = f.resolve(named); path.Ext(named) == ".toml" {
			names = append(names, named)
		} else {
			names = append(names, f.list(ctx, named)...)
		}
	}
	for _, name := range names {
		if path.Ext(name) == ".toml" {
			text, _ := f.read(ctx, name)
			rules, err := parsePolicy(text)
			if err != nil {
				f.problem(name, err)
			}
			f.policies = append(f.policies, rules...)
		}
	}
	slices.SortStableFunc(f.policies, func(a, b policyRule) int { return cmp.Compare(b.Priority, a.Priority) })
}

// parsePolicy returns the rules that it understood, even with an error.
func parsePolicy(text string) (rules ruleSet, err error) {
	var file struct {
		Rule []struct {
			// Each of these is a string or a list of them.
			ToolName, CommandPrefix any
			Decision                string
			Interactive             *bool
			Terms
		}
	}
	if err := toml.Unmarshal([]byte(text), &file); err != nil {
		return nil, err
	}
	for i, r := range file.Rule {
		tools := oneOrMany(r.ToolName)
		if r.Server != "" && r.ToolName == nil {
			tools = []string{"*"}
		}
		if slices.Contains(tools, "") || !slices.Contains([]string{allow, ask, deny}, r.Decision) {
			err = fmt.Errorf("rule %d needs a toolName, and allow, ask_user or deny as its decision", i+1)
			continue
		}
		if r.Interactive != nil && !*r.Interactive {
			continue
		}
		// Gemini would drop a whole file for one mode that it does not know, and Operator runs it in no others.
		if len(r.Modes) > 0 {
			if r.Modes = slices.DeleteFunc(r.Modes, func(mode string) bool { return mode != "default" && mode != "plan" }); len(r.Modes) == 0 {
				continue
			}
		}
		for _, tool := range tools {
			for _, prefix := range oneOrMany(r.CommandPrefix) {
				rules = append(rules, policyRule{Tool: cmp.Or(toolAliases[tool], tool), Prefix: prefix, Decision: r.Decision, Terms: r.Terms})
			}
		}
	}
	return rules, err
}

// oneOrMany returns one empty string for a value that is absent.
func oneOrMany(value any) (texts []string) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	for _, item := range list {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

// toolAliases are the other names that settings use for the built-in tools.
var toolAliases = map[string]string{
	"ShellTool": shellTool, "WriteFileTool": "write_file", "EditTool": "replace", "ReadFileTool": readTool, "LSTool": "list_directory",
	"GlobTool": "glob", "GrepTool": "grep_search", "RipGrepTool": "grep_search", "search_file_content": "grep_search",
	"WebFetchTool": "web_fetch", "WebSearchTool": "google_web_search",
}

// Gated tools always ask. Free ones change nothing outside the session, and ask only where a rule says so.
var (
	gatedTools = []string{shellTool, "write_file", "replace", "web_fetch", "google_web_search", anyMCP}
	freeTools  = []string{readTool, "read_many_files", "list_directory", "glob", "grep_search", "invoke_agent", "update_topic", "write_todos",
		"read_mcp_resource", "list_mcp_resources", "list_background_processes", "read_background_output"}
	otherTools = []string{"activate_skill", "enter_plan_mode"}
)

var narrowed = regexp.MustCompile(`^([\w-]+)\((.*)\)$`)

// named turns a list from the settings, of names such as run_shell_command(git), into rules.
func named(decision string, names ...[]string) (rules ruleSet) {
	for _, name := range slices.Concat(names...) {
		r := policyRule{Tool: name, Decision: decision}
		if match := narrowed.FindStringSubmatch(name); match != nil {
			r.Tool, r.Prefix = match[1], strings.TrimRight(match[2], " *")
		}
		if r.Tool = cmp.Or(toolAliases[r.Tool], r.Tool); r.Tool != shellTool {
			r.Prefix = ""
		}
		if r.Tool != "" {
			rules = append(rules, r)
		}
	}
	return rules
}

func ofServer(decision, server string, tools ...string) (rules ruleSet) {
	for _, tool := range tools {
		if server != "" && tool != "" {
			rules = append(rules, policyRule{Tool: tool, Decision: decision, Terms: Terms{Server: server}})
		}
	}
	return rules
}

// ruleSets returns all that the folder's policies and settings say about calls.
func (f *Folder) ruleSets() []ruleSet {
	s := f.Settings
	tools, mcp := s.Object("tools"), s.Object("mcp")
	excluded := named(deny, tools.List("exclude"), s.List("excludeTools"))
	for _, server := range slices.Concat(mcp.List("excluded"), s.List("excludeMCPServers")) {
		excluded = append(excluded, ofServer(deny, server, "*")...)
	}
	for _, skill := range s.Object("skills").List("disabled") {
		excluded = append(excluded, policyRule{Tool: "activate_skill", Decision: deny, Terms: Terms{ArgsPattern: `(?i)"name":"` + regexp.QuoteMeta(skill) + `"`}})
	}
	overrides := s.Object("agents", "overrides")
	for _, agent := range overrides.keys() {
		if overrides.Object(agent).is("enabled", "false") {
			excluded = append(excluded, named(deny, []string{agent})...)
		}
	}

	sets := []ruleSet{f.policies, named(ask, tools.List("confirmationRequired"))}
	servers := s.Object("mcpServers")
	for _, name := range servers.keys() {
		excluded = append(excluded, ofServer(deny, name, servers.Object(name).List("excludeTools")...)...)
		if included := servers.Object(name).List("includeTools"); included != nil {
			sets = append(sets, append(ofServer(allow, name, included...), ofServer(deny, name, "*")...))
		}
	}
	if allowed := mcp.List("allowed"); len(allowed) > 0 {
		var only ruleSet
		for _, server := range allowed {
			only = append(only, ofServer(allow, server, "*")...)
		}
		sets = append(sets, append(only, policyRule{Tool: anyMCP, Decision: deny}))
	}
	if tools.List("core") != nil || s.List("coreTools") != nil {
		sets = append(sets, coreOnly(named(allow, tools.List("core"), s.List("coreTools"))))
	}
	return append(sets, excluded)
}

// coreOnly denies the tools that a list leaves out, by name so that it cannot stand in the way of another set.
func coreOnly(core ruleSet) ruleSet {
	rules := slices.Clone(core)
	for _, tool := range slices.Concat(gatedTools, freeTools, otherTools) {
		if !slices.ContainsFunc(core, func(r policyRule) bool { return r.Tool == "*" || r.Tool == tool && r.Prefix == "" }) {
			rules = append(rules, policyRule{Tool: tool, Decision: deny})
		}
	}
	return rules
}

// mcp returns the server and tool of a rule about MCP tools. Either may be *.
func (r policyRule) mcp() (server, tool string, ok bool) {
	rest, prefixed := strings.CutPrefix(r.Tool, "mcp_")
	if r.Server != "" {
		return r.Server, strings.TrimPrefix(rest, r.Server+"_"), true
	}
	server, tool, _ = strings.Cut(rest, "_")
	return server, cmp.Or(tool, "*"), prefixed
}

// overlaps reports whether some call might match both rules.
func (r policyRule) overlaps(other policyRule) bool {
	same := func(a, b string) bool { return a == b || a == "*" || b == "*" }
	server, tool, isMCP := r.mcp()
	otherServer, otherTool, otherIsMCP := other.mcp()
	switch {
	case isMCP && otherIsMCP:
		return same(server, otherServer) && same(tool, otherTool)
	case isMCP:
		return other.Tool == "*"
	case otherIsMCP:
		return r.Tool == "*"
	}
	return same(r.Tool, other.Tool) && (strings.HasPrefix(r.Prefix, other.Prefix) || strings.HasPrefix(other.Prefix, r.Prefix))
}

// excepted reports whether an earlier rule may let through some of the calls that a rule denies.
func (rules ruleSet) excepted(i int) bool {
	return slices.ContainsFunc(rules[:i], func(r policyRule) bool { return r.Decision != deny && r.overlaps(rules[i]) })
}
