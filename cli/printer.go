package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// colour is the parameter of an SGR escape sequence.
type colour string

const (
	plain colour = ""
	bold  colour = "1"
	faint colour = "2"
	red   colour = "31"
	green colour = "32"
	amber colour = "33"
	blue  colour = "34"
)

// printer is the only way to stdout and stderr. Nothing given to it can control
// a terminal, even when the output is a pipe or file that reaches one later.
type printer struct {
	file               *os.File
	terminal, coloured bool

	mu      sync.Mutex
	midLine bool
	failed  bool
}

func newPrinter(file *os.File) *printer {
	terminal := term.IsTerminal(int(file.Fd()))
	return &printer{file: file, terminal: terminal, coloured: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Write implements io.Writer. It never fails, since a run must outlive its reader.
func (p *printer) Write(text []byte) (int, error) {
	p.print(plain, string(text))
	return len(text), nil
}

func (p *printer) print(c colour, text string) {
	if text = inert(text); text == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.midLine = !strings.HasSuffix(text, "\n")
	if c != plain && p.coloured {
		body := strings.TrimRight(text, "\n")
		text = "\x1b[" + string(c) + "m" + body + "\x1b[0m" + text[len(body):]
	}
	if _, err := p.file.WriteString(text); err != nil {
		p.failed = true
	}
}

// line prints a line of its own.
func (p *printer) line(c colour, format string, args ...any) {
	p.endLine()
	p.print(c, fmt.Sprintf(format, args...)+"\n")
}

func (p *printer) endLine() {
	if p.setMidLine(false) {
		p.print(plain, "\n")
	}
}

func (p *printer) setMidLine(mid bool) (was bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	was, p.midLine = p.midLine, mid
	return was
}

// gone reports whether a write has failed.
func (p *printer) gone() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

// json prints a value: indented on a terminal, and otherwise as one line.
func (p *printer) json(value any) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if p.terminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if controls(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	p.print(plain, safe.String())
	return nil
}

// row is a line of a table.
type row struct {
	colour colour
	cells  []string
}

func cells(c colour, cells ...string) row { return row{c, cells} }

// table prints rows in aligned columns, each cell on one line.
func (p *printer) table(rows ...row) {
	for i, line := range align(rows) {
		p.line(rows[i].colour, "%s", line)
	}
}

func align(rows []row) []string {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		for _, cell := range r.cells {
			fmt.Fprint(columns, oneLine.Replace(inert(cell)), "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	var lines []string
	for line := range strings.Lines(aligned.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

// controls reports whether a terminal would obey r rather than show it.
func controls(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
}

// inert makes text safe for a terminal. It looks at one character at a time,
// so no sequence gets through by being split between writes.
func inert(text string) string { return spell(strings.ReplaceAll(text, "\r", ""), controls) }

// visible is for what a person is asked to allow: it also spells out every
// character that takes no room or passes for a space.
func visible(text string) string {
	return spell(text, func(r rune) bool {
		return r != '\n' && r != '\t' && (!unicode.IsPrint(r) || r == '\u2800' ||
			unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector))
	})
}

func spell(text string, hidden func(rune) bool) string {
	var out strings.Builder
	for _, r := range text { // a byte that is not UTF-8 becomes U+FFFD
		if hidden(r) {
			fmt.Fprintf(&out, "<U+%04X>", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
