package patch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

func diffOf(old, fresh string) Lines { return Parse(udiff.Unified("a", "b", old, fresh)) }

func TestWidenedDiffsNumberEveryLineRightly(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		texts := map[Side]string{}
		for n := range random.IntN(60) {
			line := fmt.Sprintf("%s%d\n", []string{"-- ", "++ ", "@@ ", "\\"}[n%4], n)
			for _, side := range []Side{Old, New} {
				if random.IntN(15) > 0 {
					texts[side] += line
				}
			}
		}
		narrow := diffOf(texts[Old], texts[New])
		whole := Parse(narrow.Widen(texts[New], func(int) bool { return true }))
		for side, text := range texts {
			file := strings.Split(text, "\n")
			if shown := len(whole.texts(side)); shown != len(file)-1 {
				t.Fatalf("seed %d: %d of the %s side's %d lines are shown", seed, shown, side, len(file)-1)
			}
			for _, lines := range []Lines{whole, Parse(narrow.Widen(texts[New], narrow.Near(5)))} {
				for n, line := range lines.texts(side) {
					if file[n-1] != line {
						t.Fatalf("seed %d: %s line %d is %q, not %q", seed, side, n, line, file[n-1])
					}
				}
			}
		}
		for _, line := range whole {
			if n := line.On(New); n > 0 && narrow.Across(New, n) != line.On(Old) || line.On(Old) > 0 && narrow.Across(Old, line.Old) != n {
				t.Fatalf("seed %d: %+v is not found on the other side", seed, line)
			}
		}
	}
}

func TestAPassageIsNotTakenForItsTwin(t *testing.T) {
	anchor, _ := diffOf("", "a\nb\nreturn err\nc\nd\nreturn err\ne\n").Anchor(New, 6, 6)
	for text, want := range map[string]int{
		"x\ny\nz\na\nb\nreturn err\nc\nd\n\treturn err\ne\n": 9,
		"a\nb\nreturn err\nc\nd\nreturn nil\ne\n":            0,
	} {
		if got := diffOf("", text).Follow(anchor, New, 6); got != want {
			t.Errorf("in %q it is at %d, not %d", text, got, want)
		}
	}
}

func TestChangedWords(t *testing.T) {
	for _, c := range [][3]string{
		{"größe := old(a, b)\n", "größe := fresh(a, c)\n", "old|b|fresh|c|"},
		{"total = price * 2\n", "// why\ntotal = price * 3\n", "2|3|"},
		{"nothing alike\n", "other words here\n", ""},
	} {
		lines, got := diffOf(c[0], c[1]), ""
		for i, line := range lines {
			for _, span := range lines.ChangedWords()[i] {
				got += line.Text[span.Start:span.End] + "|"
			}
		}
		if got != c[2] {
			t.Errorf("%q to %q marks %q", c[0], c[1], got)
		}
	}
}
