package locate

import (
	"os"
	"path/filepath"
	"slices"
)

// Underway are the files by which git remembers a merge, rebase, cherry-pick or revert that waits to be finished.
var Underway = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}

// Unfinished reports whether a working tree's own git directory has one of them.
func Unfinished(gitDir string) bool {
	return slices.ContainsFunc(Underway, func(name string) bool {
		_, err := os.Lstat(filepath.Join(gitDir, name))
		return err == nil
	})
}
