package dotgemini

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"operator/agentrunner/driver"
)

// The first two are above everything that settings can allow. Rules of one priority keep their order.
const (
	limitPriority = 999
	gatePriority  = 998
	startPriority = 0
)

// Session is what bears on the policies of one session.
type Session struct {
	Workspace driver.Workspace
	Dir       string
	Home      *Folder
	Project   []*Folder
	// Subagents are the user's and the project's that Gemini may load.
	Subagents []Subagent
	// OwnServer is the MCP server that asks for itself, if any.
	OwnServer string
}

// Gate returns the policy that makes every write, command, fetch and MCP call ask.
// It holds nothing of a repository's, since Gemini drops a whole file for one fault.
func (s Session) Gate() ([]byte, error) {
	rules := ofServer(allow, s.OwnServer, "*")
	for _, tool := range gatedTools {
		rules = append(rules, asking(policyRule{Tool: tool}))
	}
	return rules.at(gatePriority).encode()
}

// Limits returns the policy that holds what the home and the project forbid, and allows nothing that Gate asks for.
func (s Session) Limits() ([]byte, error) {
	sets := s.Home.ruleSets()
	for _, f := range s.Project {
		inside := strings.TrimPrefix(fromRoot(s.Workspace, s.Dir), fromRoot(s.Workspace, f.Path))
		sets = slices.Concat(sets, f.ignoredIn(s.Dir, inside), f.ruleSets())
	}
	// A refusal without exceptions comes first, where no other set's exception can undo it.
	first, starts := s.subagentRules()
	var rest ruleSet
	for _, set := range sets {
		for i, r := range set {
			exception := slices.ContainsFunc(set[i+1:], func(later policyRule) bool { return later.Decision == deny && later.overlaps(r) })
			free := slices.Contains(freeTools, r.Tool) && r.Server == "" || s.OwnServer != "" && r.Server == s.OwnServer
			switch {
			case r.Decision == deny && !set.excepted(i):
				first = append(first, r)
			case r.Decision == deny:
				rest = append(rest, s.byServer(r, set[:i])...)
			case free && (exception || r.Decision == ask):
				rest = append(rest, r)
			case exception, r.Decision == ask && r.Tool == "*" && r.Server == "":
				rest = append(rest, asking(r))
			}
		}
	}
	return append(append(first, rest...).at(limitPriority), starts.at(startPriority)...).encode()
}

// byServer spells out a refusal of all MCP servers that has exceptions. Over ACP Gemini judges
// a call twice, first under a wrong name for its server, where no exception would save it.
func (s Session) byServer(r policyRule, earlier ruleSet) (rules ruleSet) {
	server, _, isMCP := r.mcp()
	forServer := func(exception policyRule) bool { _, _, ok := exception.mcp(); return ok && exception.Decision != deny }
	if isMCP && server != "*" || !isMCP && r.Tool != "*" || !slices.ContainsFunc(earlier, forServer) {
		return ruleSet{r}
	}
	for _, f := range append([]*Folder{s.Home}, s.Project...) {
		for _, name := range f.Settings.Object("mcpServers").keys() {
			rules = append(rules, ofServer(deny, name, "*")...)
		}
	}
	return slices.Concat(rules, ofServer(deny, s.OwnServer, "*"), ofServer(ask, "*", "*"), ruleSet{r})
}

var subagentName = regexp.MustCompile(`^[a-z0-9_-]+$`)

// subagentRules lets subagents start, which over ACP takes a rule, and keeps them to reading:
// their requests reach nobody, and they would wait for ever.
func (s Session) subagentRules() (refusals, starts ruleSet) {
	const why = "A subagent cannot ask for permission here. Finish, and say what is left for the main agent to do."
	for _, agent := range append([]Subagent{{Name: "generalist"}}, s.Subagents...) {
		if !subagentName.MatchString(agent.Name) {
			continue
		}
		starts = append(starts, policyRule{Tool: agent.Name, Decision: allow})
		for _, tool := range slices.Concat(gatedTools, otherTools) {
			refusals = append(refusals, policyRule{Tool: tool, Decision: deny, Terms: Terms{Subagent: agent.Name, DenyMessage: why}})
		}
	}
	return refusals, starts
}

// asking makes a rule ask. Without a pattern, Gemini would still pass the commands that it holds harmless.
func asking(r policyRule) policyRule {
	if r.Decision = ask; r.Prefix+r.CommandRegex+r.ArgsPattern == "" {
		r.ArgsPattern = "."
	}
	return r
}

func (rules ruleSet) at(priority int) ruleSet {
	for i := range rules {
		rules[i].Priority = priority
	}
	return rules
}

func (rules ruleSet) encode() ([]byte, error) { return toml.Marshal(map[string]ruleSet{"rule": rules}) }
