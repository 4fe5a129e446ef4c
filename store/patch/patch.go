// Package patch reads the unified diff of one file as git writes it: its lines
// and their numbers, more context, and where a passage has gone.
package patch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is a line's first character.
type Kind byte

// The kinds. A Remark says that the line before it has no line feed.
const (
	Same    Kind = ' '
	Added   Kind = '+'
	Removed Kind = '-'
	Hunk    Kind = '@'
	Remark  Kind = '\\'
)

// Side is the file before or after the change.
type Side string

// The sides.
const (
	New Side = "new"
	Old Side = "old"
)

// Line is a line of a diff. On a side that lacks it, its number is that of the next line there.
type Line struct {
	Kind     Kind
	Old, New int
	// Text is a Hunk's heading, or the line without its Kind.
	Text string
}

// On returns the line's number on a side, or 0 if it is not there.
func (l Line) On(side Side) int {
	switch {
	case side == Old && (l.Kind == Same || l.Kind == Removed):
		return l.Old
	case side == New && (l.Kind == Same || l.Kind == Added):
		return l.New
	}
	return 0
}

// next returns the numbers that follow the line.
func (l Line) next() (old, fresh int) {
	return l.Old + min(l.On(Old), 1), l.New + min(l.On(New), 1)
}

// Lines are a diff's, in order.
type Lines []Line

var header = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?`)

// Parse leaves out the file's header. It counts a hunk's lines, since only that tells "--- x" from a removed "-- x".
func Parse(diff string) Lines {
	lines := make(Lines, 0, strings.Count(diff, "\n")+1)
	var old, fresh, oldEnd, freshEnd int
	span := func(start, count string) (from, to int) {
		from, _ = strconv.Atoi(start)
		n, _ := strconv.Atoi(cmp.Or(count, "1"))
		if n == 0 { // an empty range names the line before it
			from++
		}
		return from, from + n
	}
	for text := range strings.SplitSeq(strings.TrimSuffix(diff, "\n"), "\n") {
		switch kind := Kind(cmp.Or(text, " ")[0]); {
		case kind == Hunk:
			if m := header.FindStringSubmatch(text); m != nil {
				old, oldEnd = span(m[1], m[2])
				fresh, freshEnd = span(m[3], m[4])
				lines = append(lines, Line{Hunk, old, fresh, text[len(m[0]):]})
			}
		case kind == Remark, old < oldEnd || fresh < freshEnd:
			line := Line{kind, old, fresh, text[min(1, len(text)):]}
			lines = append(lines, line)
			old, fresh = line.next()
		}
	}
	return lines
}

// Widen returns the diff with those unchanged lines of the new file, text, that are wanted.
func (lines Lines) Widen(text string, wanted func(line int) bool) string {
	file := slices.Collect(strings.Lines(text))
	var wide Lines
	old, fresh := 1, 1
	fill := func(before int) {
		for ; fresh < before && fresh <= len(file); old, fresh = old+1, fresh+1 {
			if wanted(fresh) {
				wide = append(wide, Line{Same, old, fresh, strings.TrimSuffix(file[fresh-1], "\n")})
			}
		}
	}
	for _, line := range lines {
		if fill(line.New); line.Kind != Hunk {
			wide = append(wide, line)
			old, fresh = line.next()
		}
	}
	fill(len(file) + 1)

	var out, body strings.Builder
	for start, i := 0, 0; i < len(wide); i++ {
		body.WriteString(string(wide[i].Kind) + wide[i].Text + "\n")
		if old, fresh := wide[i].next(); i+1 == len(wide) || wide[i+1].Old != old || wide[i+1].New != fresh {
			fmt.Fprintf(&out, "@@ -%s +%s @@\n%s", spanText(wide[start].Old, old), spanText(wide[start].New, fresh), body.String())
			body.Reset()
			start = i + 1
		}
	}
	return out.String()
}

func spanText(from, to int) string {
	if from == to {
		return fmt.Sprintf("%d,0", from-1)
	}
	return fmt.Sprintf("%d,%d", from, to-from)
}

// Across returns the number on the other side of a line that is unchanged, whether or not the diff shows it, or else 0.
func (lines Lines) Across(side Side, number int) int {
	shift := 0
	for _, line := range lines {
		old, fresh := line.next()
		at, after := line.New, old-fresh
		if side == Old {
			at, after = line.Old, fresh-old
		}
		if at > number {
			break
		}
		if line.On(side) == number && line.Kind != Same {
			return 0
		}
		shift = after
	}
	return number + shift
}

// Near returns a test of whether a line of the new file is within a distance of a change.
func (lines Lines) Near(distance int) func(line int) bool {
	changes := slices.DeleteFunc(slices.Clone(lines), func(l Line) bool { return l.Kind != Added && l.Kind != Removed })
	return func(line int) bool {
		i, _ := slices.BinarySearchFunc(changes, line, func(l Line, line int) int { return cmp.Compare(l.New, line+1) })
		if i > 0 {
			if _, after := changes[i-1].next(); line-after < distance {
				return true
			}
		}
		return i < len(changes) && changes[i].New-line <= distance
	}
}
