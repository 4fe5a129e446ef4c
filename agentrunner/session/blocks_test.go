package session

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// split streams text in pieces of one size, and returns the blocks and the tail as a page would have them.
func split(text string, size int) (blocks []string, tail string) {
	var s blockSplitter
	for piece := range slices.Chunk([]byte(text), size) {
		block, rest := s.add(string(piece))
		if block != "" {
			blocks, tail = append(blocks, block), ""
		}
		tail += rest
	}
	return blocks, tail
}

func TestBlocksEndAtBlankLinesOutsideCode(t *testing.T) {
	want := []string{"One\nparagraph\n\n", "````md\n```\n\nstill code\n````\n", "\n \n\n```inline``` text\n\n"}
	blocks, tail := split(strings.Join(want, "")+"~~~\nopen\n\n", 1)
	if !slices.Equal(blocks, want) || tail != "~~~\nopen\n\n" {
		t.Errorf("got %q and the tail %q", blocks, tail)
	}
}

func FuzzBlocksLoseNothing(f *testing.F) {
	f.Add("a\n\n```go\nb\n\n```\r\n\r\nc", uint8(3))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		if blocks, tail := split(text, int(size)+1); strings.Join(blocks, "")+tail != text {
			t.Errorf("got %q and the tail %q", blocks, tail)
		}
	})
}

func TestLongOutputKeepsHeadAndTailAndSaysSo(t *testing.T) {
	got := headAndTail("start"+strings.Repeat("é", maxToolOutput)+"end", maxToolOutput)
	if !strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") || !strings.Contains(got, "the limit is 256 KiB") ||
		!utf8.ValidString(got) || len(got) > maxToolOutput+100 {
		t.Errorf("got %d bytes: %.40q", len(got), got)
	}
}
