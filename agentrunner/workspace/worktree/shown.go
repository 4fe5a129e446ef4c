package worktree

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
)

// Shown is a worktree as git would commit it.
type Shown struct {
	// Tree is the id of the tree that Merge would commit.
	Tree string
	// Kept is Tree without the changes to the Large files, which have their object ids.
	Kept  string
	Large map[string]string
	// Nested are the repositories inside it that hold work.
	Nested []string
}

// reading opens the worktree without the repository's lock, for what writes nothing there.
func (t Tree) reading(ctx context.Context) (*repository, git, error) {
	checkout, err := newGit(ctx, t.Repo, nil, "GIT_CEILING_DIRECTORIES="+filepath.Dir(t.Repo))
	if err != nil {
		return nil, git{}, err
	}
	common, err := checkout.text(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return nil, git{}, err
	}
	r := &repository{checkout: checkout, common: common, record: findRecord(common, t.Path)}
	g, err := r.worktree(ctx, t)
	return r, g, err
}

// GitDir returns git's own folder for the worktree, or ErrGone.
func (t Tree) GitDir(ctx context.Context) (string, error) {
	r, _, err := t.reading(ctx)
	if err != nil {
		return "", err
	}
	return r.record, nil
}

// Show reads the worktree into a folder of objects that borrows the repository's, less the files over maxFile.
func (t Tree) Show(ctx context.Context, objects string, maxFile int64) (Shown, error) {
	r, g, err := t.reading(ctx)
	if err != nil {
		return Shown{}, err
	}
	// Git LFS would keep each version that is only looked at in the repository.
	unkept := filepath.Join(objects, "lfs")
	defer os.RemoveAll(unkept)
	g = g.with("GIT_OBJECT_DIRECTORY="+objects, "GIT_CONFIG_PARAMETERS="+quote("lfs.storage="+unkept))
	found, err := g.list(ctx, "ls-files", "--others", "--modified", "--exclude-standard", "-z")
	if err != nil {
		return Shown{}, err
	}
	shown := Shown{Large: map[string]string{}}
	var large []string
	for _, path := range found {
		if info, err := os.Lstat(filepath.Join(t.Path, path)); err == nil && info.Mode().IsRegular() && info.Size() > maxFile {
			large = append(large, path)
		}
	}
	now, err := r.readContents(ctx, g, large...)
	if err != nil {
		return Shown{}, err
	}
	for _, path := range large {
		if shown.Large[path], err = g.resolve(ctx, now.tree+":"+path); err != nil {
			return Shown{}, err
		}
	}
	shown.Tree, shown.Kept, shown.Nested = now.tree, cmp.Or(now.kept, now.tree), now.nested
	return shown, nil
}

// MergeBase is the latest commit of the worktree that the project has too, so that what was merged in does not count as the run's.
// merging, if set, is the commit of an unfinished merge that git's own folder does not know of.
func (t Tree) MergeBase(ctx context.Context, merging string) (string, error) {
	r, g, err := t.reading(ctx)
	if err != nil {
		return "", err
	}
	args := []string{"merge-base", "HEAD", t.Base}
	if merging != "" || exists(filepath.Join(r.record, "MERGE_HEAD")) { // its files are there already
		other, _ := g.resolve(ctx, cmp.Or(merging, "MERGE_HEAD")+"^{commit}")
		args[1] = cmp.Or(other, "HEAD")
	}
	for _, name := range []string{"HEAD", "@{upstream}"} {
		if tip, _ := r.checkout.resolve(ctx, name); tip != "" {
			args = append(args, tip)
		}
	}
	base, err := g.text(ctx, args...)
	if saidNo(err) {
		return t.Base, nil
	}
	return base, err
}

// CheckedOut returns a file of a commit as git would write it into the worktree.
func (t Tree) CheckedOut(ctx context.Context, commit, path string) (string, error) {
	_, g, err := t.reading(ctx)
	var content strings.Builder
	if err == nil {
		err = g.stream(ctx, &content, "cat-file", "--filters", commit+":"+path)
	}
	return content.String(), err
}
