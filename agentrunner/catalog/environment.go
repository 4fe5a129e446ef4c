package catalog

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Getenv reads the environment that the tool's program gets on this machine: this
// process's, as the command changes it by assignments, export, unset and env.
// Whatever locates an agent's files and settings asks this, since a second account
// is a tool whose command names another home. It runs nothing, so it knows
// neither the output of a command nor what a wrapper script sets.
func (t *Tool) Getenv(key string) string {
	template := t.config.Template
	file, err := parse(template, syntax.LangPOSIX)
	if err != nil {
		return os.Getenv(key)
	}
	program, _ := findProgram(template, t.Program())
	shell, exported := environment{}, environment{}
	for _, pair := range os.Environ() {
		shell.put(pair)
		exported.put(pair)
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		words := shell.wordsBefore(call, program.start)
		switch _, end := span(call, template); {
		case end > program.start:
			shell.assign(call)
			for _, assign := range call.Assigns {
				exported[assign.Name.Value] = shell[assign.Name.Value]
			}
			exported.applyEnv(words)
			return exported[key]
		case len(words) == 0:
			shell.assign(call)
		case words[0] == "export":
			for _, arg := range call.Args[1:] {
				exported[shell.export(arg)] = ""
			}
		case words[0] == "unset":
			for _, name := range words[1:] {
				delete(shell, name)
				delete(exported, name)
			}
		}
		for name := range exported {
			exported[name] = shell[name]
		}
	}
	return os.Getenv(key)
}

type environment map[string]string

func (e environment) put(pair string) (name string) {
	name, value, ok := strings.Cut(pair, "=")
	if ok {
		e[name] = value
	}
	return name
}

func (e environment) expand(word *syntax.Word) string {
	text, _ := expand.Literal(&expand.Config{Env: expand.FuncEnviron(func(name string) string { return e[name] })}, word)
	return text
}

func (e environment) wordsBefore(call *syntax.CallExpr, offset int) (words []string) {
	for _, arg := range call.Args {
		if int(arg.Pos().Offset()) < offset {
			words = append(words, e.expand(arg))
		}
	}
	return words
}

func (e environment) assign(call *syntax.CallExpr) {
	for _, assign := range call.Assigns {
		e[assign.Name.Value] = e.expand(assign.Value)
	}
}

// export takes an argument of export, in which a shell expands ~ as in an assignment.
func (e environment) export(arg *syntax.Word) (name string) {
	name = e.put(e.expand(arg))
	if first, ok := arg.Parts[0].(*syntax.Lit); ok && strings.HasPrefix(first.Value, name+"=~/") {
		e[name] = e["HOME"] + e[name][1:]
	}
	return name
}

// applyEnv does what env does, if it is among the words before a program.
func (e environment) applyEnv(words []string) {
	at := slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == "env" })
	for i := at + 1; at >= 0 && i < len(words); i++ {
		switch word := words[i]; {
		case word == "-i", word == "-":
			clear(e)
		case words[i-1] == "-u":
			delete(e, word)
		case !strings.HasPrefix(word, "-"):
			e.put(word)
		}
	}
}

// LocalProgram is Program, or the path that stands in for it on this machine.
func (t *Tool) LocalProgram() string { return cmp.Or(t.path, t.Program()) }
