package gate

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"operator/store/rule"
	"operator/store/transcript"
)

// answer is whether a call does what a rule forbids.
type answer int

const (
	no answer = iota
	// perhaps is a call that cannot be read well enough to tell.
	perhaps
	yes
)

func answerIf(certain bool) answer {
	if certain {
		return yes
	}
	return no
}

// touches returns a test of a call against a rule that refuses or asks. Where a
// grant must cover all of a call, these need only touch any part of it.
func (p Policy) touches(call transcript.Call) func(rule.Rule) answer {
	kind := rule.KindOf(call)
	var seen sighting
	switch kind {
	case rule.Command:
		seen.line(call.Target, 0)
	case rule.Edit:
		seen.written = call.Paths
	}
	anyPath := func(pattern string, names ...string) answer {
		return answerIf(slices.ContainsFunc(names, func(name string) bool {
			if rest, ok := strings.CutPrefix(name, "~/"); ok {
				name = filepath.Join(p.Home, rest)
			}
			spelled := absolute(call.Dir, strings.TrimSpace(name))
			target, _ := resolve(spelled)
			return p.covers(pattern, spelled, true) || !p.Remote && p.covers(pattern, target, true)
		}))
	}
	return func(r rule.Rule) answer {
		switch {
		case r.Kind == kind && r.Pattern == "*":
			return yes
		case r.Kind == rule.Edit:
			return max(anyPath(r.Pattern, seen.written...), min(anyPath(r.Pattern, seen.writtenAfterCD...), perhaps))
		case r.Kind != kind:
			return no
		case kind == rule.Command:
			return seen.runs(r.Pattern)
		case kind == rule.Read:
			return anyPath(r.Pattern, call.Target)
		case kind == rule.MCP:
			matched, _ := path.Match(r.Pattern, call.MCP)
			return answerIf(matched || toolMatches(r.Pattern, call.MCP))
		case hostOf(call.Target) == "" && strings.Contains(call.Target+call.Input, "://"):
			return perhaps
		}
		return answerIf(hostMatches(r.Pattern, hostOf(call.Target), true))
	}
}

// sighting is every command that can be seen in a line, however deep.
type sighting struct {
	// commands have unknown for each word that the shell has yet to work out.
	commands [][]string
	// written are the files that output is sent to.
	written []string
	// writtenAfterCD are the same if every cd before them has held, and dir is where those have led.
	writtenAfterCD []string
	dir            string
	// obscure is true if the line may run commands that cannot be seen.
	obscure bool
}

const unknown = "\x00"

func (s *sighting) line(text string, depth int) {
	if len(text) > 16*maxCommand || depth > 4 || strings.Count(text, "(")+strings.Count(text, "{") > 5000 {
		s.obscure = true
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		s.obscure = true
		return
	}
	for node := range syntax.Preorder(file) {
		switch n := node.(type) {
		case *syntax.Redirect:
			if w, ok := unquote(n.Word, false); ok && strings.Contains(n.Op.String(), ">") && n.Op != syntax.DplOut && w.text != os.DevNull {
				s.written, s.writtenAfterCD = append(s.written, w.text), append(s.writtenAfterCD, absolute(s.dir, w.text))
			}
		case *syntax.CallExpr:
			words := make([]string, len(n.Args))
			for i, arg := range n.Args {
				if w, ok := unquote(arg, true); ok && (w.plain() || i > 0 && !strings.Contains(w.text, "{") || w.text == "[") {
					words[i] = w.text
				} else {
					words[i] = unknown
				}
			}
			if len(words) > 0 {
				s.command(words, depth)
			}
		}
	}
}

func (s *sighting) command(words []string, depth int) {
	s.commands = append(s.commands, words)
	name := rule.Program(words[0])
	_, launches := rule.Lead(words)
	if operand := slices.IndexFunc(words[1:], func(w string) bool { return !strings.HasPrefix(w, "-") }) + 1; operand > 0 && words[operand] != unknown {
		if (name == "cd" || name == "pushd") && len(s.dir) < maxDir {
			s.dir = absolute(s.dir, words[operand])
		} else if slices.Contains(rule.Shells, name) || slices.Contains(scriptRunners, name) {
			s.commands = append(s.commands, words[operand:])
		}
	}
	switch script := slices.IndexFunc(words, scriptOption.MatchString) + 1; {
	case words[0] == unknown:
		s.obscure = true
	case slices.Contains(rule.Shells, name) && script > 0, name == "eval":
		text := strings.Join(words[max(script, 1):], " ")
		if s.obscure = s.obscure || strings.Contains(text, unknown); script > 0 && script < len(words) {
			text = words[script]
		}
		s.line(text, depth+1)
	case slices.Contains(rule.Shells, name) && !slices.ContainsFunc(words[1:], func(w string) bool { return !strings.HasPrefix(w, "-") }):
		s.obscure = true // it reads its script from a pipe
	case slices.Contains(rule.Wrappers, name) || launches || name == "find":
		// Which word starts the command depends on the wrapper's options, so each is taken for it.
		for i := 1; i < min(len(words), 32); i++ {
			if word := words[i]; slices.Contains(rule.Shells, rule.Program(word)) {
				s.command(words[i:], depth)
			} else if strings.Contains(word, " ") && name != "find" {
				s.line(word, depth+1)
			} else if word != unknown || i == 1 {
				s.commands = append(s.commands, words[i:])
			}
		}
	}
}

// maxDir is longer than any path that a system takes.
const maxDir = 4 << 10

// scriptRunners run the file that they are given, as a shell does.
var scriptRunners = strings.Fields("source . python node ruby perl php")

var scriptOption = regexp.MustCompile(`^-[a-z]*c$`)

// runs says whether any of the commands is one that a pattern names.
func (s *sighting) runs(pattern string) (result answer) {
	if s.obscure {
		result = perhaps
	}
	wanted := rule.Words(pattern)
	for _, words := range s.commands {
		if strings.Contains(pattern, "*") || wanted == nil {
			line := strings.Join(words[1:], " ")
			result = max(result, answerIf(wildMatch(pattern, words[0], line) || wildMatch(pattern, path.Base(words[0]), line)))
		} else if words[0] == unknown {
			result = max(result, perhaps)
		} else if strings.EqualFold(path.Base(words[0]), path.Base(wanted[0])) {
			result = max(result, hasWords(words[1:], wanted[1:]))
		}
	}
	return result
}

// wildMatch reports whether a command starts with a pattern in which * stands for any text.
func wildMatch(pattern, program, args string) bool {
	parts, rest := strings.Split(pattern+" ", "*"), program+" "+args+"  "
	for i, part := range parts {
		at := strings.Index(rest, part)
		if at < 0 || i == 0 && at > 0 {
			return false
		}
		rest = rest[at+len(part):]
	}
	return true
}

// hasWords looks for a rule's options anywhere among the arguments, and for its
// other words in order, with only options and their values before them.
func hasWords(args, wanted []string) answer {
	result, at := yes, 0
	for _, want := range wanted {
		if strings.HasPrefix(want, "-") {
			if !hasOption(args, want) {
				result = min(result, answerIf(slices.Contains(args, unknown)), perhaps)
			}
			continue
		}
		for ; at == len(args) || path.Clean(args[at]) != path.Clean(want); at++ {
			switch {
			case at == len(args):
				return no
			case args[at] == unknown && (at == 0 || !strings.HasPrefix(args[at-1], "-")):
				return min(result, perhaps)
			case !strings.HasPrefix(args[at], "-") && (at == 0 || !strings.HasPrefix(args[at-1], "-")):
				return no
			}
		}
		at++
	}
	return result
}

// letterOf has the long options that nearly every program also takes as a letter.
var letterOf = map[string]string{"--force": "-f", "--recursive": "-r"}

// hasOption finds --all in --all=yes, and -rf in -f -R and in --recursive --force.
func hasOption(args []string, option string) bool {
	if option = cmp.Or(letterOf[option], option); strings.HasPrefix(option, "--") {
		return slices.ContainsFunc(args, func(arg string) bool { return arg == option || strings.HasPrefix(arg, option+"=") })
	}
	var letters string
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if arg = cmp.Or(letterOf[name], arg); strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") {
			letters += arg
		}
	}
	if strings.ContainsAny(letters, "rR") {
		letters += "rR"
	}
	return !strings.ContainsFunc(option, func(r rune) bool { return !strings.ContainsRune(letters, r) })
}
