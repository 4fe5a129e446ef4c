package gate

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"operator/store/rule"
	"operator/store/transcript"
)

// Contained reports whether the mode sandbox covers a call that no rule has decided. Fetches and MCP tools reach
// beyond the sandbox. A call that its agent holds dangerous passes only in a worktree, and only if that survives it.
func Contained(call transcript.Call, p Policy, worktree bool) bool {
	switch kind := rule.KindOf(call); {
	case kind == rule.Fetch || kind == rule.MCP || call.Ruled:
		return false
	case call.Warning == "":
		return true
	}
	return worktree && !p.destroys(call)
}

// destroys reports whether a command may remove the workspace, or all that is in it.
func (p Policy) destroys(call transcript.Call) bool {
	if call.Action != transcript.ActionCommand {
		return false
	}
	var seen sighting
	seen.line(call.Target, 0)
	dirs := []string{cmp.Or(call.Dir, p.Dir)}
	for _, words := range seen.commands {
		name := rule.Program(words[0])
		if name == "find" && !slices.Contains(words, "-delete") && !slices.Contains(words, "rm") {
			continue
		}
		operands := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return strings.HasPrefix(word, "-") })
		switch name {
		case "cd", "pushd":
			if len(operands) != 1 || operands[0] == unknown || len(dirs) > 8 {
				operands = []string{p.Root}
			}
			var next []string
			for _, dir := range dirs {
				next = append(next, absolute(dir, operands[0]))
			}
			// Only && makes sure that what follows runs there.
			if strings.ContainsAny(call.Target, ";|(`\n") {
				next = append(next, dirs...)
			}
			dirs = slices.Compact(slices.Sorted(slices.Values(next)))
		case "rm", "mv", "find", "shred":
			if len(operands) == 0 || slices.ContainsFunc(operands, func(operand string) bool {
				return slices.ContainsFunc(dirs, func(dir string) bool { return p.isAll(dir, operand) })
			}) {
				return true
			}
		}
	}
	return seen.obscure
}

// isAll reports whether an operand may name the workspace or the agent's directory, a folder above it, or everything in one of those.
func (p Policy) isAll(dir, operand string) bool {
	if operand == unknown || strings.HasPrefix(operand, "~") {
		return true
	}
	path := absolute(dir, operand)
	if strings.Trim(filepath.Base(path), "*?.[!]") == "" {
		path = filepath.Dir(path)
	}
	real, ok := resolve(path)
	matches, _ := filepath.Match(path, p.Root)
	return !ok || matches || inside(real, p.Dir) || real == filepath.Join(p.Root, ".git")
}
