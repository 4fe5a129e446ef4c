package views

import (
	"html"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
)

// Lexers backtrack, so code that is large, has long lines or takes too long stays plain.
const (
	maxHighlight     = 48 << 10
	maxHighlightLine = 1000
	highlightTime    = 250 * time.Millisecond
	maxRemembered    = 4 << 20
)

// remembered spares a block from being lexed again for its closing event, for
// each further reader and on each reload. It is emptied when full.
var remembered struct {
	sync.Mutex
	html map[[2]string]string
	size int
}

// languages finds a lexer at once. lexers.Get takes milliseconds over a name that it does not know.
var languages = sync.OnceValue(func() map[string]chroma.Lexer {
	byName := map[string]chroma.Lexer{}
	ranked := slices.Clone(chroma.PrioritisedLexers(lexers.GlobalLexerRegistry.Lexers))
	sort.Stable(sort.Reverse(ranked)) // so that the preferred lexer of an extension comes last
	for _, lexer := range ranked {
		for _, pattern := range lexer.Config().Filenames {
			byName[strings.ToLower(strings.TrimPrefix(pattern, "*."))] = lexer
		}
	}
	for _, lexer := range ranked {
		for _, name := range append([]string{lexer.Config().Name}, lexer.Config().Aliases...) {
			byName[strings.ToLower(name)] = lexer
		}
	}
	return byName
})

func longestLine(text string) (longest int) {
	for line := range strings.Lines(text) {
		longest = max(longest, len(line))
	}
	return longest
}

// highlight returns source as HTML in which no element spans lines. language
// is a lexer's name, an extension or a file's name.
func highlight(language, source string) string {
	if language == "" || len(source) > maxHighlight || longestLine(source) > maxHighlightLine {
		return html.EscapeString(source)
	}
	lexer := languages()[strings.ToLower(language)]
	if lexer == nil {
		return html.EscapeString(source)
	}
	key := [2]string{language, source}
	remembered.Lock()
	out, found := remembered.html[key]
	remembered.Unlock()
	if found {
		return out
	}
	out, ok := lex(lexer, source)
	if !ok {
		out = html.EscapeString(source)
	}
	remembered.Lock()
	defer remembered.Unlock()
	if remembered.html == nil || remembered.size > maxRemembered {
		remembered.html, remembered.size = map[[2]string]string{}, 0
	}
	remembered.html[key] = out
	remembered.size += len(language) + len(source) + len(out) + 100
	return out
}

// lex fails unless the tokens spell source exactly, since a card must show what Allow grants.
func lex(lexer chroma.Lexer, source string) (_ string, ok bool) {
	defer func() { ok = recover() == nil && ok }() // a lexer's iterator reports errors by panicking
	next, err := chroma.Coalesce(lexer).Tokenise(&chroma.TokeniseOptions{State: "root"}, source)
	if err != nil {
		return "", false
	}
	var out strings.Builder
	for deadline := time.Now().Add(highlightTime); source != ""; {
		token := next()
		text := token.Value[:min(len(token.Value), len(source))] // some lexers add a last line feed
		if token == chroma.EOF || !strings.HasPrefix(source, text) || time.Now().After(deadline) {
			return "", false
		}
		source, text = source[len(text):], html.EscapeString(text)
		if class := tokenClass(token.Type); class != "" {
			start := `<span class="` + class + `">`
			text = start + strings.ReplaceAll(text, "\n", "</span>\n"+start) + "</span>"
		}
		out.WriteString(text)
	}
	return out.String(), true
}

func tokenClass(t chroma.TokenType) string {
	switch {
	case t.InCategory(chroma.Comment):
		return "hc"
	case t.InCategory(chroma.Keyword), t == chroma.NameTag, t == chroma.GenericDeleted:
		return "hk"
	case t.InSubCategory(chroma.LiteralString), t == chroma.GenericInserted:
		return "hs"
	case t.InCategory(chroma.Literal), t == chroma.NameConstant:
		return "hn"
	case t == chroma.NameFunction, t == chroma.NameClass, t == chroma.NameBuiltin, t == chroma.NameAttribute:
		return "hf"
	}
	return ""
}
