package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var stripped = map[string]string{
	"plain\ttext é\r\nnext\n":                       "plain\ttext é\nnext\n",
	"\x1b[1;31mred\x1b[0m\x1b(B\x1b=":               "red",
	"\x1b]0;title\aa\x1b]8;;url\x1b\\b\x1bPq\x1b\\": "ab",
	"10%\r50%\r\x1b[2K100%":                         "10%\n50%\n100%",
	"\x1b[1;1Hone\x1b[1Ctwo\x1b[2;1Hthree":          "one two\nthree",
	"a\x00\b\x7f\u009bb\xff":                        "ab\ufffd",
	"\x1b]never ended\nshown":                       "\nshown",
}

func TestStrip(t *testing.T) {
	for input, want := range stripped {
		if got := new(stripper).strip([]byte(input)); got != want {
			t.Errorf("%q became %q, want %q", input, got, want)
		}
	}
}

func FuzzStrip(f *testing.F) {
	for input := range stripped {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole := new(stripper).strip(input)
		var s stripper
		var pieces strings.Builder
		for _, b := range input {
			pieces.WriteString(s.strip([]byte{b}))
		}
		control := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if pieces.String() != whole || !utf8.ValidString(whole) || strings.ContainsFunc(whole, control) {
			t.Errorf("%q became %q, and %q a byte at a time", input, whole, pieces.String())
		}
	})
}
