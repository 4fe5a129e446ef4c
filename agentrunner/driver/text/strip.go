package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSequence is where an unterminated escape sequence stops hiding output.
const maxSequence = 4 << 10

type stripState int

const (
	inText stripState = iota
	inEscape
	// inControl is after ESC [, up to a final letter.
	inControl
	// inString is a title, link or other string, up to BEL or ESC \.
	inString
)

// stripper reduces a stream of terminal output to printable text, tabs and
// newlines. Its result does not depend on where the stream is cut.
type stripper struct {
	// keepReturns starts text that is drawn over its line with a carriage
	// return instead of a newline.
	keepReturns bool
	// bracketedPaste is whether the program has asked for pastes to be marked.
	bracketedPaste bool

	state    stripState
	sequence []byte
	partial  []byte
	// returned is set between a carriage return and the next text.
	returned, midLine bool
}

func (s *stripper) strip(chunk []byte) string {
	data := append(s.partial, chunk...)
	var out strings.Builder
	for len(data) > 0 && utf8.FullRune(data) {
		r, size := utf8.DecodeRune(data)
		data = data[size:]
		if s.state == inText || r == '\n' || len(s.sequence) > maxSequence {
			s.state, s.sequence = inText, s.sequence[:0]
			s.text(r, &out)
		} else {
			s.escaped(r, &out)
		}
	}
	s.partial = append([]byte(nil), data...)
	return out.String()
}

func (s *stripper) text(r rune, out *strings.Builder) {
	switch {
	case r == '\x1b':
		s.state = inEscape
	case r == '\r':
		s.returned = s.midLine
	case r == '\n':
		s.returned, s.midLine = false, false
		out.WriteRune(r)
	case r == '\t' || !unicode.IsControl(r):
		s.flushReturn(out)
		s.midLine = true
		out.WriteRune(r)
	}
}

// flushReturn separates text that would have been drawn over earlier text.
func (s *stripper) flushReturn(out *strings.Builder) {
	switch {
	case s.returned && s.keepReturns:
		out.WriteByte('\r')
	case s.returned:
		out.WriteByte('\n')
	}
	s.returned = false
}

func (s *stripper) escaped(r rune, out *strings.Builder) {
	s.sequence = utf8.AppendRune(s.sequence, r)
	switch {
	case r == '\x1b':
		s.state, s.sequence = inEscape, s.sequence[:0]
	case s.state == inEscape && r == '[':
		s.state = inControl
	case s.state == inEscape && strings.ContainsRune("]PX^_", r):
		s.state = inString
	case s.state == inEscape && r >= '0', s.state == inString && r == '\a':
		s.state = inText
	case s.state == inControl && r >= '@':
		s.state = inText
		s.control(string(s.sequence), r, out)
	}
}

// control keeps the little of a control sequence's effect that matters to text.
func (s *stripper) control(sequence string, final rune, out *strings.Builder) {
	switch {
	case sequence == "[?2004h", sequence == "[?2004l":
		s.bracketedPaste = final == 'h'
	case final == 'C':
		s.text(' ', out)
	case sequence == "[G", sequence == "[1G", sequence == "[2K":
		s.text('\r', out)
	case s.midLine && strings.ContainsRune("ABEFHfd", final):
		s.text('\n', out)
	}
}
