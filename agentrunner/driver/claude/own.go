package claude

import (
	"os"
	"path/filepath"
	"strings"
)

// ownFolders are where Claude Code keeps its memory of the project and its plans, as far as it has said.
type ownFolders struct{ memory, plans string }

// learn takes the path of the session's file, which is projects/PROJECT/ID.jsonl in the CLI's own folder.
func (o *ownFolders) learn(session string) {
	if projects := filepath.Dir(filepath.Dir(session)); filepath.Base(projects) == "projects" {
		o.plans = filepath.Join(filepath.Dir(projects), "plans")
	}
}

// hold reports whether writing a file of this machine would change only a note in one of the folders.
func (o *ownFolders) hold(file string) bool {
	target := destination(file)
	if file != filepath.Clean(file) || filepath.Ext(target) != ".md" {
		return false
	}
	for _, dir := range []string{o.memory, o.plans} {
		if dir = destination(dir); dir != "" && strings.HasPrefix(target, dir+"/") {
			return true
		}
	}
	return false
}

// destination resolves the links in a path that need not exist yet. It is "" if one leads nowhere.
func destination(name string) string {
	if !filepath.IsAbs(name) {
		return ""
	}
	name = filepath.Clean(name)
	if _, err := os.Lstat(name); err == nil {
		real, _ := filepath.EvalSymlinks(name)
		return real
	}
	if parent := destination(filepath.Dir(name)); parent != "" {
		return filepath.Join(parent, filepath.Base(name))
	}
	return ""
}
