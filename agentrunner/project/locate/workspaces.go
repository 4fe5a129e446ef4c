package locate

import (
	"os"
	"path/filepath"
)

// Workspaces returns the tops of the project's checkout and of all its worktrees.
func (p Place) Workspaces() []string {
	roots := []string{p.Checkout}
	if p.GitDir == "" {
		return roots
	}
	trees, _ := os.ReadDir(filepath.Join(p.GitDir, "worktrees"))
	for _, tree := range trees {
		if dotGit := pointer(filepath.Join(p.GitDir, "worktrees", tree.Name(), "gitdir"), ""); dotGit != "" {
			roots = append(roots, filepath.Dir(dotGit))
		}
	}
	return roots
}
