package gate

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// maxCommand bounds the parser's work and depth; a longer command asks.
const maxCommand = 16 << 10

// command is one simple command of a line, without its harmless trimmings.
type command struct {
	words []word
	// dirs are the directories that it may start in.
	dirs []string
	// moved is true after a cd.
	moved bool
}

func (c command) texts() []string {
	texts := make([]string, len(c.words))
	for i, w := range c.words {
		texts[i] = w.text
	}
	return texts
}

// reader takes a line apart into commands. It accepts only what adds nothing to
// them: lists, pipes, subshells, discarded output, harmless variables and cd.
type reader struct {
	// enter returns where a cd from dir leads, if that may be granted.
	enter    func(dir, to string) (string, bool)
	commands []command
	// cds counts the changes of directory so far.
	cds int
	// failed is set at the first thing that could do more.
	failed bool
	// end is the offset at which the line being read ends.
	end uint
}

// parse returns a line as a shell would read it, or nil where the parser and real shells could disagree.
func parse(line string) *syntax.File {
	unusual := func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }
	if len(line) > maxCommand || !utf8.ValidString(line) || strings.Contains(line, "\\\n") || strings.ContainsFunc(line, unusual) {
		return nil
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(line), "")
	if err != nil {
		return nil
	}
	return file
}

func (r *reader) line(text string, dirs []string) {
	file := parse(text)
	if file == nil || len(file.Stmts) == 0 || len(file.Last) > 0 {
		r.failed = true
		return
	}
	defer func(end uint) { r.end = end }(r.end)
	r.end = uint(len(strings.TrimRight(text, " \t\n")))
	r.list(file.Stmts, dirs)
}

func (r *reader) list(statements []*syntax.Stmt, dirs []string) {
	for _, s := range statements {
		dirs = union(r.statement(s, dirs))
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// statement returns the directories that the shell may be in after it has succeeded, and after it has failed.
func (r *reader) statement(s *syntax.Stmt, dirs []string) (ok, failed []string) {
	r.failed = r.failed || len(dirs) > 8 || s.Background || s.Negated || s.Coprocess || len(s.Comments) > 0 ||
		slices.ContainsFunc(s.Redirs, func(to *syntax.Redirect) bool { return !discards(to, s) })
	if r.failed {
		return nil, nil
	}
	switch c := s.Cmd.(type) {
	case *syntax.CallExpr:
		return r.call(c, dirs), dirs
	case *syntax.Subshell:
		r.failed = len(c.Last) > 0
		r.list(c.Stmts, dirs)
		return dirs, dirs
	case *syntax.TimeClause:
		// To a shell without the keyword, time is a program, to which cd means nothing.
		if c.Stmt != nil {
			count := r.cds
			r.statement(c.Stmt, dirs)
			r.failed = r.failed || r.cds > count
			return dirs, dirs
		}
	case *syntax.BinaryCmd:
		ok, failed = r.statement(c.X, dirs)
		switch c.Op {
		case syntax.AndStmt:
			bothOK, secondFailed := r.statement(c.Y, ok)
			return bothOK, union(failed, secondFailed)
		case syntax.OrStmt:
			secondOK, bothFailed := r.statement(c.Y, failed)
			return union(ok, secondOK), bothFailed
		}
		// Some shells run a pipeline's last command themselves, so a cd there may last or not.
		after := union(dirs, union(r.statement(c.Y, dirs)))
		return after, after
	}
	r.failed = true
	return nil, nil
}

// discards reports whether a redirection only joins the two outputs, or reads or writes nothing.
func discards(to *syntax.Redirect, s *syntax.Stmt) bool {
	if to.N != nil && !slices.Contains([]string{"0", "1", "2"}, to.N.Value) {
		return false
	}
	switch target := to.Word.Lit(); to.Op {
	case syntax.DplOut:
		return target == "1" || target == "2"
	case syntax.RdrOut, syntax.AppOut, syntax.RdrIn:
		return target == os.DevNull
	case syntax.RdrAll: // to a plain sh, whatever follows it is another command
		return target == os.DevNull && s.Cmd != nil && to.Pos().After(s.Cmd.End())
	}
	return false
}

var (
	// harmless variables change how much a program says, or which of its own modes it is in.
	harmless = regexp.MustCompile(`^(CI|NO_COLOR|FORCE_COLOR|CLICOLOR|TERM|COLUMNS|LANG|LC_ALL|TZ|DEBUG|VERBOSE|NODE_ENV|RAILS_ENV|` +
		`RUST_BACKTRACE|RUST_LOG|CGO_ENABLED|GOOS|GOARCH|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)=(\w[\w.-]*)?$|^(GIT_)?PAGER=cat$`)
	duration   = regexp.MustCompile(`^\d+[smh]?$`)
	systemDirs = []string{"", "/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"}
)

// call returns the directories that the shell may be in after the command has succeeded.
func (r *reader) call(c *syntax.CallExpr, dirs []string) []string {
	for _, a := range c.Assigns {
		value, ok := word{}, a.Name != nil && a.Index == nil && a.Array == nil && !a.Append
		if ok && a.Value != nil {
			value, ok = unquote(a.Value, false)
		}
		r.failed = r.failed || !ok || !harmless.MatchString(a.Name.Value+"="+value.text)
	}
	words := make([]word, len(c.Args))
	for i, arg := range c.Args {
		var ok bool
		words[i], ok = unquote(arg, arg.End().Offset() == r.end)
		r.failed = r.failed || !ok
	}
	if r.failed = r.failed || len(words) == 0; r.failed {
		return nil
	}
	if words[0] == (word{text: "cd"}) && len(words) == 2 && words[1].plain() {
		if to, ok := r.cd(dirs, words[1].text); ok {
			return to
		}
		dirs = union(dirs, []string{"/"}) // only the allow list can grant it, and it may lead anywhere
	}
	words = unwrap(words)
	dir, name := path.Split(words[0].text)
	switch {
	case !words[0].plain():
		r.failed = true
	// A shell anywhere but in a system folder could be the repository's own program.
	case len(words) == 3 && slices.Contains(systemDirs, dir) && slices.Contains([]string{"sh", "bash", "dash", "zsh"}, name) &&
		(words[1].text == "-c" || words[1].text == "-lc") && words[2].plain():
		r.line(words[2].text, dirs)
	case len(words) > 1 || words[0].text != "true":
		r.commands = append(r.commands, command{words, dirs, r.cds > 0})
	}
	return dirs
}

func (r *reader) cd(dirs []string, to string) (after []string, ok bool) {
	r.cds++
	for _, dir := range dirs {
		if dir, ok = r.enter(dir, to); !ok {
			return nil, false
		}
		after = append(after, dir)
	}
	return after, true
}

// unwrap drops a leading "timeout 60" or "env CI=1".
func unwrap(words []word) []word {
	for len(words) > 2 && words[0].plain() && words[1].plain() && !strings.HasPrefix(words[2].text, "-") {
		switch first, second := words[0].text, words[1].text; {
		case first == "env" && harmless.MatchString(second) && strings.Contains(words[2].text, "="):
			words = slices.Concat(words[:1], words[2:])
		case first == "env" && harmless.MatchString(second), first == "timeout" && duration.MatchString(second):
			words = words[2:]
		default:
			return words
		}
	}
	return words
}
