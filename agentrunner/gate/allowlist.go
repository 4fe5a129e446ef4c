// Package gate decides which requests the user's own settings have already
// allowed. Whenever it is unsure it answers no, and a person is asked.
package gate

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// maxCommand bounds the parser's work and depth; a longer command asks.
const maxCommand = 16 << 10

var (
	shells     = []string{"sh", "bash", "dash", "zsh"}
	systemDirs = []string{"", "/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"}
)

// AllowList is the [permissions] allow setting. Its zero value allows nothing.
type AllowList struct {
	entries [][]word
}

// word is an argument after quote removal.
type word struct {
	text string
	// expands is true if the shell may turn it into other text, such as file names.
	expands bool
}

// NewAllowList parses entries such as "git status".
func NewAllowList(entries []string) (AllowList, error) {
	var list AllowList
	for _, entry := range entries {
		commands, ok := parse(entry)
		if !ok || len(commands) != 1 || slices.ContainsFunc(commands[0], func(w word) bool { return w.expands }) {
			return AllowList{}, fmt.Errorf(`%q must be the first words of one command, such as "git status", without wildcards, ~, variables or operators`, entry)
		}
		list.entries = append(list.entries, commands[0])
	}
	return list, nil
}

// Match reports whether every part of a command line starts with the words of
// an entry, and nothing else in it can run or write anything.
func (a AllowList) Match(command string) bool {
	if len(a.entries) == 0 {
		return false
	}
	commands, ok := parse(command)
	return ok && !slices.ContainsFunc(commands, func(words []word) bool { return !a.allows(words) })
}

func (a AllowList) allows(words []word) bool {
	for _, entry := range a.entries {
		if len(words) >= len(entry) && slices.Equal(words[:len(entry)], entry) {
			return true
		}
	}
	return isShellWrapper(words) && a.Match(words[2].text)
}

// isShellWrapper recognises `bash -lc SCRIPT`. A shell anywhere but in a system
// folder could be the repository's own program.
func isShellWrapper(words []word) bool {
	if len(words) != 3 || words[2].expands {
		return false
	}
	dir, name := path.Split(words[0].text)
	return slices.Contains(systemDirs, dir) && slices.Contains(shells, name) && (words[1].text == "-c" || words[1].text == "-lc")
}

// parse returns the simple commands of a line that is only lists and pipelines of them.
func parse(line string) (commands [][]word, ok bool) {
	// The parser and real shells can disagree on line continuations and unusual characters.
	unusual := func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }
	if len(line) > maxCommand || !utf8.ValidString(line) || strings.Contains(line, "\\\n") || strings.ContainsFunc(line, unusual) {
		return nil, false
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, false
	}
	for node := range syntax.Preorder(file) {
		switch n := node.(type) {
		case *syntax.File, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			ok = true
		case *syntax.Stmt:
			ok = !n.Background && !n.Negated && !n.Coprocess
		case *syntax.BinaryCmd:
			ok = n.Op != syntax.PipeAll
		case *syntax.CallExpr:
			words := make([]word, len(n.Args))
			for i, arg := range n.Args {
				if words[i], ok = unquote(arg); !ok {
					return nil, false
				}
			}
			commands = append(commands, words)
		default:
			ok = false
		}
		if !ok {
			return nil, false
		}
	}
	return commands, len(commands) > 0
}

// unquote fails for a word with any substitution in it.
func unquote(arg *syntax.Word) (w word, ok bool) {
	for _, part := range arg.Parts {
		var text string
		switch p := part.(type) {
		case *syntax.Lit:
			text, ok = unescape(p.Value, false)
			w.expands = w.expands || strings.ContainsAny(p.Value, "*?[{~")
		case *syntax.SglQuoted:
			text, ok = p.Value, !p.Dollar
		case *syntax.DblQuoted:
			inner := (&syntax.Word{Parts: p.Parts}).Lit()
			text, ok = unescape(inner, true)
			ok = ok && !p.Dollar && (inner != "" || len(p.Parts) == 0)
		default:
			ok = false
		}
		if !ok {
			return w, false
		}
		w.text += text
	}
	return w, true
}

// unescape removes backslashes as a shell does. It fails at an unescaped dollar
// sign, since zsh expands forms that the parser takes for text.
func unescape(lit string, inDoubleQuotes bool) (string, bool) {
	var text strings.Builder
	for i := 0; i < len(lit); i++ {
		switch c := lit[i]; {
		case c == '$', c == '`', c == '\\' && i+1 == len(lit):
			return "", false
		case c == '\\' && (!inDoubleQuotes || strings.IndexByte("$`\"\\", lit[i+1]) >= 0):
			i++
		}
		text.WriteByte(lit[i])
	}
	return text.String(), true
}
