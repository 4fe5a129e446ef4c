package gate

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is an argument after quote removal.
type word struct {
	text string
	// glob is true if the shell may replace it with file names by * and ?, and odd if it may change it in any other way.
	glob, odd bool
}

func (w word) plain() bool { return !w.glob && !w.odd }

// oddities are, outside quotes: a home directory, zsh's =program, a class of characters, zsh's ** and a brace.
var oddities = regexp.MustCompile(`^[~=]|[=:]~|\[|\*\*|\{.*(,|\.\.)`)

// unquote fails for a word with any substitution in it. last is true if nothing follows the word in its line.
func unquote(arg *syntax.Word, last bool) (w word, ok bool) {
	// bare is the word with an underscore for each quoted part.
	var bare, quoted string
	for _, part := range arg.Parts {
		var text string
		switch p := part.(type) {
		case *syntax.Lit:
			text, ok = unescape(p.Value, false)
			bare += p.Value
		case *syntax.SglQuoted:
			text, ok = p.Value, !p.Dollar
			bare, quoted = bare+"_", quoted+text
		case *syntax.DblQuoted:
			if text, ok = hereText(p.Parts, last && len(arg.Parts) == 1); !ok {
				inner := (&syntax.Word{Parts: p.Parts}).Lit()
				text, ok = unescape(inner, true)
				ok = ok && (inner != "" || len(p.Parts) == 0)
			}
			ok, bare, quoted = ok && !p.Dollar, bare+"_", quoted+text
		default:
			ok = false
		}
		if !ok {
			return w, false
		}
		w.text += text
	}
	w.glob = strings.ContainsAny(bare, "*?")
	w.odd = oddities.MatchString(bare) || w.glob && (strings.ContainsAny(quoted, `*?[\`) || strings.Contains(bare, `\`))
	return w, true
}

// hereText reads $(cat <<'EOF' … EOF), which is how agents write a commit message. Old
// versions of bash look for the closing parenthesis inside the text, so nothing in it may
// matter between double quotes, nor open a quote that anything after it could close.
func hereText(parts []syntax.WordPart, last bool) (string, bool) {
	if len(parts) != 1 {
		return "", false
	}
	sub, ok := parts[0].(*syntax.CmdSubst)
	if !ok || sub.Backquotes || sub.TempFile || sub.ReplyVar || len(sub.Stmts) != 1 || len(sub.Last) > 0 {
		return "", false
	}
	s := sub.Stmts[0]
	cat, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || s.Background || s.Negated || len(s.Comments) > 0 || len(cat.Assigns) > 0 || len(cat.Args) != 1 || cat.Args[0].Lit() != "cat" || len(s.Redirs) != 1 {
		return "", false
	}
	here := s.Redirs[0]
	mark, ok := here.Word.Parts[0].(*syntax.SglQuoted)
	if !ok || here.Op != syntax.Hdoc || here.N != nil || here.Hdoc == nil || len(here.Word.Parts) != 1 || mark.Value != "EOF" {
		return "", false
	}
	text := strings.TrimRight(here.Hdoc.Lit(), "\n")
	return text, text != "" && !strings.ContainsAny(text, "$`\\\"") && !strings.Contains(text, "EOF") && (last || !strings.ContainsAny(text, "'()#"))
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
