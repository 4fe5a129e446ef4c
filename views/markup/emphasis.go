package markup

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// emphasisParser reads the marks of emphasis and of struck text. Agents write
// the same characters in ranges, sums, patterns and names. A mark that is shown
// by mistake does less harm than a character that is lost, so doubt leaves it.
type emphasisParser struct{}

func (emphasisParser) Trigger() []byte { return []byte("*_~") }

var dunder = regexp.MustCompile(`^__[[:alnum:]]+(_[[:alnum:]]+)*__`)

func (emphasisParser) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	d := pc.(*document)
	line, segment := block.PeekLine()
	if name := dunder.Find(line); name != nil {
		block.Advance(len(name))
		return ast.NewTextSegment(segment.WithStop(segment.Start + len(name)))
	}
	before := block.PrecendingCharacter()
	run := parser.ScanDelimiter(line, before, 1, marks{d, line[0]})
	run.Segment = segment.WithStop(segment.Start + run.Length)
	block.Advance(run.Length)
	// CommonMark wants a space on the far side of punctuation, and these scripts have no spaces.
	if after, _ := utf8.DecodeRune(line[run.Length:]); run.Char != '_' && (isUnspaced(before) || isUnspaced(after)) {
		run.CanOpen, run.CanClose = run.Length < len(line) && !unicode.IsSpace(after), !unicode.IsSpace(before)
	}
	if !run.CanOpen && !run.CanClose || run.Char == '~' && run.Length != 2 {
		return ast.NewTextSegment(run.Segment)
	}
	pc.PushDelimiter(run)
	return run
}

// marks pairs the runs of one character.
type marks struct {
	*document
	char byte
}

func (m marks) IsDelimiter(b byte) bool { return b == m.char }

func (m marks) OnMatch(length int) ast.Node {
	m.charge(nodeCost)
	if m.char == '~' {
		return gfm.NewStrikethrough()
	}
	return ast.NewEmphasis(length)
}

func (m marks) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	m.charge(4)
	for passed := opener.NextDelimiter; passed != closer && !passed.CanOpen; passed = passed.NextDelimiter {
		m.charge(2) // the search came by these without asking
	}
	if opener.Char != closer.Char {
		return false
	}
	before, first := m.around(opener)
	last, after := m.around(closer)
	switch {
	case (isAlphanumeric(before) || oneOf(before, ")]}")) && first < utf8.RuneSelf: // a*b*c, x**2 + y**2
		return false
	case first == '/' && last == '/': // **/build/**
		return false
	case opener.OriginalLength == 1 && (oneOf(before, `/\.^`) || oneOf(first, "),;") || first == '.' && last == '.'): // src/*.go, count(*), *.test.*
		return false
	case closer.OriginalLength == 1 && (oneOf(last, `/\(^`) || isAlphanumeric(after) && last < utf8.RuneSelf): // *p = a*b
		return false
	}
	return true
}

// around returns the characters on both sides of a run.
func (m marks) around(run *parser.Delimiter) (before, after rune) {
	before, _ = utf8.DecodeLastRune(m.source[:run.Segment.Start])
	after, _ = utf8.DecodeRune(m.source[run.Segment.Start+run.OriginalLength:])
	return before, after
}

func oneOf(r rune, set string) bool { return strings.ContainsRune(set, r) }

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// widePunctuation is CJK's own, with the mark that lengthens a kana, and the full-width forms.
var widePunctuation = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x3001, Hi: 0x303f, Stride: 1}, {Lo: 0x30fb, Hi: 0x30fc, Stride: 1}, {Lo: 0xff01, Hi: 0xff65, Stride: 1},
}}

// isUnspaced reports whether r is of a script in which words, or their endings, follow with no space.
func isUnspaced(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, widePunctuation)
}
