package ticket

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"operator/agentrunner/guard"
	"operator/agentrunner/textfile"
)

// maxValueBytes is far more than is shown of a value, and too little to make the YAML parser work hard.
const maxValueBytes = 2 << 10

// frontMatter holds the keys that mean something to Operator. Each is parsed as
// YAML by itself, so that a slip in one, such as `title: Fix: login`, harms no
// other, and so that one can be replaced in place.
type frontMatter struct {
	ID, Type, Title, Priority, Status, Created, DependsOn, Budget entry
}

func (f *frontMatter) entry(key string) *entry {
	switch strings.ToLower(key) {
	case "id":
		return &f.ID
	case "type":
		return &f.Type
	case "title":
		return &f.Title
	case "priority":
		return &f.Priority
	case "status":
		return &f.Status
	case "budget":
		return &f.Budget
	case "created":
		return &f.Created
	case "depends_on", "depends-on", "dependson", "depends on":
		return &f.DependsOn
	}
	return new(entry)
}

func (f frontMatter) made() (time.Time, bool) {
	at, err := time.Parse(time.RFC3339, f.Created.value())
	return at, err == nil
}

// entry is what follows a top-level key's colon.
type entry struct {
	at    int      // where it starts in the file, or 0 if the key is absent
	first string   // the rest of the key's line
	more  []string // the indented lines below
}

// splitFrontMatter returns a ticket's front matter and the text after it.
func splitFrontMatter(text string) (front frontMatter, body string, err error) {
	var opened, commented, doubtful bool
	indent := -1 // that of the keys, once there is one
	current := new(entry)
	for at, line := range lines(text) {
		mark := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		depth := len(line) - len(strings.TrimLeft(line, " \t"))
		key, rest, isKey := cutKey(line)
		switch {
		case mark == "":
		case !opened && mark != "---":
			return front, text, nil
		case !opened:
			opened = true
		case (mark == "---" || mark == "...") && depth <= max(indent, 0):
			if indent < 0 && commented { // a heading between two rules
				return front, text, nil
			}
			return front, text[at+len(line):], nil
		case isKey && (indent < 0 || depth <= indent) && front.entry(key) == &front.DependsOn: // a second line of them adds to the first
			indent, current = depth, &front.DependsOn
			current.more = append(current.more, rest)
		case isKey && (indent < 0 || depth <= indent):
			indent, current = depth, front.entry(key)
			*current = entry{at: at + len(line) - len(rest), first: rest}
		case indent < 0 && mark[0] != '#' && strings.Contains(mark, ": "): // a key such as "due date", if the block is closed
			indent, doubtful = depth, true
		case indent < 0 && mark[0] != '#': // a rule, then prose
			return front, text, nil
		case indent < 0:
			commented = true
		case depth > 0, current == &front.DependsOn && mark[0] == '-': // a list need not be indented
			current.more = append(current.more, mark)
		}
	}
	if indent >= 0 && !doubtful {
		err = errors.New("the front matter is not closed; add a line of --- after it")
	}
	return frontMatter{}, text, err
}

// lines yields the lines that are not empty, however they end, each with its offset.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		at := 0
		for line := range strings.SplitSeq(strings.ReplaceAll(text, "\r", "\n"), "\n") {
			if line != "" && !yield(at, line) {
				return
			}
			at += len(line) + 1
		}
	}
}

func cutKey(line string) (key, rest string, ok bool) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	key, rest, ok = strings.Cut(line, ":")
	key = strings.Trim(strings.TrimSpace(key), `"'`)
	return key, rest, ok && key != "" && (strings.Trim(key, letters) == "" || strings.EqualFold(key, "depends on"))
}

// value is the entry's text. Whatever YAML would not take for text, such as 007,
// [WIP] login or #12 crash, is what was typed.
func (e entry) value() string {
	value := e.typed()
	for _, quote := range []string{`"`, "'"} {
		if parts := strings.Split(value, quote); len(parts) == 3 && parts[0]+parts[2] == "" {
			value = parts[1]
		}
	}
	if len(e.more) > 0 {
		words := []string{value}
		for _, line := range e.more {
			if line[0] != '#' {
				words = append(words, line)
			}
		}
		value = strings.Join(words, " ")
	}
	switch node := e.node().(type) {
	case *ast.StringNode:
		if node.Token.Indicator == token.QuotedScalarIndicator {
			value = node.Value
		}
	case *ast.LiteralNode:
		value = node.Value.Value
	case *ast.NullNode:
		if value == "~" || value == "null" {
			value = ""
		}
	}
	if len(e.more) > 0 {
		value = shorten(value, 2*maxTitleRunes)
	}
	return strings.ToValidUTF8(strings.ReplaceAll(value, "\x00", ""), "\uFFFD") // an escape can spell either
}

// node is the entry as YAML, or nil if it is not valid.
func (e entry) node() (node ast.Node) {
	source := "key: " + strings.TrimSpace(e.first) + "\n  " + strings.Join(e.more, "\n  ")
	source = strings.ToValidUTF8(source[:min(len(source), maxValueBytes)], "")
	// Any repository can supply the text, so a fault in the library must not end the process.
	_ = guard.Do(func() error {
		file, err := parser.ParseBytes([]byte(source), 0)
		if err == nil {
			if mapping, ok := file.Docs[0].Body.(*ast.MappingNode); ok {
				node = mapping.Values[0].Value
			}
		}
		return err
	})
	return node
}

// typed is the entry's first line without its comment.
func (e entry) typed() string {
	text := strings.TrimSpace(e.first)
	if text == "#" || strings.HasPrefix(text, "# ") {
		return ""
	}
	if comment := strings.Index(strings.ReplaceAll(text, "\t", " "), " #"); comment >= 0 {
		text = text[:comment]
	}
	return strings.TrimSpace(text)
}

// withStatus changes the value of an existing status key on one line, and no other byte.
func withStatus(data []byte, status string) []byte {
	text := textfile.Decode(data)
	front, _, _ := splitFrontMatter(text)
	e := front.Status
	old, rest := e.typed(), strings.TrimLeftFunc(e.first, unicode.IsSpace)
	_, isBlock := e.node().(*ast.LiteralNode)
	onlyComment := old == "" && rest != ""
	goesOn := slices.ContainsFunc(e.more, func(line string) bool { return line[0] != '#' })
	damaged := !bytes.Equal(textfile.EncodeLike(data, text), data)
	if e.at == 0 || isBlock || onlyComment || goesOn || damaged {
		return data
	}
	start := e.at + len(e.first) - len(rest)
	if value := e.value(); rest != "" && (strings.HasPrefix(rest, `"`+value+`"`) || strings.HasPrefix(rest, "'"+value+"'")) {
		start, old = start+1, value
	} else if start == e.at {
		status = " " + status
	}
	return textfile.EncodeLike(data, text[:start]+status+text[start+len(old):])
}
