package catalog

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	shells = strings.Fields("sh ash bash dash fish ksh zsh")
	// evaluators treat their arguments as shell code.
	evaluators = strings.Fields("eval trap alias ssh mosh su tmux screen watch parallel osascript")
	// codeFlag is how an interpreter is told that code follows.
	codeFlag   = regexp.MustCompile(`^(-[a-z]*[ce]|--command|--eval|--run)$`)
	shellFlags = regexp.MustCompile(`^-[ceflux]+$`)
	// literalWord has no substitution: it is single-quoted, or free of their characters.
	literalWord = regexp.MustCompile("^('[^']*'|[^$`]*)$")
)

// parse reads a template. Underscores stand in for each placeholder, which
// keeps every offset.
func parse(template string, lang syntax.LangVariant) (*syntax.File, error) {
	masked := placeholder.ReplaceAllStringFunc(template, func(match string) string { return strings.Repeat("_", len(match)) })
	return syntax.NewParser(syntax.Variant(lang)).Parse(strings.NewReader(masked), "")
}

// word is an argument of a command, as written but for any enclosing quotes.
type word struct {
	text       string
	start, end int
}

// commands returns the words of each simple command in a template.
func commands(template string) [][]word {
	file, err := parse(template, syntax.LangBash)
	if err != nil {
		return nil
	}
	var all [][]word
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		var words []word
		for _, arg := range call.Args {
			start, end := span(arg, template)
			words = append(words, word{strings.Trim(template[start:end], `'"`), start, end})
		}
		all = append(all, words)
	}
	return all
}

func span(node syntax.Node, template string) (start, end int) {
	end = min(int(node.End().Offset()), len(template))
	return min(int(node.Pos().Offset()), end), end
}

// findProgram returns the word that runs program, by name or by path. If there
// is none it returns the template's first word, and false.
func findProgram(template, program string) (word, bool) {
	all := commands(template)
	if len(all) == 0 {
		return word{}, false
	}
	for _, words := range all {
		text := words[0].text
		for _, home := range []string{"$HOME/", "${HOME}/"} {
			if rest, ok := strings.CutPrefix(text, home); ok {
				text = "~/" + rest
			}
		}
		if text == program || filepath.Base(text) == program && (text[0] == '/' || text[0] == '~') {
			return word{text, words[0].start, words[0].end}, true
		}
	}
	// A wrapper such as env or timeout may come first.
	for _, w := range slices.Concat(all...) {
		if w.text == program {
			return w, true
		}
	}
	return all[0][0], false
}

// takesArgs reports whether a word added to the template becomes an argument.
func takesArgs(template string) bool {
	template = strings.TrimSpace(template) + " added"
	return slices.ContainsFunc(commands(template), func(words []word) bool {
		return len(words) > 1 && words[len(words)-1].end == len(template)
	})
}

// parsedTwice reports whether the template may hand a value to a second
// interpreter, whose quoting cannot be known.
func parsedTwice(template string) bool {
	for _, words := range commands(template) {
		if words[0].text == "." && len(words) > 1 && strings.HasPrefix(words[1].text, "/dev/") {
			return true
		}
		for i, w := range words {
			name := filepath.Base(w.text)
			switch {
			case slices.Contains(evaluators, name):
				return true
			// The word after a shell's script is its $0, often the shell's name again.
			case slices.Contains(shells, name) && (i < 2 || !codeFlag.MatchString(words[i-2].text)) && !runsFixedCode(template, words[i+1:]):
				return true
			case i > 0 && codeFlag.MatchString(words[i-1].text) && placeholder.MatchString(w.text) && strings.ContainsAny(w.text, " \n(;"):
				return true
			}
		}
	}
	return false
}

// runsFixedCode reports whether a shell with these arguments runs a file or a
// string that no value can be part of, as in sh -c 'cd "$1"' sh {{cwd}}.
func runsFixedCode(template string, args []word) bool {
	inline := false
	for _, w := range args {
		if !strings.HasPrefix(w.text, "-") {
			written := template[w.start:w.end]
			return !strings.HasPrefix(w.text, "/dev/") && (!inline || literalWord.MatchString(written) && !placeholder.MatchString(written))
		}
		// Other options may read code from the input, or take a value that hides the script.
		if !shellFlags.MatchString(w.text) {
			return false
		}
		inline = inline || strings.Contains(w.text, "c")
	}
	return false
}
