package markup

import (
	"context"
	"html"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/chroma/v2"
)

const (
	// Lexers backtrack, so code that is large or has long lines stays plain.
	maxHighlight     = 48 << 10
	maxHighlightLine = 1000
	// maxHighlightGrowth is how many times its size highlighted code may become, beyond minRoom.
	maxHighlightGrowth = 10
	maxRemembered      = 4 << 20

	// These are about a third of what a match and each rule tried allocate, all of which is freed at once.
	matchCost = 256
	ruleCost  = 24
	// maxLexing is the most for one text, and enough for the largest block of usual code.
	maxLexing = 10 << 20
)

// remembered spares a block from being lexed again for its closing event, for
// each further reader and on each reload. It is emptied when full.
var remembered struct {
	sync.Mutex
	html map[[2]string]string
	size int
}

// Highlight returns source as HTML in which no element spans lines. language
// is a lexer's name, an extension or a file's name.
func Highlight(ctx context.Context, language, source string) string {
	return highlighterOf(ctx).highlight(language, source)
}

// CodeBlock returns source highlighted, with a button that copies it.
func CodeBlock(ctx context.Context, language, source string) string {
	return highlighterOf(ctx).codeBlock(language, source)
}

// highlighter lexes with its page's time and its text's meter. Without either, code stays plain.
type highlighter struct {
	page *budget
	*meter
}

func highlighterOf(ctx context.Context) highlighter {
	return highlighter{budgetOf(ctx), &meter{maxLexing}}
}

func (h highlighter) codeBlock(language, source string) string {
	return `<div class="code"><pre tabindex="0"><code>` + h.highlight(language, strings.TrimSuffix(source, "\n")) +
		`</code></pre><button type="button" class="small js" data-copy aria-label="Copy code"></button></div>`
}

func (h highlighter) highlight(language, source string) string {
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
	var next chroma.Iterator
	// The first use of a language compiles it, which is the page's cost but not this block's fault.
	if !h.timed(func() { next, _ = lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, source) }) || next == nil {
		return html.EscapeString(source)
	}
	had := h.page.lexingTime
	if !h.timed(func() { out = h.lex(next, source) }) {
		if out = html.EscapeString(source); had-h.page.lexingTime < pageLexingTime/2 {
			return out // its neighbours left it too little, so it gets another try
		}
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

func longestLine(text string) (longest int) {
	for line := range strings.Lines(text) {
		longest = max(longest, len(line))
	}
	return longest
}

// timed does work on the page's time, if any is left, and reports whether it finished.
func (h highlighter) timed(work func()) bool {
	start := time.Now()
	defer func() { h.page.lexingTime -= time.Since(start) }()
	return h.page.lexingTime > 0 && finishes(work)
}

// lex leaves source plain unless the tokens spell it exactly, since a card must show what Allow grants.
func (h highlighter) lex(next chroma.Iterator, source string) string {
	start := time.Now()
	var out spans
	for rest := source; rest != ""; {
		token := next()
		if time.Since(start) > h.page.lexingTime {
			panic(errTooCostly)
		}
		if h.charge(ruleCost * rulesTried(token)); token.Type <= matched {
			h.charge(matchCost + 8*len(token.Value))
			continue
		}
		text := token.Value[:min(len(token.Value), len(rest))] // some lexers add a last line feed
		if token == chroma.EOF || !strings.HasPrefix(rest, text) || out.Len() > minRoom+maxHighlightGrowth*len(source) {
			return html.EscapeString(source)
		}
		rest = rest[len(text):]
		out.add(tokenClass(token.Type), text)
	}
	out.setClass("")
	return out.String()
}

// spans joins neighbouring tokens of one class, within a line.
type spans struct {
	strings.Builder
	class string
}

func (s *spans) add(class, text string) {
	for line := range strings.Lines(text) {
		line, ends := strings.CutSuffix(line, "\n")
		if line != "" {
			s.setClass(class)
			s.WriteString(html.EscapeString(line))
		}
		if ends {
			s.setClass("")
			s.WriteByte('\n')
		}
	}
}

func (s *spans) setClass(class string) {
	if class == s.class {
		return
	}
	if s.class != "" {
		s.WriteString("</span>")
	}
	if s.class = class; class != "" {
		s.WriteString(`<span class="` + class + `">`)
	}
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
