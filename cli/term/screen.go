package term

import (
	"fmt"

	"golang.org/x/term"
)

// Screen draws a table on a terminal over the one it drew before.
type Screen struct {
	Out   *Printer
	lines int
}

// Draw cuts a table that will be drawn again to the terminal's size, since
// lines that have wrapped or scrolled cannot be taken back.
func (s *Screen) Draw(rows []Row, again bool) {
	width, height, err := term.GetSize(int(s.Out.file.Fd()))
	if err != nil || width < 2 || height < 3 {
		width, height = 80, 24
	}
	if s.lines > 0 {
		fmt.Fprintf(s.Out.file, "\r\x1b[%dA\x1b[J", s.lines)
	}
	if !again {
		s.Out.Table(rows...)
		return
	}
	lines := Align(rows)
	if len(lines) >= height {
		lines = append(lines[:height-2], fmt.Sprintf("and %d more", len(lines)-height+2))
	}
	fmt.Fprint(s.Out.file, "\x1b[?7l") // no wrapping, whatever the characters' widths
	for i, line := range lines {
		s.Out.Line(rows[i].Colour, "%.*s", width, line)
	}
	fmt.Fprint(s.Out.file, "\x1b[?7h")
	s.lines = len(lines)
}
