package ticket

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/lexer"
)

// field is a key's one-line value, and where its bytes are, quotes aside.
type field struct {
	value      string
	start, end int
}

var (
	linePattern = regexp.MustCompile(`([^\r\n]*)(?:\r\n?|\n|$)`)
	fieldLine   = regexp.MustCompile(`^([ \t]*)["']?([\w-]+)["']?[ \t]*:[ \t]*(?:"((?:[^"\\]|\\.)*)"|'((?:[^']|'')*)'|(.*?))(?:[ \t]+#.*|[ \t]*)$`)
	blockStart  = regexp.MustCompile(`^[|>][-+\d]*$`)
)

// frontMatter finds the top-level keys, in lower case, and the text after them.
// It goes line by line, not through a YAML parser, so that one value can be
// replaced in place and a slip such as `title: Fix: login` does no harm.
func frontMatter(text string) (fields map[string]field, body string, err error) {
	fields = map[string]field{}
	opened, indent := false, -1
	var previous string
	for _, at := range linePattern.FindAllStringSubmatchIndex(text, -1) {
		line := text[at[2]:at[3]]
		mark := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		switch {
		case mark == "":
			continue
		case !opened && mark != "---":
			return nil, text, nil
		case !opened:
			opened = true
			continue
		case (mark == "---" || mark == "...") && len(line)-len(strings.TrimLeft(line, " \t")) <= max(indent, 0):
			if indent < 0 && previous != "" { // prose between two rules
				return nil, text, nil
			}
			return fields, text[at[1]:], nil
		}

		match := fieldLine.FindStringSubmatchIndex(line)
		if match == nil && indent < 0 && mark[0] != '#' {
			return nil, text, nil // a rule, then prose
		}
		if match == nil || (indent >= 0 && match[3] > indent) {
			// A value that goes on is read as one line, and never replaced.
			if f, ok := fields[previous]; ok && indent >= 0 && mark[0] != '#' && (line[0] == ' ' || line[0] == '\t') {
				fields[previous] = field{value: shorten(f.value+" "+mark, 2*maxTitleRunes)}
			} else if indent < 0 {
				previous = mark
			}
			continue
		}
		indent, previous = match[3], strings.ToLower(line[match[4]:match[5]])
		fields[previous] = readField(line, at[2], match)
	}
	if indent >= 0 {
		return nil, text, errors.New("the front matter is not closed; add a line of --- after it")
	}
	return nil, text, nil
}

func readField(line string, offset int, match []int) field {
	for _, group := range []int{6, 8} { // in double or single quotes
		if start, end := match[group], match[group+1]; start >= 0 {
			f := field{line[start:end], offset + start, offset + end}
			if tokens := lexer.Tokenize(line[start-1 : end+1]); len(tokens) == 1 && tokens.InvalidToken() == nil {
				f.value = strings.ToValidUTF8(strings.ReplaceAll(tokens[0].Value, "\x00", ""), "\uFFFD")
			}
			return f
		}
	}
	start, end := match[10], match[11]
	switch value := strings.TrimSpace(line[start:end]); {
	case blockStart.MatchString(value):
		return field{}
	case value == "#" || strings.HasPrefix(value, "# "):
		return field{}
	case value == "~" || value == "null":
		return field{"", offset + start, offset + end}
	default:
		return field{value, offset + start, offset + end}
	}
}

// withStatus changes the value of an existing status key, and no other byte.
func withStatus(text, status string) string {
	fields, _, _ := frontMatter(text)
	f := fields["status"]
	if f.end == 0 {
		return text
	}
	if text[f.start-1] == ':' {
		status = " " + status
	}
	return text[:f.start] + status + text[f.end:]
}
