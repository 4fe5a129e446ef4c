// Package term is the command line's terminal: what is printed there, what is typed, and the signals that it sends.
package term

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

// Colour is the parameter of an SGR escape sequence.
type Colour string

// The colours.
const (
	Plain Colour = ""
	Bold  Colour = "1"
	Faint Colour = "2"
	Red   Colour = "31"
	Green Colour = "32"
	Amber Colour = "33"
	Blue  Colour = "34"
)

// Printer is the only way to stdout and stderr. Nothing given to it can control
// a terminal, even when the output is a pipe or file that reaches one later.
type Printer struct {
	file *os.File
	// Terminal is false for a pipe or a file.
	Terminal, Coloured bool

	mu      sync.Mutex
	midLine bool
	failed  bool
}

// NewPrinter returns a printer that uses colour only on a terminal which wants it.
func NewPrinter(file *os.File) *Printer {
	terminal := term.IsTerminal(int(file.Fd()))
	return &Printer{file: file, Terminal: terminal, Coloured: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Write implements io.Writer. It never fails, since a run must outlive its reader.
func (p *Printer) Write(text []byte) (int, error) {
	p.Print(Plain, string(text))
	return len(text), nil
}

// Print prints text as it comes.
func (p *Printer) Print(c Colour, text string) {
	if text = Inert(text); text == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.midLine = !strings.HasSuffix(text, "\n")
	if c != Plain && p.Coloured {
		body := strings.TrimRight(text, "\n")
		text = "\x1b[" + string(c) + "m" + body + "\x1b[0m" + text[len(body):]
	}
	if _, err := p.file.WriteString(text); err != nil {
		p.failed = true
	}
}

// Line prints a line of its own.
func (p *Printer) Line(c Colour, format string, args ...any) {
	p.EndLine()
	p.Print(c, fmt.Sprintf(format, args...)+"\n")
}

// Warn prints a warning.
func (p *Printer) Warn(format string, args ...any) { p.Line(Amber, "warning: "+format, args...) }

// EndLine ends a line that is unfinished.
func (p *Printer) EndLine() {
	if p.SetMidLine(false) {
		p.Print(Plain, "\n")
	}
}

// SetMidLine records where something else, such as an echo, left the cursor.
func (p *Printer) SetMidLine(mid bool) (was bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	was, p.midLine = p.midLine, mid
	return was
}

// Gone reports whether a write has failed.
func (p *Printer) Gone() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

// JSON prints a value: indented on a terminal, and otherwise as one line.
func (p *Printer) JSON(value any) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if p.Terminal {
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
	p.Print(Plain, safe.String())
	return nil
}

// Row is a line of a table.
type Row struct {
	Colour Colour
	cells  []string
}

// Cells makes a Row.
func Cells(c Colour, cells ...string) Row { return Row{c, cells} }

// Table prints rows in aligned columns, each cell on one line.
func (p *Printer) Table(rows ...Row) {
	for i, line := range Align(rows) {
		p.Line(rows[i].Colour, "%s", line)
	}
}

// Align returns the lines of a table.
func Align(rows []Row) []string {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		for _, cell := range r.cells {
			fmt.Fprint(columns, oneLine.Replace(Inert(cell)), "\t")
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

// Inert makes text safe for a terminal. It looks at one character at a time,
// so no sequence gets through by being split between writes.
func Inert(text string) string { return spell(strings.ReplaceAll(text, "\r", ""), controls) }

// Visible is for what a person is asked to allow: it also spells out every
// character that takes no room or passes for a space.
func Visible(text string) string {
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
