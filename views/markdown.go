package views

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/a-h/templ"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer"
	mdhtml "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

// Text past the first two bounds is shown as it is, and past the third its code is not highlighted.
const (
	maxMarkdown            = 1 << 20
	maxParseCost           = 30_000_000
	maxHighlightedMarkdown = 128 << 10
)

var converter = goldmark.New(
	goldmark.WithExtensions(extension.Strikethrough, extension.Linkify,
		extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
	goldmark.WithRendererOptions(mdhtml.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(inert{}, 1))),
)

func markdown(text string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		if len(text) > maxMarkdown || parseCost(text) > maxParseCost {
			_, err := fmt.Fprintf(w, `<p class="verbatim">%s</p>`, html.EscapeString(text))
			return err
		}
		if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) { // a plan, or a structured answer
			_, err := io.WriteString(w, `<div class="data">`+codeBlock("json", text)+"</div>")
			return err
		}
		return converter.Convert([]byte(text), w)
	})
}

// parseCost estimates the parser's steps on odd input, which can take minutes:
// a bracket may scan its whole line, and an emphasis mark all those before it
// in its paragraph.
func parseCost(text string) (cost int) {
	marks := 0
	for line := range strings.Lines(text) {
		if strings.Trim(line, " \t\r\n") == "" {
			marks = 0
		}
		for i := range len(line) {
			switch line[i] {
			case '[', '<', '>', '`':
				cost += len(line) + marks
				marks++
			case '*', '_', '~':
				cost += marks
				marks++
			}
		}
	}
	return cost
}

// inert renders the nodes through which Markdown could act: HTML stays text,
// an image is only a link, and a link leads only to the web or to mail.
type inert struct{}

func (inert) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	for _, kind := range []ast.NodeKind{ast.KindRawHTML, ast.KindHTMLBlock, ast.KindFencedCodeBlock, ast.KindCodeBlock, ast.KindAutoLink} {
		r.Register(kind, renderLeaf)
	}
	r.Register(ast.KindLink, renderLink)
	r.Register(ast.KindImage, renderLink)
}

func renderLeaf(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	if !entering {
		return ast.WalkContinue, nil
	}
	var out string
	switch n := node.(type) {
	case *ast.RawHTML:
		out = html.EscapeString(string(n.Segments.Value(source)))
	case *ast.HTMLBlock:
		text := string(n.Lines().Value(source))
		if n.HasClosure() {
			text += string(n.ClosureLine.Value(source))
		}
		out = `<p class="verbatim">` + html.EscapeString(strings.TrimRight(text, "\n")) + "</p>"
	case *ast.AutoLink:
		start, end := linkTags(string(n.URL(source)))
		out = start + html.EscapeString(string(n.Label(source))) + end
	case *ast.FencedCodeBlock:
		out = codeBlock(when(len(source) <= maxHighlightedMarkdown, string(n.Language(source))), string(n.Lines().Value(source)))
	default:
		out = codeBlock("", string(n.Lines().Value(source)))
	}
	_, err := w.WriteString(out)
	return ast.WalkSkipChildren, err
}

func codeBlock(language, source string) string {
	return `<div class="code"><pre tabindex="0"><code>` + highlight(language, strings.TrimSuffix(source, "\n")) +
		`</code></pre><button type="button" class="small js" data-copy aria-label="Copy code"></button></div>`
}

func renderLink(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	var tag, end string
	switch n := node.(type) {
	case *ast.Link:
		tag, end = linkTags(string(n.Destination))
	case *ast.Image:
		tag, end = linkTags(string(n.Destination))
		tag, end = tag+"[image: ", "]"+end
	}
	if !entering {
		tag = end
	}
	_, err := w.WriteString(tag)
	return ast.WalkContinue, err
}

var webLink = regexp.MustCompile(`^(?i)(https?://|mailto:)`)

func linkTags(destination string) (start, end string) {
	if !webLink.MatchString(destination) {
		return "", ""
	}
	href := html.EscapeString(string(util.URLEscape([]byte(destination), true)))
	return `<a href="` + href + `" target="_blank" rel="noopener noreferrer">`, "</a>"
}

// revealed shows the characters of its children that would otherwise be
// invisible or reorder the text. Children must keep such text out of attributes.
func revealed() templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		var plain, shown strings.Builder
		children := templ.GetChildren(ctx)
		if err := children.Render(templ.ClearChildren(ctx), &plain); err != nil {
			return err
		}
		for _, r := range plain.String() {
			if invisible(r) {
				fmt.Fprintf(&shown, `<span class="unseen">U+%04X</span>`, r)
			} else {
				shown.WriteRune(r)
			}
		}
		_, err := io.WriteString(w, shown.String())
		return err
	})
}

func invisible(r rune) bool {
	const brailleBlank = 0x2800
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return r == brailleBlank || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Z,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
