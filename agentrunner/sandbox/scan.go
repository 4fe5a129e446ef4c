package sandbox

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// settingsNames are where agents, editors and Operator look for what to run.
var settingsNames = strings.Fields(".claude .codex .gemini .agents .mcp.json .operator .opencode opencode.json opencode.jsonc .cursor .vscode .idea .zed .devcontainer")

// isSettings ignores case, as some file systems do.
func isSettings(name string) bool {
	return slices.ContainsFunc(settingsNames, func(known string) bool { return strings.EqualFold(known, name) })
}

// repositoryParts are the files of a git directory that can make git run something.
var repositoryParts = []string{"config", "config.worktree", "commondir", "hooks"}

// These begin the marks of a repository and of a link. goneMark is that of a link that was removed.
const repositoryMark, linkMark, goneMark = "git ", "link ", "gone"

// findings are what a workspace holds that matters to its sandbox.
type findings struct {
	// marks has, for each of the settings and repositories, a text that changes with it.
	marks map[string]string
	// behind are the places that the links in each of those lead to.
	behind map[string][]string
	// covered are the secrets and sockets, and the folders that could not be searched for any.
	covered []string
}

// scan looks through all of a workspace, ignored files too. also are further paths to take for settings, and secret may be nil.
func scan(root string, also []string, secret func(path string) bool) findings {
	found := findings{marks: map[string]string{}, behind: map[string][]string{}}
	note := func(path string) {
		found.marks[path], found.behind[path] = markWithLinks(root, path)
	}
	for _, path := range also {
		if exists(path) {
			note(path)
		}
	}
	// Packages bring their authors' settings along, which nothing reads there.
	var walk func(dir string, packages bool)
	walk = func(dir string, packages bool) {
		entries, err := readFolder(dir)
		if err != nil && !os.IsNotExist(err) { // it could hold anything
			if note(dir); secret != nil || dir == root {
				found.covered = append(found.covered, dir)
			}
		}
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
		}
		if has("HEAD") && (has("objects") && has("refs") || has("commondir")) {
			found.marks[dir] = markRepository(root, dir)
		}
		for _, entry := range entries {
			switch name, path := entry.Name(), dir+"/"+entry.Name(); {
			case strings.EqualFold(name, ".git"):
				found.marks[path] = markRepository(root, path)
			case entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 && !isSettings(name), !packages && secret != nil && secret(path):
				if found.covered = append(found.covered, path); isSettings(name) {
					note(path)
				}
			default:
				if !packages && isSettings(name) {
					note(path)
				}
				if entry.IsDir() {
					walk(path, packages || name == "node_modules" || name == "site-packages")
				}
			}
		}
	}
	walk(root, false)
	return found
}

func readFolder(dir string) ([]fs.DirEntry, error) {
	f, err := openPlain(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.ReadDir(-1)
}

// mark sums up all that lies at a path and, within the workspace, behind its links.
func mark(root, path string) string {
	sum, _ := markWithLinks(root, path)
	return sum
}

func markWithLinks(root, path string) (mark string, behind []string) {
	sum, visited := sha256.New(), map[string]bool{}
	var add func(top string)
	add = func(top string) {
		if visited[top] || !within(root, top) {
			return
		}
		visited[top] = true
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if entry == nil {
				return nil
			}
			if entry.IsDir() && strings.HasSuffix(path, "/.claude/worktrees") {
				return fs.SkipDir // whole checkouts, which the scan itself enters
			}
			if info, _ := entry.Info(); info != nil && (!entry.IsDir() || err != nil) {
				fmt.Fprintln(sum, path, stamp(info))
			}
			if entry.Type() == fs.ModeSymlink {
				behind = append(behind, RealPath(path))
				add(RealPath(path))
			}
			return nil
		})
	}
	add(path)
	if target, err := os.Readlink(path); err == nil {
		mark = linkMark + target + "\x00"
	}
	return fmt.Sprintf("%s%x", mark, sum.Sum(nil)[:12]), behind
}

func markRepository(root, path string) string {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return repositoryMark + mark(root, path)
	}
	text := repositoryMark
	for _, part := range repositoryParts {
		text += mark(root, filepath.Join(path, part))
	}
	return text
}
