package dotgemini

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"operator/store/rule"
)

var (
	effects = map[string]rule.Effect{allow: rule.Allow, ask: rule.Ask, deny: rule.Refuse}
	kinds   = map[string][]rule.Kind{
		shellTool: {rule.Command}, "write_file": {rule.Edit}, "replace": {rule.Edit}, "web_fetch": {rule.Fetch}, readTool: {rule.Read},
		"*": {rule.Command, rule.Edit, rule.Fetch, rule.MCP, rule.Read},
	}
)

// operatorRules translates what it can of the folder's rules. Gemini itself holds to
// every refusal, also to one that is left out here. inside leads from the workspace's root to the folder.
func (f *Folder) operatorRules(inside string) (limits, offers []rule.Rule) {
	for _, set := range f.ruleSets() {
		for i, r := range set {
			if r.Decision == ask || r.Decision == deny && !set.excepted(i) {
				limits = append(limits, r.translate()...)
			}
		}
	}
	// Gemini has two tools for edits, and Operator one kind.
	refuseEdits := rule.Rule{Effect: rule.Refuse, Kind: rule.Edit, Pattern: "*"}
	if !f.denies("write_file") || !f.denies("replace") {
		limits = slices.DeleteFunc(limits, func(r rule.Rule) bool { return r == refuseEdits })
	}
	for _, file := range f.ignores {
		for i, p := range file.patterns {
			limit := rule.Rule{Effect: rule.Refuse, Kind: rule.Read, Pattern: path.Join(inside, path.Join(p.segments...))}
			if slices.ContainsFunc(file.patterns[i:], func(later ignorePattern) bool { return later.negated }) {
				limit.Effect = rule.Ask
			}
			if !p.negated {
				limits = append(limits, limit)
			}
		}
	}

	allowed := slices.Concat(f.policies, named(allow, f.Settings.Object("tools").List("allowed"), f.Settings.List("allowedTools")))
	servers := f.Settings.Object("mcpServers")
	for _, name := range servers.keys() {
		if servers.Object(name).is("trust", "true") {
			allowed = append(allowed, ofServer(allow, name, "*")...)
		}
	}
	for _, r := range allowed {
		if r.Decision == allow {
			offers = append(offers, slices.DeleteFunc(r.translate(), func(offer rule.Rule) bool { return strings.Contains(offer.Pattern, "*") })...)
		}
	}
	return distinct(limits), distinct(offers)
}

func (f *Folder) denies(tool string) bool {
	return slices.ContainsFunc(slices.Concat(f.ruleSets()...), func(r policyRule) bool {
		return r.Decision == deny && (r.Tool == tool || r.Tool == "*" && r.Server == "") && r.ArgsPattern == ""
	})
}

// translate returns a rule in Operator's language. One that asks is widened where that lacks the words; any other is dropped.
func (r policyRule) translate() (rules []rule.Rule) {
	exact := r.ArgsPattern+r.CommandRegex == "" && r.Annotations == nil
	if !exact && r.Decision != ask || r.Subagent != "" || r.Modes != nil && !slices.Contains(r.Modes, "default") {
		return nil
	}
	pattern := "*"
	if server, tool, ok := r.mcp(); ok {
		if server == "*" && tool != "*" && r.Decision != ask {
			return nil
		} else if server != "*" {
			pattern = strings.TrimSuffix(server+"/"+tool, "/*")
		}
		return []rule.Rule{{Effect: effects[r.Decision], Kind: rule.MCP, Pattern: pattern}}
	}
	if r.Prefix != "" {
		pattern = r.Prefix
	} else if re, err := regexp.Compile(r.CommandRegex); err == nil {
		start, _ := re.LiteralPrefix()
		pattern = start + "*"
	}
	for _, kind := range kinds[r.Tool] {
		if kind == rule.Command || pattern == "*" {
			rules = append(rules, rule.Rule{Effect: effects[r.Decision], Kind: kind, Pattern: pattern})
		}
	}
	return rules
}

func distinct(rules []rule.Rule) []rule.Rule {
	seen := map[rule.Rule]bool{}
	return slices.DeleteFunc(rules, func(r rule.Rule) bool {
		repeated := seen[r]
		seen[r] = true
		return repeated
	})
}
