package transcript

import (
	"strings"
	"unicode"
)

// ContextRule parts an instruction from the context that Operator adds to it.
const ContextRule = "\n\n--- context ---\n"

// Clean turns any bytes into UTF-8 with no NUL.
func Clean(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// Headline returns the first line of text, shortened to limit characters.
func Headline(text string, limit int) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	line = Clean(line[:min(len(line), 4*limit+4)])
	runes := []rune(strings.Join(strings.FieldsFunc(line, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " "))
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return string(runes)
}
