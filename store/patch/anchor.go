package patch

import (
	"slices"
	"strings"
)

// neighbours is how many lines on each side of a passage help to tell it from its like.
const neighbours = 2

// Anchor finds a passage again in a later diff.
type Anchor struct {
	Quote []string `json:"quote"`
	// Around holds the nearby lines by their distance from the passage's first.
	Around map[int]string `json:"around,omitempty"`
	// Alone is true if the diff had no other passage like it.
	Alone bool `json:"alone,omitempty"`
	// Base is the old side's number of a passage that was unchanged, which a later diff may not show at all.
	Base int `json:"base,omitempty"`
}

func (lines Lines) texts(side Side) map[int]string {
	texts := make(map[int]string, len(lines))
	for _, line := range lines {
		if n := line.On(side); n > 0 {
			texts[n] = line.Text
		}
	}
	return texts
}

// Anchor reports false unless the diff shows every line from first to last.
func (lines Lines) Anchor(side Side, first, last int) (Anchor, bool) {
	a, texts := Anchor{Around: map[int]string{}}, lines.texts(side)
	for n := first - neighbours; n <= last+neighbours; n++ {
		switch text, shown := texts[n]; {
		case n >= first && n <= last && !shown:
			return a, false
		case n >= first && n <= last:
			a.Quote = append(a.Quote, text)
		case strings.TrimSpace(text) != "":
			a.Around[n-first] = text
		}
	}
	a.Alone = len(a.matches(texts)) == 1
	return a, true
}

// alike ignores indentation, which changes when code is wrapped in more.
func alike(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }

func (a Anchor) matches(texts map[int]string) (starts []int) {
	for start := range texts {
		n := 0
		for ; n < len(a.Quote); n++ {
			if text, shown := texts[start+n]; !shown || !alike(text, a.Quote[n]) {
				break
			}
		}
		if n > 0 && n == len(a.Quote) {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts
}

// Find returns the first line of the passage among those shown, or 0. Of several,
// it is the one with most of its neighbours, and then the nearest.
func (lines Lines) Find(a Anchor, side Side, near int) (found int) {
	texts := lines.texts(side)
	starts, best := a.matches(texts), 0
	if a.Alone && len(starts) == 1 {
		return starts[0]
	}
	for _, start := range starts {
		score := 0
		for distance, text := range a.Around {
			if alike(texts[start+distance], text) {
				score++
			}
		}
		// A passage that had a twin needs most of its neighbours, or the twin would inherit its comments.
		if !a.Alone && 2*score <= len(a.Around) && len(a.Around) > 0 {
			continue
		}
		if found == 0 || score > best || score == best && max(start-near, near-start) < max(found-near, near-found) {
			found, best = start, score
		}
	}
	return found
}

// Unchanged returns the other side's number of a passage that the diff leaves whole, or 0.
func (lines Lines) Unchanged(side Side, first, length int) int {
	start := lines.Across(side, first)
	for n := 1; n < length && start > 0; n++ {
		if lines.Across(side, first+n) != start+n {
			return 0
		}
	}
	return start
}

// Follow is Find that also knows where an unchanged passage is if the diff does not show it.
func (lines Lines) Follow(a Anchor, side Side, near int) int {
	if a.Base > 0 {
		if start := lines.Unchanged(Old, a.Base, len(a.Quote)); start > 0 {
			// The old side may be another by now.
			if text, shown := lines.texts(New)[start]; !shown || alike(text, a.Quote[0]) {
				return start
			}
		}
	}
	return lines.Find(a, side, near)
}
