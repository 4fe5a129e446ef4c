package markup

import (
	"bytes"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

// A text's HTML may be maxGrowth times its size, and minRoom more.
const (
	maxGrowth = 32
	minRoom   = 256
)

var htmlRenderer = renderer.NewRenderer(renderer.WithNodeRenderers(
	util.Prioritized(inert{}, 1),
	// The content security policy forbids the style attribute.
	util.Prioritized(extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), 2),
	util.Prioritized(extension.NewStrikethroughHTMLRenderer(), 2),
	util.Prioritized(html.NewRenderer(html.WithHardWraps()), 3),
))

// inert renders the nodes through which Markdown could act or hide text.
type inert struct{}

func (inert) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	for _, kind := range []ast.NodeKind{ast.KindLink, ast.KindImage} {
		r.Register(kind, func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
			tag, status := w.(*output).link(node, entering)
			_, err := w.WriteString(tag)
			return status, err
		})
	}
	for _, kind := range []ast.NodeKind{ast.KindHTMLBlock, ast.KindFencedCodeBlock, ast.KindCodeBlock, ast.KindAutoLink, ast.KindLinkReferenceDefinition, gfm.KindTaskCheckBox} {
		r.Register(kind, func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (_ ast.WalkStatus, err error) {
			if entering {
				_, err = w.WriteString(w.(*output).leaf(node))
			}
			return ast.WalkSkipChildren, err
		})
	}
}

func (o *output) leaf(node ast.Node) string {
	switch n := node.(type) {
	case *ast.AutoLink:
		return linked(n.URL(o.source), n.Label(o.source))
	case *ast.LinkReferenceDefinition:
		return o.definition(n)
	case *gfm.TaskCheckBox:
		return checkBox(n)
	case *ast.HTMLBlock:
		text := string(n.Lines().Value(o.source))
		if n.HasClosure() {
			text += string(n.ClosureLine.Value(o.source))
		}
		return verbatim(strings.TrimRight(text, "\n"))
	case *ast.FencedCodeBlock:
		return o.highlighter.codeBlock(string(n.Language(o.source)), string(n.Lines().Value(o.source)))
	}
	return o.highlighter.codeBlock("", string(node.Lines().Value(o.source)))
}

// output collects a document's HTML, and charges for it. It is the renderer's util.BufWriter.
type output struct {
	*document
	highlighter highlighter
	html        bytes.Buffer
}

func (o *output) grow(size int) *bytes.Buffer {
	if o.html.Len()+size > minRoom+maxGrowth*len(o.source) {
		panic(errTooCostly)
	}
	o.charge(outputCost * size)
	return &o.html
}

func (o *output) Write(p []byte) (int, error)       { return o.grow(len(p)).Write(p) }
func (o *output) WriteString(s string) (int, error) { return o.grow(len(s)).WriteString(s) }
func (o *output) WriteByte(c byte) error            { return o.grow(1).WriteByte(c) }
func (o *output) WriteRune(r rune) (int, error)     { return o.WriteString(string(r)) }
func (o *output) Available() int                    { return o.html.Available() }
func (o *output) Buffered() int                     { return 0 }
func (o *output) Flush() error                      { return nil }
