// Package gate decides which calls the rules, and the settings of the user and the
// repository, have already decided. It changes nothing, and looks at the disk only to
// see where paths lead. Whenever it is unsure, a person is asked.
package gate

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"operator/store/rule"
	"operator/store/transcript"
)

// Policy is all that bears on a turn's calls.
type Policy struct {
	// Rules are those of the run and its project.
	Rules []rule.Rule
	// Listed is the [permissions] allow setting.
	Listed AllowList
	// Limits are the repository's deny and ask rules for this agent.
	Limits []rule.Rule
	// Secrets are the patterns of the paths that the repository keeps from any agent. No rule grants a command that reads one.
	Secrets []string

	// Root is the top of the workspace and Dir the agent's directory, both without links. Home is what ~ means.
	Root, Dir, Home string
	// Remote is true when those are on another host, where no path can be checked.
	Remote bool
	// Git is true when Root is the top of a checkout or worktree.
	Git bool
	// Tracked returns the paths from Root that git has in its index or at HEAD. It is called only if there are Secrets.
	Tracked func() ([]string, error)
	// Protected are the files and folders that only a person or Auto-allow may have changed.
	Protected []string
}

// Verdict is what a policy says of a call. With no Effect it leaves the call to the permission mode.
type Verdict struct {
	// Effect is rule.Ask if only a person may decide.
	Effect rule.Effect
	// By names the rules behind the effect, for people.
	By string
	// Rules are those of Policy.Rules among them.
	Rules []rule.Rule
}

// Decide returns the verdict on a call. A refusal beats an ask, and both beat any grant.
func Decide(call transcript.Call, p Policy) Verdict {
	if call.Dir = cmp.Or(call.Dir, p.Dir); call.Action == transcript.ActionLaunch && slices.ContainsFunc(p.Rules, func(r rule.Rule) bool { return r.Effect == rule.Refuse }) {
		return Verdict{Effect: rule.Ask, By: "the rules that refuse, which this tool cannot be held to"}
	}
	var ask Verdict
	touches := p.touches(call)
	for i, r := range slices.Concat(p.Rules, p.Limits) {
		if r.Effect == rule.Allow {
			continue
		}
		match := touches(r)
		if match == no {
			continue
		}
		v := Verdict{Effect: r.Effect, By: "the repository's rule " + r.String()}
		if i < len(p.Rules) {
			v.By, v.Rules = "rule "+r.String(), []rule.Rule{r}
		}
		if match == yes && r.Effect == rule.Refuse {
			return v
		}
		ask = Verdict{Effect: rule.Ask, By: v.By}
	}
	switch {
	case ask.Effect != "":
		return ask
	case call.Warning != "":
		return Verdict{Effect: rule.Ask}
	case rule.KindOf(call) == rule.Command:
		return p.grantCommand(call)
	}
	return p.grantOther(call)
}

// grantOther grants an edit, a fetch or an MCP tool.
func (p Policy) grantOther(call transcript.Call) Verdict {
	kind, targets := rule.KindOf(call), []string{call.Target}
	if kind == rule.Edit {
		targets = call.Paths
	}
	var used []rule.Rule
	for _, target := range targets {
		var covers func(pattern string) bool
		switch kind {
		case rule.Edit:
			covers = p.editCoveredBy(target)
		case rule.Fetch:
			covers = func(pattern string) bool { return hostMatches(pattern, hostOf(target), false) }
		case rule.MCP:
			covers = func(pattern string) bool { return toolMatches(pattern, call.MCP) }
		default:
			return Verdict{}
		}
		i := slices.IndexFunc(p.Rules, func(r rule.Rule) bool { return r.Effect == rule.Allow && r.Kind == kind && covers(r.Pattern) })
		if i < 0 {
			return Verdict{}
		}
		used = append(used, p.Rules[i])
	}
	return granted(used, false)
}

func granted(used []rule.Rule, listed bool) (v Verdict) {
	var names []string
	for _, r := range used {
		if !slices.Contains(v.Rules, r) {
			v.Rules, names = append(v.Rules, r), append(names, "rule "+r.String())
		}
	}
	if listed {
		names = append(names, "allow list")
	}
	if names != nil {
		v.Effect, v.By = rule.Allow, strings.Join(names, ", ")
	}
	return v
}

// hostOf returns a URL's host with any port, or "" if agents might read the URL differently.
func hostOf(target string) string {
	u, err := url.Parse(target)
	if err != nil || u.User != nil || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(target, "\\ \t\n") ||
		strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII || r == '%' }) {
		return ""
	}
	return strings.ToLower(u.Host)
}

// hostMatches takes a pattern without a port for the usual one or, with anyPort, for all.
func hostMatches(pattern, host string, anyPort bool) bool {
	if name, _, err := net.SplitHostPort(host); err == nil && anyPort && hostMatches(pattern, name, true) {
		return true
	}
	if anyPort {
		host = strings.TrimSuffix(host, ".")
	}
	return host != "" && (host == pattern || strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:]))
}

func toolMatches(pattern, tool string) bool {
	return tool == pattern || strings.HasPrefix(tool, pattern+"/")
}
