package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const submoduleMode = "160000"

// contents is what a worktree holds now, committed or not, less ignored files.
type contents struct {
	tree     string   // a git tree object
	kept     string   // the same without the changes to large files, if there are any
	nested   []string // repositories inside it that hold work, which no tree can carry
	unmerged []string // files in a merge that was started there and not finished
}

// readContents stages everything in a copy of the index, since an agent may be using the real one.
// The large files count in the tree, but their objects are not written.
func (r *repository) readContents(ctx context.Context, g git, large ...string) (contents, error) {
	scratch, err := os.MkdirTemp("", "operator-index")
	if err != nil {
		return contents{}, err
	}
	defer os.RemoveAll(scratch)
	index := filepath.Join(scratch, "index")
	g = g.with("GIT_INDEX_FILE=" + index)
	if copyIndex(filepath.Join(r.record, "index"), index) != nil {
		if err := g.run(ctx, "read-tree", "HEAD"); err != nil {
			return contents{}, err
		}
	}

	// Git would look into inner repositories under their own config, so they are kept from it.
	var c contents
	// So are the copies of the checkout's ignored files: a sandbox that may not read one can still change what git ignores.
	pathspec, copies := []string{"."}, r.copies()
	large = slices.DeleteFunc(slices.Clone(large), func(path string) bool { return copies[path] })
	staged, err := g.list(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return contents{}, err
	}
	for _, entry := range staged {
		info, path, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(info) // mode, object, stage
		if fields[2] != "0" {
			c.unmerged = append(c.unmerged, path)
		}
		if dir := filepath.Join(g.dir, path); fields[0] == submoduleMode && exists(filepath.Join(dir, ".git")) {
			pathspec = append(pathspec, ":(exclude,literal)"+path)
			if !r.untouchedSubmodule(ctx, g, path) {
				c.nested = append(c.nested, path)
			}
		} else if fields[0] == submoduleMode && holdsFiles(dir) {
			c.nested = append(c.nested, path)
		} else if copies[path] {
			pathspec = append(pathspec, ":(exclude,literal)"+path)
		}
	}
	untracked, err := g.list(ctx, "ls-files", "--others", "--exclude-standard", "-z")
	if err != nil {
		return contents{}, err
	}
	for _, entry := range untracked {
		if path, isRepository := strings.CutSuffix(entry, "/"); isRepository {
			pathspec = append(pathspec, ":(exclude,literal)"+path)
			c.nested = append(c.nested, path)
		} else if copies[path] {
			pathspec = append(pathspec, ":(exclude,literal)"+path)
		}
	}
	for _, path := range large {
		pathspec = append(pathspec, ":(exclude,literal)"+path)
	}

	err = g.given(strings.Join(pathspec, "\x00")).run(ctx, "add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul")
	if err != nil {
		return contents{}, err
	}
	if c.tree, err = g.text(ctx, "write-tree"); err != nil || len(large) == 0 {
		return c, err
	}
	if err := g.given(strings.Join(large, "\x00")+"\x00").run(ctx, "update-index", "--add", "--info-only", "-z", "--stdin"); err != nil {
		return contents{}, err
	}
	c.kept = c.tree
	c.tree, err = g.text(ctx, "write-tree", "--missing-ok")
	return c, err
}

// copyIndex keeps the file's time, by which git spots edits made in the same instant as it.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// untouchedSubmodule reports whether a submodule is clean and at a commit that
// exists outside the worktree: the one the checkout records, or a remote's.
func (r *repository) untouchedSubmodule(ctx context.Context, parent git, path string) bool {
	g, err := parent.submodule(ctx, path)
	if err != nil {
		return false
	}
	status, statusErr := g.text(ctx, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty")
	head, headErr := g.resolve(ctx, "HEAD")
	staged, stagedErr := parent.resolve(ctx, ":0:"+path)
	if statusErr != nil || headErr != nil || stagedErr != nil || status != "" || head != staged {
		return false
	}
	recorded, _ := r.checkout.resolve(ctx, "HEAD:"+path)
	unpushed, err := g.text(ctx, "rev-list", "--max-count=1", "HEAD", "--not", "--remotes")
	return head == recorded || (err == nil && unpushed == "")
}
