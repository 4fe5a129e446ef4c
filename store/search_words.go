package store

import (
	"slices"
	"strings"
	"unicode"

	"operator/store/transcript"
)

const (
	// maxWordBytes and maxWords keep a vector well inside Postgres's limits.
	maxWordBytes  = 64
	maxWords      = 8000
	maxQueryWords = 32
	passageRunes  = 70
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

// runVector is what search finds of a run outside its transcript.
func runVector(title, dir string) string { return searchVector(title + " " + dir) }

// searchTerms has a tsquery for each stretch of text between spaces, whose words
// belong together, as those of a path do. The last word may be unfinished.
func searchTerms(text string) (terms []string) {
	room := maxQueryWords
	for field := range strings.FieldsSeq(text) {
		if found := words(field); len(found) > 0 && room > 0 {
			terms, room = append(terms, strings.Join(found[:min(len(found), room)], " & ")), room-len(found)
		}
	}
	if terms != nil {
		terms[len(terms)-1] += ":*"
	}
	return terms
}

// searchText is the part of an event that search finds.
func searchText(e transcript.Event) string {
	switch {
	case e.Type == transcript.EventPrompt && e.Opens, e.Type == transcript.EventMessage && !e.Thinking:
		return e.Text
	case e.Type == transcript.EventResult:
		return e.Call.Target + "\n" + e.Text
	case e.Type == transcript.EventEnd:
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
