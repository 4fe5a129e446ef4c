package gate

import (
	"cmp"
	"fmt"
	"io/fs"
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

// AllowList is the [permissions] allow setting: the first words of commands that
// pass in every project, whatever their further arguments. Its zero value allows nothing.
type AllowList struct {
	entries [][]string
}

// NewAllowList parses entries such as "git status".
func NewAllowList(entries []string) (list AllowList, err error) {
	for _, entry := range entries {
		var words []string
		if file := parse(entry); file != nil && len(file.Stmts) == 1 && len(file.Stmts[0].Redirs) == 0 && !file.Stmts[0].Background && !file.Stmts[0].Negated {
			if call, ok := file.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Assigns) == 0 {
				for _, arg := range call.Args {
					if w, ok := unquote(arg, false); ok && w.plain() {
						words = append(words, w.text)
					}
				}
				if len(words) == len(call.Args) {
					list.entries = append(list.entries, words)
					continue
				}
			}
		}
		return AllowList{}, fmt.Errorf(`%q must be the first words of one command, such as "git status", without wildcards, ~, variables or operators`, entry)
	}
	return list, nil
}

func (c command) startsWith(words []string) bool {
	return len(words) > 0 && len(c.words) >= len(words) &&
		slices.EqualFunc(c.words[:len(words)], words, func(w word, text string) bool { return w == word{text: text} })
}

// commands returns the commands of a call, or nil if there is anything else in it.
func (p Policy) commands(call transcript.Call) []command {
	dir := cmp.Or(call.Dir, p.Dir)
	if real, err := filepath.EvalSymlinks(dir); err == nil && !p.Remote {
		dir = real
	}
	r := reader{enter: p.enter}
	if r.line(call.Target, []string{dir}); r.failed {
		return nil
	}
	return r.commands
}

// enter takes a cd to a folder of the workspace, by a way that has no link, since shells differ on where .. leads from one.
func (p Policy) enter(dir, to string) (string, bool) {
	if p.Remote || to == "" || strings.ContainsAny(to[:1], "-+") || climbsLate.MatchString(to) {
		return "", false
	}
	target := absolute(dir, to)
	real, err := filepath.EvalSymlinks(target)
	return target, err == nil && real == target && inside(p.Root, target)
}

// climbsLate matches a path with .. after a name.
var climbsLate = regexp.MustCompile(`(^|/)([^./][^/]*|\.[^./][^/]*|\.\.[^/]+)/(.*/)?\.\.(/|$)`)

func (p Policy) grantCommand(call transcript.Call) Verdict {
	var used []rule.Rule
	listed := false
	for _, c := range p.commands(call) {
		if r, ok := p.ruleFor(c); ok {
			used = append(used, r)
		} else if p.listed(c) {
			listed = true
		} else {
			return Verdict{}
		}
	}
	return granted(used, listed)
}

func (p Policy) listed(c command) bool {
	return slices.ContainsFunc(p.Listed.entries, c.startsWith) &&
		(rule.Program(c.words[0].text) != "git" || p.Remote && !c.moved || !p.Remote && !slices.ContainsFunc(c.dirs, p.otherRepository))
}

// ruleFor finds the rule that grants a command in every directory that it may start in.
func (p Policy) ruleFor(c command) (rule.Rule, bool) {
	git := rule.Program(c.words[0].text) == "git"
	for _, dir := range c.dirs {
		if !inside(p.Root, dir) || climbsLate.MatchString(dir) || git && (p.Remote || !p.Git || p.otherRepository(dir)) {
			return rule.Rule{}, false
		}
	}
	everywhere := func(lead int, judge func(dir string, args []string) bool) bool {
		return !slices.ContainsFunc(c.dirs, func(dir string) bool {
			args, ok := p.expand(dir, c.words[lead:])
			return !ok || !judge(dir, args)
		})
	}
	for _, r := range p.Rules {
		switch {
		case r.Effect != rule.Allow:
		case r.Kind == rule.Set && !p.Remote:
			if everywhere(0, p.readOnly) {
				return r, true
			}
		case r.Kind == rule.Command && (strings.HasPrefix(r.Pattern, c.words[0].text) || r.Pattern[0] == '\''):
			words := rule.Words(r.Pattern)
			if c.startsWith(words) && everywhere(len(words), func(dir string, args []string) bool { return p.addsNothing(dir, words, args) }) {
				return r, true
			}
		}
	}
	return rule.Rule{}, false
}

// otherRepository reports whether git, started in dir, might find a repository before the
// project's own. A folder of plain files can pose as one, and its config then runs programs.
func (p Policy) otherRepository(dir string) bool {
	if !inside(p.Root, dir) {
		return true
	}
	for ; dir != p.Root || !p.Git; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "HEAD")) || exists(filepath.Join(dir, ".git")) {
			return true
		}
		if dir == p.Root {
			break
		}
	}
	return false
}

// expand replaces wildcards with the names that a shell would find, since a name may look like an option.
func (p Policy) expand(dir string, words []word) (args []string, ok bool) {
	for _, w := range words {
		// In some shells .* finds .. too.
		if w.odd || w.glob && (p.Remote || dotGlob.MatchString(w.text)) {
			return nil, false
		}
		if args = append(args, w.text); !w.glob {
			continue
		}
		pattern, base, prefix := w.text, dir, ""
		if filepath.IsAbs(pattern) {
			if pattern, ok = strings.CutPrefix(pattern, p.Root+"/"); !ok {
				return nil, false
			}
			base, prefix = p.Root, p.Root+"/"
		}
		names, err := fs.Glob(os.DirFS(base), path.Clean(pattern))
		names = slices.DeleteFunc(names, func(name string) bool {
			return strings.Count("/"+name, "/.") > strings.Count("/"+path.Clean(pattern), "/.")
		})
		if err != nil || len(names) > maxNames || slices.Contains(strings.Split(pattern, "/"), "..") {
			return nil, false
		}
		if strings.HasPrefix(pattern, "./") {
			prefix = "./"
		}
		if len(names) > 0 {
			args = args[:len(args)-1]
		}
		for _, name := range names {
			args = append(args, prefix+name)
		}
	}
	return args, true
}

const maxNames = 200

var dotGlob = regexp.MustCompile(`(^|/)\.\.?[*?]`)
