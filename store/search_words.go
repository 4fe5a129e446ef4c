package store

import (
	"slices"
	"strings"
	"unicode"
)

const (
	// maxWordBytes and maxWords keep a vector well inside Postgres's limits.
	maxWordBytes = 64
	maxWords     = 8000
	passageRunes = 70
)

// Passage is a piece of text around a match.
type Passage struct {
	Before string `json:"before"`
	Match  string `json:"match"`
	After  string `json:"after"`
}

// words splits text for searching. Unlike Postgres's parser it breaks paths
// and identifiers at every punctuation mark, so "main.go" finds "cmd/main.go",
// and it treats each character of a script without spaces as a word.
func words(text string) (found []string) {
	seen := map[string]bool{}
	var word strings.Builder
	flush := func() {
		if w := word.String(); w != "" && !seen[w] && len(found) < maxWords {
			seen[w], found = true, append(found, w)
		}
		word.Reset()
	}
	for _, r := range text {
		switch {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			flush()
			word.WriteRune(r)
			flush()
		case !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r):
			flush()
		case word.Len() < maxWordBytes:
			word.WriteRune(unicode.ToLower(r))
		}
	}
	flush()
	return found
}

// searchVector is the tsvector literal of text. Words need no quoting.
func searchVector(text string) string { return strings.Join(words(text), " ") }

// searchQuery is a tsquery for all the words of text; the last may be unfinished.
func searchQuery(text string) string {
	terms := words(text)
	if len(terms) == 0 {
		return ""
	}
	return strings.Join(terms[:min(len(terms), 32)], " & ") + ":*"
}

// searchText is the part of an event that search finds.
func (e Event) searchText() string {
	switch {
	case e.Type == EventPrompt && e.Opens, e.Type == EventMessage && !e.Thinking:
		return e.Text
	case e.Type == EventResult:
		return e.Call.Target + "\n" + e.Text
	case e.Type == EventEnd:
		return e.Reason
	}
	return ""
}

// passage cuts text around the whole query or, failing that, its first word.
func passage(text, query string) Passage {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	lower := []rune(strings.Map(unicode.ToLower, string(runes)))
	for _, term := range append([]string{strings.Map(unicode.ToLower, strings.TrimSpace(query))}, words(query)...) {
		want := []rune(term)
		for at := 0; at+len(want) <= len(lower); at++ {
			end := at + len(want)
			if !slices.Equal(lower[at:end], want) {
				continue
			}
			from, to := max(0, at-passageRunes), min(len(runes), end+passageRunes)
			p := Passage{Before: string(runes[from:at]), Match: string(runes[at:end]), After: string(runes[end:to])}
			if from > 0 {
				p.Before = "…" + p.Before
			}
			if to < len(runes) {
				p.After += "…"
			}
			return p
		}
	}
	return Passage{}
}
