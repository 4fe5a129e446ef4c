package survey

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"operator/agentrunner/driver"
	"operator/store"
)

// maxShown is the size up to which a bound file's text is kept, to show how it changes.
const maxShown = 64 << 10

// bind notes a part's files, and the repository's scripts that its commands name.
func (s *surveyor) bind(folder string, part driver.Part) {
	if s.bound == nil {
		return
	}
	bases := []string{folder, s.Root}
	for _, file := range part.Files {
		s.bound[file], bases = true, once(bases, filepath.Dir(file))
	}
	for _, command := range part.Commands {
		if part.Kind == projectFileKind {
			command = withoutData(command)
		}
		for _, name := range namesIn(command, 0) {
			for _, base := range bases {
				script := filepath.Clean(name)
				if !filepath.IsAbs(name) {
					script = filepath.Join(base, name)
				}
				if info, err := os.Stat(script); err == nil && info.Mode().IsRegular() && s.Holds(script) {
					s.bound[script] = true
				}
			}
		}
	}
}

// namesIn returns every word of a command that could name a file. A variable or a
// substitution at the start of one is taken for the project's or the part's folder.
func namesIn(command string, depth int) (names []string) {
	words := strings.Fields(command)
	if file, err := syntax.NewParser().Parse(strings.NewReader(command), ""); err == nil {
		words = nil
		here := &expand.Config{Env: expand.FuncEnviron(func(string) string { return "." }), CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(w, ".")
			return err
		}, ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil }}
		for node := range syntax.Preorder(file) {
			if word, ok := node.(*syntax.Word); ok {
				text, _ := expand.Literal(here, word)
				words = append(words, text)
			}
		}
	}
	for _, word := range words {
		_, value, _ := strings.Cut(word, "=")
		if names = append(names, word, value); strings.ContainsAny(word, " ;|&\n") && depth < 3 { // the script of a sh -c
			names = append(names, namesIn(word, depth+1)...)
		}
	}
	for i := 1; i < len(words); i++ {
		names = append(names, moduleFiles(words[i-1], words[i])...)
	}
	// After a cd, a name starts from that folder.
	for i, word := range words {
		for _, name := range names {
			if i > 0 && words[i-1] == "cd" && name != "" && len(names) < 1000 {
				names = append(names, filepath.Join(word, name))
			}
		}
	}
	return names
}

// moduleFiles returns the files that "python -m" and node may find by a name, given the word before it.
func moduleFiles(before, name string) []string {
	switch filepath.Base(before) {
	case "-m":
		name = strings.ReplaceAll(name, ".", "/")
		return []string{name + ".py", name + "/__main__.py"}
	case "node":
		return []string{name + ".js", name + "/index.js"}
	}
	return nil
}

// name is a file's path from the top of the workspace, which is the same in every worktree.
func (s *surveyor) name(file string) string {
	for _, top := range []string{s.Root, s.Checkout} {
		if name, ok := strings.CutPrefix(file, top+"/"); ok {
			return name
		}
	}
	return file
}

func (s *surveyor) hashes() (files []store.BoundFile) {
	for _, file := range slices.Sorted(maps.Keys(s.bound)) {
		files = once(files, s.hash(file))
	}
	slices.SortStableFunc(files, func(a, b store.BoundFile) int { return strings.Compare(a.Path, b.Path) })
	return files
}

// hash binds a file that cannot be read as just that, so trust lapses once it can.
func (s *surveyor) hash(path string) store.BoundFile {
	bound := store.BoundFile{Path: s.name(path), Hash: "unreadable"}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return bound
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return bound
	}
	sum := sha256.New()
	start, err := io.ReadAll(io.TeeReader(io.LimitReader(file, maxShown+1), sum))
	if _, restErr := io.Copy(sum, file); err != nil || restErr != nil {
		return bound
	}
	bound.Hash = hex.EncodeToString(sum.Sum(nil))
	// An environment file holds secrets, which the database should not.
	real, _ := filepath.EvalSymlinks(path)
	if len(start) <= maxShown && utf8.Valid(start) && !bytes.Contains(start, []byte{0}) && s.Holds(real) && !strings.HasPrefix(filepath.Base(real), ".env") {
		bound.Text = string(start)
	}
	return bound
}
