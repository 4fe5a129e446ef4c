package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/proc"
)

var (
	placeholder = regexp.MustCompile(`\{\{ *[A-Za-z_]+ *\}\}`)
	valueNames  = []string{"model", "session_id", "prompt_file", "cwd"}
	// plain values mean the same to a shell under any quoting.
	plain = regexp.MustCompile(`^[\pL\pN_./:@+-]*$`)
)

func placeholderName(match string) string { return strings.Trim(match, "{ }") }

func uses(template, name string) bool {
	return slices.ContainsFunc(placeholder.FindAllString(template, -1), func(match string) bool { return placeholderName(match) == name })
}

// quoting is what surrounds a placeholder.
type quoting int

const (
	// unknown is any place where escaping is not dependable, such as backquotes.
	unknown quoting = iota
	unquoted
	singleQuoted
	doubleQuoted
)

// slot is one placeholder in a template.
type slot struct {
	name       string
	start, end int
	quoting    quoting
}

// render fills in a template so that the shell takes each value as plain text.
func render(template string, values map[string]string) (string, error) {
	slots, err := findSlots(template)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	done := 0
	for _, s := range slots {
		text, err := s.escape(values[s.name])
		if err != nil {
			return "", fmt.Errorf("{{%s}} cannot be %q: %w", s.name, values[s.name], err)
		}
		script.WriteString(template[done:s.start] + text)
		done = s.end
	}
	return script.String() + template[done:], nil
}

var doubleQuoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")

func (s slot) escape(value string) (string, error) {
	switch {
	case strings.HasPrefix(value, "-"):
		return "", errors.New("the tool would take it for an option")
	case !utf8.ValidString(value), strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("it is not printable text")
	case s.quoting == unquoted:
		return proc.Quote(value), nil
	case s.quoting == singleQuoted:
		return strings.ReplaceAll(value, "'", `'\''`), nil
	case s.quoting == doubleQuoted:
		return doubleQuoteEscaper.Replace(value), nil
	case !plain.MatchString(value):
		return "", errors.New("where command_template puts it, only letters, digits and _./:@+- are safe; pass it as an argument of its own, outside backquotes, ssh and sh -c")
	}
	return value, nil
}

func findSlots(template string) ([]slot, error) {
	// Shells disagree about $'...' and about a carriage return.
	dependable := !strings.Contains(template, "$'") && !strings.ContainsAny(template, "\r\x00") && !parsedTwice(template)
	file, err := parse(template, syntax.LangPOSIX)
	if err != nil {
		dependable = false
		if file, err = parse(template, syntax.LangBash); err != nil {
			return nil, fmt.Errorf("not a valid shell command: %w", err)
		}
	}
	var slots []slot
	for _, at := range placeholder.FindAllStringIndex(template, -1) {
		s := slot{name: placeholderName(template[at[0]:at[1]]), start: at[0], end: at[1]}
		if !slices.Contains(valueNames, s.name) {
			return nil, fmt.Errorf("unknown placeholder {{%s}}; use one of %s, model_flag, config_flags", s.name, strings.Join(valueNames, ", "))
		}
		if s.quoting, err = quotingAt(file, template, s.start); err != nil {
			return nil, fmt.Errorf("{{%s}} cannot be %w", s.name, err)
		}
		if !dependable {
			s.quoting = unknown
		}
		slots = append(slots, s)
	}
	return slots, nil
}

// quotingAt follows the syntax tree down to the text at an offset.
func quotingAt(file *syntax.File, template string, offset int) (quoting, error) {
	before := template[:offset]
	if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 1 || strings.HasSuffix(before, "$") {
		return unknown, errors.New(`right after \ or $`)
	}
	holds := func(node syntax.Node) bool {
		start, end := span(node, template)
		return start <= offset && offset < end
	}
	inner, found, dependable := unquoted, false, true
	for node := range syntax.Preorder(file) {
		if r, ok := node.(*syntax.Redirect); ok && (r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc) && (holds(r.Word) || r.Hdoc != nil && holds(r.Hdoc)) {
			return unknown, errors.New("in a here-document, which a value could end")
		}
		if !holds(node) {
			continue
		}
		switch n := node.(type) {
		case *syntax.Lit:
			found = true
		case *syntax.SglQuoted:
			inner, found = singleQuoted, true
		case *syntax.DblQuoted:
			inner = doubleQuoted
		case *syntax.CmdSubst:
			inner, dependable = unquoted, dependable && !n.Backquotes
		case *syntax.ParamExp:
			if n.Param != nil && holds(n.Param) {
				return unknown, errors.New("part of a variable's name")
			}
			dependable = false
		case *syntax.ArithmExp:
			dependable = false
		}
	}
	if !found || !dependable {
		return unknown, nil
	}
	return inner, nil
}
