package proc

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
)

// builtins are the commands that exec could not run, or would run differently.
var builtins = strings.Fields(`. : [ alias bg break cd command continue echo eval exec exit export false fc fg getopts
	hash jobs kill printf pwd read readonly return set shift source test times trap true type ulimit umask unalias unset wait`)

// Quote returns s as one word of a POSIX shell, unquoted where that is safe.
func Quote(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@+"
	if s != "" && strings.Trim(s, plain) == "" && !syntax.IsKeyword(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ShellArgs returns the argv that runs cmd.
func ShellArgs(cmd driver.Command) []string {
	script := cmd.Script
	if len(cmd.Args) > 0 {
		script = strings.TrimRight(script, " \t\n") + ` "$@"`
	}
	return append([]string{"/bin/sh", "-c", withExec(script), "sh"}, cmd.Args...)
}

// withExec makes the shell replace itself with a script's only program, which
// saves a process and lets the program's own exit end the tree.
func withExec(script string) string {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) != 1 || file.Stmts[0].Background || file.Stmts[0].Negated {
		return script
	}
	call, ok := file.Stmts[0].Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || len(call.Assigns) > 0 {
		return script
	}
	program := call.Args[0]
	if name := program.Lit(); slices.Contains(builtins, name) || name == "" && !strings.Contains(script[program.Pos().Offset():program.End().Offset()], "/") {
		return script
	}
	return script[:program.Pos().Offset()] + "exec " + script[program.Pos().Offset():]
}
