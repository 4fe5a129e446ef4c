package codex

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/syntax"

	"operator/store/rule"
)

// prefixRule decides about the commands that start with some words.
type prefixRule struct {
	effect rule.Effect
	words  []string
}

var decisions = map[string]rule.Effect{"allow": rule.Allow, "prompt": rule.Ask, "forbidden": rule.Refuse}

// maxWords bounds what one file's rules come to, since each list of alternatives multiplies them.
const maxWords = 100_000

// rulesFile reads a .rules file. That is a Starlark program, and an untrusted
// one, so it is not run: only constants and plain calls are understood.
type rulesFile struct {
	constants map[string]syntax.Expr
	rules     []prefixRule
	words     int
}

// parseRules returns the rules that it understood, with an error if there may be more.
func parseRules(data []byte) ([]prefixRule, error) {
	program, err := new(syntax.FileOptions).Parse("line", data, 0)
	if err != nil {
		return nil, err
	}
	f := rulesFile{constants: map[string]syntax.Expr{}}
	for _, statement := range program.Stmts {
		if !f.statement(statement) && err == nil {
			err = fmt.Errorf("line %d is not a plain prefix_rule or constant", syntax.Start(statement).Line)
		}
	}
	return f.rules, err
}

func (f *rulesFile) statement(statement syntax.Stmt) bool {
	switch s := statement.(type) {
	case *syntax.AssignStmt:
		value := f.value(s.RHS)
		f.constants[identifier(s.LHS)] = value
		_, isList := value.(*syntax.ListExpr)
		_, isLiteral := value.(*syntax.Literal)
		return s.Op == syntax.EQ && identifier(s.LHS) != "" && (isList || isLiteral)
	case *syntax.ExprStmt:
		call, ok := s.X.(*syntax.CallExpr)
		if !ok {
			_, isComment := s.X.(*syntax.Literal)
			return isComment
		}
		name := identifier(call.Fn)
		return name == "prefix_rule" && f.prefixRule(call.Args) || name == "host_executable" || name == "network_rule"
	}
	return false
}

func (f *rulesFile) prefixRule(args []syntax.Expr) bool {
	given := map[string]syntax.Expr{"decision": &syntax.Literal{Value: "allow"}}
	for i, arg := range args {
		if named, ok := arg.(*syntax.BinaryExpr); ok && named.Op == syntax.EQ {
			given[identifier(named.X)] = named.Y
		} else if i < 2 {
			given[[]string{"pattern", "decision"}[i]] = arg
		}
	}
	decision, _ := f.text(given["decision"])
	pattern, ok := f.value(given["pattern"]).(*syntax.ListExpr)
	if !ok || len(pattern.List) == 0 || decisions[decision] == "" {
		return false
	}
	prefixes := [][]string{nil}
	for _, element := range pattern.List {
		choices := []syntax.Expr{element}
		if list, ok := f.value(element).(*syntax.ListExpr); ok {
			choices = list.List
		}
		var longer [][]string
		for _, prefix := range prefixes {
			for _, choice := range choices {
				word, ok := f.text(choice)
				if f.words += len(prefix) + 1 + len(word)/8; !ok || f.words > maxWords {
					return false
				}
				longer = append(longer, append(slices.Clip(prefix), word))
			}
		}
		prefixes = longer
	}
	for _, words := range prefixes {
		f.rules = append(f.rules, prefixRule{decisions[decision], words})
	}
	return true
}

func (f *rulesFile) value(expr syntax.Expr) syntax.Expr {
	if name := identifier(expr); name != "" {
		return f.constants[name]
	}
	return expr
}

func (f *rulesFile) text(expr syntax.Expr) (text string, ok bool) {
	if literal, isLiteral := f.value(expr).(*syntax.Literal); isLiteral {
		text, ok = literal.Value.(string)
	}
	return text, ok
}

func identifier(expr syntax.Expr) string {
	if ident, ok := expr.(*syntax.Ident); ok {
		return ident.Name
	}
	return ""
}

// commandLine spells words for a shell.
func commandLine(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@+=,"
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
