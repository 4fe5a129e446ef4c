package answer

import (
	"encoding/json"
	"regexp"
	"strings"
)

var (
	// opening is how JSON begins, unlike a Markdown link or a {placeholder}.
	opening = regexp.MustCompile(`\{\s*["}]|\[\s*(?:["{\[\]]|-?\d[\d.eE+-]*\s*[,\]]|(?:true|false|null)\s*[,\]])`)
	// fencedLine can hold a string, number or boolean, which prose cannot.
	fencedLine = regexp.MustCompile("(?m)^ *```(?i:json)? *\r?\n(.+)\n *```")
)

// candidates lists, in order, the parts of text that may be the answer. Only
// outermost values count: a piece of a broken value must never pass for the
// whole. One in the middle of a sentence counts only if it is the longest, so
// that an aside such as [1] or {} does not either.
func candidates(text string) []string {
	text = strings.TrimSpace(text)
	if json.Valid([]byte(text)) {
		return []string{text}
	}
	var found []string
	var longestInline string
	longest := 0
	for rest := text; ; {
		at := opening.FindStringIndex(rest)
		if at == nil {
			break
		}
		start := len(text) - len(rest) + at[0]
		end := start + valueLength(text[start:])
		value := text[start:end]
		rest = text[end:]
		before, after := strings.TrimRight(text[:start], " \t"), strings.TrimLeft(rest, " \t\r")
		alone := (before == "" || strings.HasSuffix(before, "\n")) && (after == "" || after[0] == '\n')
		if alone {
			found = append(found, value)
		}
		if len(value) >= longest {
			longest, longestInline = len(value), value
			if alone {
				longestInline = ""
			}
		}
	}
	if longestInline != "" {
		found = append([]string{longestInline}, found...)
	}
	for _, match := range fencedLine.FindAllStringSubmatch(text, -1) {
		if line := strings.TrimSpace(match[1]); json.Valid([]byte(line)) && line[0] != '{' && line[0] != '[' {
			found = append([]string{line}, found...)
		}
	}
	return found
}

// valueLength measures from an opening bracket to its partner. A value that
// never closes ends at the next code fence, or else with the text.
func valueLength(text string) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' && strings.HasPrefix(text[i+1:], "```"):
			return i
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
