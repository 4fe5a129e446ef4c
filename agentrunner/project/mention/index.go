package mention

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxOffered = 20

// index holds a folder's paths, shortest first, so that the first matches of each kind are its best.
type index struct{ entries []entry }

type entry struct {
	path, lower string
	// name is where the last element starts in lower.
	name int
}

func newIndex(files []string) *index {
	x, seen := &index{}, map[string]bool{}
	add := func(path string) {
		lower := strings.ToLower(path)
		x.entries = append(x.entries, entry{path, lower, strings.LastIndexByte(lower[:len(lower)-1], '/') + 1})
	}
	for _, file := range slices.Compact(files[:min(len(files), maxFiles)]) { // git repeats a file that is in conflict
		if file == "" || !utf8.ValidString(file) || strings.ContainsFunc(file, unwritable) {
			continue
		}
		add(file)
		for dir := parent(file); dir != "" && !seen[dir]; dir = parent(dir) {
			seen[dir] = true
			add(dir)
		}
	}
	slices.SortFunc(x.entries, func(a, b entry) int {
		if len(a.path) != len(b.path) {
			return len(a.path) - len(b.path)
		}
		return cmp.Compare(a.path, b.path)
	})
	return x
}

// unwritable reports a character that no mention can hold.
func unwritable(r rune) bool { return r == '"' || unicode.IsControl(r) }

func parent(path string) string { return path[:strings.LastIndexByte(path[:len(path)-1], '/')+1] }

// The ways in which a path fits, best first.
const (
	nextInFolder = iota
	startOfName
	inName
	inPath
	scattered
	misfit
)

func (e entry) fit(typed string) int {
	switch {
	case !holdsInOrder(e.lower, typed) || e.lower == typed && typed[len(typed)-1] == '/':
		return misfit
	case e.name <= len(typed) && strings.HasPrefix(e.lower, typed):
		return nextInFolder
	case strings.HasPrefix(e.lower[e.name:], typed):
		return startOfName
	case strings.Contains(e.lower[e.name:], typed):
		return inName
	case strings.Contains(e.lower, typed):
		return inPath
	}
	return scattered
}

func holdsInOrder(text, letters string) bool {
	for _, letter := range letters {
		at := strings.IndexRune(text, letter)
		if at < 0 {
			return false
		}
		text = text[at+utf8.RuneLen(letter):]
	}
	return true
}

func (x *index) best(typed string) []string {
	typed = strings.TrimPrefix(strings.ToLower(typed), "./")
	var found [misfit][]string
	for _, e := range x.entries {
		if fit := e.fit(typed); fit != misfit && len(found[fit]) < maxOffered {
			found[fit] = append(found[fit], e.path)
		}
	}
	all := slices.Concat(found[:]...)
	return all[:min(len(all), maxOffered)]
}
