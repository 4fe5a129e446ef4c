package views

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/a-h/templ"
)

// revealed shows the characters of its children that would otherwise be
// invisible or reorder the text. Children must keep such text out of attributes.
func revealed() templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		plain, shown := new(bytes.Buffer), bufio.NewWriter(w)
		children := templ.GetChildren(ctx)
		if err := children.Render(templ.ClearChildren(ctx), plain); err != nil {
			return err
		}
		for rest := plain.String(); rest != ""; {
			seen := prefixWhile(rest, false)
			unseen := prefixWhile(rest[len(seen):], true)
			rest = rest[len(seen)+len(unseen):]
			if _, _ = shown.WriteString(seen); unseen != "" {
				_, _ = shown.WriteString(`<span class="unseen">`)
				for _, r := range unseen {
					fmt.Fprintf(shown, "%U", r)
				}
				_, _ = shown.WriteString("</span>")
			}
		}
		return shown.Flush()
	})
}

// prefixWhile returns the start of text in which every character is invisible, or none is.
func prefixWhile(text string, unseen bool) string {
	if end := strings.IndexFunc(text, func(r rune) bool { return invisible(r) != unseen }); end >= 0 {
		return text[:end]
	}
	return text
}

func invisible(r rune) bool {
	const brailleBlank = 0x2800
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return r == brailleBlank || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Z,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
