// Package locate finds the project that a directory belongs to. It reads git's
// files rather than run git, since it is asked before every turn and card.
package locate

import (
	"os"
	"path/filepath"
	"strings"
)

// Place is where a directory lies. Its paths are absolute and without links.
type Place struct {
	// Root is the top of its checkout or worktree or, outside git, the directory itself.
	Root string
	// Checkout names the project: the top of the repository's own checkout, or a bare repository.
	Checkout string
	// GitDir is the repository's common git directory, or empty outside git.
	GitDir string
}

// Dir locates an absolute directory, which need not exist. A repository at
// the home directory, as for dotfiles, does not claim the folders below it.
func Dir(dir string) Place {
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		dir = real
	}
	home, _ := os.UserHomeDir()
	home, _ = filepath.EvalSymlinks(home)
	for root := dir; root != filepath.Dir(root) && (root != home || root == dir); root = filepath.Dir(root) {
		dotGit := filepath.Join(root, ".git")
		if _, err := os.Stat(filepath.Join(dotGit, "HEAD")); err == nil {
			real, _ := filepath.EvalSymlinks(dotGit)
			return Place{Root: root, Checkout: root, GitDir: real}
		}
		if own := pointer(dotGit, "gitdir: "); own != "" {
			return linked(root, own)
		}
	}
	return Place{Root: dir, Checkout: dir}
}

// linked locates a folder whose .git is a file: a worktree, or else a submodule or the like.
// Any folder can claim to be a worktree, so the repository must say so too.
func linked(root, own string) Place {
	common := filepath.Dir(filepath.Dir(own))
	if pointer(filepath.Join(own, "commondir"), "") != common || pointer(filepath.Join(own, "gitdir"), "") != filepath.Join(root, ".git") {
		return Place{Root: root, Checkout: root, GitDir: own}
	}
	return Place{Root: root, Checkout: strings.TrimSuffix(common, "/.git"), GitDir: common}
}

// pointer returns the real path that one of git's one-line files names, or "".
func pointer(file, prefix string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 8<<10 {
		return ""
	}
	data, _ := os.ReadFile(file)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if !ok {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Dir(file) + "/" + target
	}
	real, _ := filepath.EvalSymlinks(target)
	return real
}
