package gate

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"operator/store/rule"
	"operator/store/transcript"
)

// oneJob are programs whose arguments only say what to apply them to.
var oneJob = strings.Fields("ls cat head tail wc grep rg sort uniq cut diff echo mkdir touch sleep pytest tox mypy ruff black tsc eslint prettier " +
	"jest vitest mocha rspec rubocop phpunit gofmt goimports shellcheck")

var subcommand = regexp.MustCompile(`^[\w@][\w:./@-]*$`)

// Suggest returns the narrowest rules that are worth keeping and, with those that the policy
// has, would grant a call. It returns none where no rule would, or a safe one is not plain to see.
func Suggest(call transcript.Call, p Policy) (texts []string) {
	kind := rule.KindOf(call)
	var patterns []string
	switch kind {
	case rule.Command:
		for _, c := range p.commands(call) {
			if _, granted := p.ruleFor(c); !granted && !p.listed(c) {
				patterns = append(patterns, p.suggestCommand(c))
			}
		}
	case rule.Edit:
		for _, name := range call.Paths {
			name, _ = filepath.Rel(p.Root, absolute(p.Dir, name))
			if folder, file := filepath.Split(name); folder != "" && !strings.HasPrefix(file, ".") {
				name = folder
			}
			patterns = append(patterns, name)
		}
	case rule.Fetch:
		patterns = []string{hostOf(call.Target)}
	case rule.MCP:
		patterns = []string{call.MCP}
	}
	p.Rules = slices.Clone(p.Rules)
	for _, pattern := range patterns {
		r, err := rule.Parse(rule.Allow, kind, string(kind)+":"+pattern)
		if err != nil || kind == rule.Edit && strings.ContainsAny(pattern, "*?[{~") {
			return nil
		}
		if !slices.Contains(p.Rules, r) {
			p.Rules, texts = append(p.Rules, r), append(texts, r.String())
		}
	}
	if Decide(call, p).Effect != rule.Allow {
		return nil
	}
	return texts
}

// suggestCommand returns a command's first words, or all of them if fewer would not grant it.
func (p Policy) suggestCommand(c command) string {
	words := c.texts()
	n, _ := rule.Lead(words)
	switch name := rule.Program(words[0]); {
	case name == "python" && len(words) > 2 && words[1] == "-m" && (words[2] == "unittest" || slices.Contains(oneJob, words[2])):
		n = 3
	case rule.Interprets(name) || n > 0 && n < len(words) && rule.Interprets(words[n]):
		return ""
	case n == len(words):
		return ""
	case slices.Contains(oneJob, name):
		n = 1
	case n > 0 && subcommand.MatchString(words[n]):
		n++
	default:
		n = len(words)
	}
	p.Rules = []rule.Rule{{Effect: rule.Allow, Kind: rule.Command, Pattern: rule.Join(words[:n])}}
	if _, granted := p.ruleFor(c); granted {
		return p.Rules[0].Pattern
	}
	return rule.Join(words)
}
