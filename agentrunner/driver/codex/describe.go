package codex

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

func commandCall(command, dir string) transcript.Call {
	return transcript.Call{Name: "exec_command", Action: transcript.ActionCommand, Target: unwrap(command), Dir: dir}
}

var systemShell = regexp.MustCompile(`^(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh$`)

// unwrap returns the script of `/bin/bash -lc SCRIPT`, which is how Codex runs
// every command. Anything else is left whole, such as a shell the model chose.
func unwrap(command string) string {
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(command)) {
		if err != nil || !literal(word.Parts) {
			return command
		}
		words = append(words, word)
	}
	// The parser drops carriage returns and NULs that the shell would not.
	if len(words) != 3 || strings.ContainsAny(command, "\r\x00") {
		return command
	}
	argv, err := expand.Fields(&expand.Config{}, words...)
	if err != nil || len(argv) != 3 || !systemShell.MatchString(argv[0]) || argv[1] != "-lc" && argv[1] != "-c" {
		return command
	}
	return argv[2]
}

func literal(parts []syntax.WordPart) bool {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
		case *syntax.DblQuoted:
			if !literal(part.Parts) {
				return false
			}
		default:
			return false
		}
	}
	return true
}

// editCall describes a patch. Codex gives the content of a file that is added
// or deleted, and only the hunks of one that is updated.
func (c *client) editCall(ctx context.Context, changes []change) transcript.Call {
	dir := c.spec.Dir
	call := transcript.Call{Name: "apply_patch", Action: transcript.ActionEdit}
	for _, change := range changes {
		path := wire.Abs(dir, change.Path)
		call.Target = cmp.Or(call.Target, path)
		call.Paths = append(call.Paths, path)
		switch change.Kind.Type {
		case "add":
			// Adding a file replaces one that is already there.
			before, note := wire.Replaced(ctx, c.host, path)
			call.Diff += wire.Diff(dir, path, before, &change.Diff)
			call.Input += note
		case "delete":
			call.Diff += wire.Diff(dir, path, &change.Diff, nil)
		default:
			destination, hunks := path, change.Diff
			if moved := change.Kind.MovePath; moved != "" {
				destination, hunks = wire.Abs(dir, moved), strings.TrimSuffix(hunks, "\n\nMoved to: "+moved)
				call.Paths = append(call.Paths, destination)
			}
			call.Diff += wire.DiffHeader(wire.DiffName("a/", dir, path), wire.DiffName("b/", dir, destination)) + hunks
		}
	}
	call.Own = len(call.Paths) > 0 && c.onlyMemories(call.Paths)
	return call
}

// onlyMemories reports whether the files are all notes in Codex's memory on this machine.
func (c *client) onlyMemories(files []string) bool {
	dir := filepath.Join(c.home, "memories")
	memories, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer memories.Close()
	// A session on another host has no file here.
	if _, err := os.Stat(c.rollout); err != nil {
		return false
	}
	return !slices.ContainsFunc(files, func(file string) bool {
		name, inside := strings.CutPrefix(file, dir+"/")
		// A link that leads out is another error.
		_, err := memories.Stat(name)
		return !inside || !filepath.IsLocal(name) || filepath.Ext(name) != ".md" || err != nil && !errors.Is(err, fs.ErrNotExist)
	})
}
