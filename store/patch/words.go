package patch

import (
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// maxWordedLine bounds the work on one line, and lookAhead that of finding its partner.
	maxWordedLine = 1000
	lookAhead     = 8
)

// Span is the bytes of a line's text from Start up to End.
type Span struct{ Start, End int }

// ChangedWords returns what differs in each line that replaces a similar one, or is replaced by it, by the lines' indexes.
func (lines Lines) ChangedWords() map[int][]Span {
	changed := map[int][]Span{}
	run := func(i int, kind Kind) (indexes []int, next int) {
		for ; i < len(lines) && (lines[i].Kind == kind || lines[i].Kind == Remark); i++ {
			if lines[i].Kind == kind {
				indexes = append(indexes, i)
			}
		}
		return indexes, i
	}
	for i := 0; i < len(lines); {
		removed, next := run(i, Removed)
		added, next := run(next, Added)
		i = max(next, i+1)
		inOrder := len(removed) == len(added)
		for _, old := range removed {
			partner, best := 0, -1
			for n := 0; n < min(len(added), lookAhead) && !inOrder; n++ {
				if shared := sharedEnds(lines[old].Text, lines[added[n]].Text); shared > best {
					partner, best = n, shared
				}
			}
			if len(added) == 0 {
				break
			}
			was, now, similar := compare(lines[old].Text, lines[added[partner]].Text)
			if similar {
				changed[old], changed[added[partner]] = was, now
			}
			if similar || inOrder {
				added = added[partner+1:]
			}
		}
	}
	return changed
}

func sharedEnds(a, b string) int {
	a, b = strings.TrimSpace(a), strings.TrimSpace(b)
	head, tail, most := 0, 0, min(len(a), len(b))
	for head < most && a[head] == b[head] {
		head++
	}
	for head+tail < most && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head + tail
}

// compare finds lines similar if at least half of the shorter one stays. In others, marks would be noise.
func compare(a, b string) (was, now []Span, similar bool) {
	if max(len(a), len(b)) > maxWordedLine {
		return nil, nil, false
	}
	aWords, aStarts := words(a)
	bWords, bStarts := words(b)
	kept := len(strings.TrimSpace(a))
	add := func(spans []Span, text string, s Span) []Span {
		if last := len(spans) - 1; s.Start == s.End {
			return spans
		} else if last >= 0 && strings.TrimSpace(text[spans[last].End:s.Start]) == "" {
			spans[last].End = s.End
			return spans
		}
		return append(spans, s)
	}
	for _, d := range lcs.DiffLines(aWords, bWords) {
		kept -= len(strings.TrimSpace(a[aStarts[d.Start]:aStarts[d.End]]))
		was, now = add(was, a, Span{aStarts[d.Start], aStarts[d.End]}), add(now, b, Span{bStarts[d.ReplStart], bStarts[d.ReplEnd]})
	}
	return was, now, kept > 0 && 2*kept >= min(len(strings.TrimSpace(a)), len(strings.TrimSpace(b)))
}

// words cuts text into names, numbers and single other characters. starts ends with the text's length.
func words(text string) (words []string, starts []int) {
	inWord := false
	for i, r := range text {
		letter := r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !unicode.Is(unicode.Han, r)
		if !letter || !inWord {
			starts = append(starts, i)
		}
		inWord = letter
	}
	starts = append(starts, len(text))
	for i := range len(starts) - 1 {
		words = append(words, text[starts[i]:starts[i+1]])
	}
	return words, starts
}
