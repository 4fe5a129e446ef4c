package cli

import (
	"fmt"

	"golang.org/x/term"
)

// screen draws a table on a terminal over the one it drew before.
type screen struct {
	out   *printer
	lines int
}

// draw cuts a table that will be drawn again to the terminal's size, since
// lines that have wrapped or scrolled cannot be taken back.
func (s *screen) draw(rows []row, again bool) {
	width, height, err := term.GetSize(int(s.out.file.Fd()))
	if err != nil || width < 2 || height < 3 {
		width, height = 80, 24
	}
	if s.lines > 0 {
		fmt.Fprintf(s.out.file, "\r\x1b[%dA\x1b[J", s.lines)
	}
	if !again {
		s.out.table(rows...)
		return
	}
	lines := align(rows)
	if len(lines) >= height {
		lines = append(lines[:height-2], fmt.Sprintf("and %d more", len(lines)-height+2))
	}
	fmt.Fprint(s.out.file, "\x1b[?7l") // no wrapping, whatever the characters' widths
	for i, line := range lines {
		s.out.line(rows[i].colour, "%.*s", width, line)
	}
	fmt.Fprint(s.out.file, "\x1b[?7h")
	s.lines = len(lines)
}
