package markup

import (
	"regexp"
	"strconv"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var itemNumber = regexp.MustCompile(`^[ \t]*(\d+)`)

// keepMarkers keeps a list's plus signs, and the numbers of one that skips some
// or counts down. Only items that repeat a number are counted for the writer.
func (d *document) keepMarkers(list *ast.List) {
	if list.Marker == '+' {
		d.setAttribute(list, "class", "plus")
	}
	if !list.IsOrdered() {
		return
	}
	previous, shown := list.Start, list.Start
	for item := list.FirstChild().NextSibling(); item != nil; item = item.NextSibling() {
		shown++
		if m := itemNumber.FindSubmatch(d.source[item.Pos():min(len(d.source), item.Pos()+16)]); m != nil {
			written, _ := strconv.Atoi(string(m[1]))
			if written != previous && written != shown {
				shown = written
				d.setAttribute(item, "value", strconv.Itoa(written))
			}
			previous = written
		}
	}
}

// taskParser wants a space after the box, so that "- [x](x.go)" stays a link.
type taskParser struct{ parser.InlineParser }

func (p taskParser) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	if line, _ := block.PeekLine(); len(line) > 3 && !util.IsSpace(line[3]) {
		return nil
	}
	return p.InlineParser.Parse(parent, block, pc)
}

func checkBox(n *gfm.TaskCheckBox) string {
	if n.IsChecked {
		return `<input type="checkbox" disabled checked aria-label="Done"> `
	}
	return `<input type="checkbox" disabled aria-label="Not done"> `
}
