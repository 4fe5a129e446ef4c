package markup

import (
	"cmp"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"golang.org/x/text/unicode/bidi"
)

func isRightToLeft(r rune) bool {
	const firstHebrew = 0x590
	if r < firstHebrew {
		return false
	}
	properties, _ := bidi.LookupRune(r)
	return properties.Class() == bidi.R || properties.Class() == bidi.AL
}

// letters describes the prose of a node.
type letters struct {
	first rune
	// lead is how many more of them run right to left than left to right.
	lead int
}

// setDirections gives each block the direction of its prose: right to left if it
// begins so, or is mostly so. dir="auto" would go by the first letter alone,
// which is often that of a name or of code, and would not see into a list's items.
func (d *document) setDirections(node ast.Node) (sum letters) {
	switch n := node.(type) {
	case *ast.CodeSpan:
		return sum
	case *ast.Text:
		for _, r := range string(n.Value(d.source)) {
			if !unicode.IsLetter(r) {
				continue
			}
			if sum.first = cmp.Or(sum.first, r); isRightToLeft(r) {
				sum.lead++
			} else {
				sum.lead--
			}
		}
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		part := d.setDirections(child)
		sum = letters{cmp.Or(sum.first, part.first), sum.lead + part.lead}
	}
	if node.Type() == ast.TypeBlock && node.Kind() != ast.KindTextBlock && sum.first != 0 {
		direction := "ltr"
		if isRightToLeft(sum.first) || sum.lead > 0 {
			direction = "rtl"
		}
		d.setAttribute(node, "dir", direction)
	}
	return sum
}
