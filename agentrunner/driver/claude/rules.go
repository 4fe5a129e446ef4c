package claude

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"operator/store/rule"
)

// permission is one of Claude Code's rules, such as Bash(make test:*).
type permission struct {
	effect     rule.Effect
	tool, spec string
}

// permissions returns the rules of a settings file that have an effect.
func permissions(settings fields, effect rule.Effect) (all []permission) {
	key := map[rule.Effect]string{rule.Allow: "allow", rule.Ask: "ask", rule.Refuse: "deny"}[effect]
	for _, text := range settings.object("permissions").texts(key) {
		tool, spec, _ := strings.Cut(text, "(")
		all = append(all, permission{effect, tool, strings.TrimSuffix(spec, ")")})
	}
	return all
}

func (p permission) String() string {
	if p.spec == "" {
		return p.tool
	}
	return p.tool + "(" + p.spec + ")"
}

// local reports whether the rule names paths from wherever it is written down.
func (p permission) local() bool {
	onPaths := p.tool == "Read" || p.tool == "Edit" || p.tool == "Write"
	return onPaths && p.spec != "" && !strings.HasPrefix(p.spec, "//") && !strings.HasPrefix(p.spec, "~") && !p.exempts()
}

// exempts reports whether the rule takes paths out of those before it.
func (p permission) exempts() bool { return strings.HasPrefix(p.spec, "!") }

// below returns a local rule's pattern from a folder. As in .gitignore, a lone name matches at any depth.
func (p permission) below(folder string) string {
	name := strings.TrimPrefix(p.spec, "./")
	if p.effect != rule.Allow {
		name = strings.TrimSuffix(strings.TrimSuffix(name, "/**"), "/")
	}
	if !strings.Contains(name, "/") && !strings.HasPrefix(p.spec, "/") && name != "**" {
		name = "**/" + name
	}
	return path.Join(folder, name)
}

// from returns a local rule as one that means the same in any settings file.
func (p permission) from(folder string) permission {
	p.spec = "/" + p.below(literal(folder))
	return p
}

var special = regexp.MustCompile(`[][*?\\(){}!|+@"]`)

// literal makes a path a pattern. The CLI's matchers agree on no way to escape, so any character will do for a special one.
func literal(name string) string { return special.ReplaceAllString(name, "?") }

var (
	unescaped = strings.NewReplacer(`\(`, "(", `\)`, ")", `\\`, `\`)
	oneOf     = regexp.MustCompile(`\?|\[[^]]*\]`)
)

// translate says the same in Operator's words, for a rule of a folder that is given from the workspace's root.
func (p permission) translate(folder string) (rule.Rule, bool) {
	r := rule.Rule{Effect: p.effect}
	spec := unescaped.Replace(p.spec)
	switch server, isMCP := mcpName(p.tool); {
	case isMCP:
		r.Kind, r.Pattern = rule.MCP, strings.TrimSuffix(server, "/*")
	case p.tool == "Bash":
		r.Kind, r.Pattern = rule.Command, cmp.Or(strings.TrimSuffix(strings.TrimSuffix(spec, ":*"), " *"), "*")
	case p.tool == "WebFetch":
		r.Kind, r.Pattern = rule.Fetch, cmp.Or(strings.TrimPrefix(spec, "domain:"), "*")
		return r, p.effect != rule.Allow || r.Pattern != "*"
	// Without a path, Write is only one of the tools that edit.
	case p.exempts(), p.tool == "Write" && spec == "":
		return r, false
	case p.tool == "Read", p.tool == "Edit", p.tool == "Write":
		r.Kind, r.Pattern = rule.Edit, cmp.Or(strings.TrimPrefix(spec, "/"), "*")
		if p.tool == "Read" {
			r.Kind = rule.Read
		}
		if p.local() {
			r.Pattern = unescaped.Replace(p.below(folder))
		}
		if p.effect == rule.Allow {
			return r, r.Kind == rule.Edit && p.local() && !oneOf.MatchString(spec)
		}
		r.Pattern = oneOf.ReplaceAllString(r.Pattern, "*")
	default:
		return r, false
	}
	return r, p.effect != rule.Allow || !strings.Contains(r.Pattern, "*")
}

// mcpName turns mcp__SERVER__TOOL into SERVER/TOOL.
func mcpName(tool string) (string, bool) {
	name, ok := strings.CutPrefix(tool, "mcp__")
	if !ok {
		return "", false
	}
	return strings.Replace(name, "__", "/", 1), true
}
