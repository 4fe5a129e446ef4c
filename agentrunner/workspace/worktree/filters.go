package worktree

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	cryptFilter = regexp.MustCompile(`^git-crypt(?:-([\w-]+))?$`)
	// lfsTransfer matches the keys that name a program for Git LFS's downloads.
	lfsTransfer = regexp.MustCompile(`(?i)^lfs\.(.*standalonetransferagent|customtransfer\..*\.path)$`)
)

// knownFilter returns the settings under which Git LFS or git-crypt runs, or nil for any other filter.
// The commands are ours and not the config's, so that only the installed program can run. keys are the config's.
func (g git) knownFilter(ctx context.Context, name string, keys []string) []setting {
	program := func(name string) string {
		path, err := exec.LookPath(name)
		if err != nil {
			return ""
		}
		return quote(path)
	}
	prefix := "filter." + name + "."
	if name == "lfs" {
		// An extension is another program.
		lfs := program("git-lfs")
		if lfs == "" || slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(strings.ToLower(key), "lfs.extension.") }) {
			return nil
		}
		// A workspace's .lfsconfig could name the server, so none is asked. What the repository lacks stays a pointer.
		settings := []setting{{prefix + "process", lfs + " filter-process"}, {prefix + "required", "true"},
			{"lfs.url", "file://" + os.DevNull}, {"lfs.skipdownloaderrors", "true"}, {"lfs.transfer.maxretries", "1"}}
		for _, key := range keys {
			if lfsTransfer.MatchString(key) {
				settings = append(settings, setting{key, ""})
			}
		}
		return settings
	}
	match := cryptFilter.FindStringSubmatch(name)
	if match == nil || slices.Contains(keys, prefix+"process") {
		return nil
	}
	key, flag := "default", ""
	if match[1] != "" {
		key, flag = match[1], " --key-name="+match[1]
	}
	// Without its key, a working tree holds the files as they are stored.
	crypt := program("git-crypt")
	if dir, err := g.gitDir(ctx); err != nil || crypt == "" || !exists(filepath.Join(dir, "git-crypt", "keys", key)) {
		return nil
	}
	return []setting{{prefix + "clean", crypt + " clean" + flag}, {prefix + "smudge", crypt + " smudge" + flag}, {prefix + "required", "true"}}
}

func (g git) gitDir(ctx context.Context) (string, error) {
	return g.text(ctx, "rev-parse", "--absolute-git-dir")
}

// copyKeys unlocks a new working tree as far as another is. They are copies, since "git-crypt lock" deletes them.
func copyKeys(ctx context.Context, from git, toGitDir string) error {
	dir, err := from.gitDir(ctx)
	if keys := filepath.Join(dir, "git-crypt"); err == nil && exists(keys) {
		to := filepath.Join(toGitDir, "git-crypt")
		if err = os.Mkdir(to, 0o700); err == nil {
			err = os.CopyFS(to, os.DirFS(keys))
		}
	}
	return err
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// submodule runs git in one of a working tree's submodules. It refuses one whose
// repository lies elsewhere than in that tree's own, since an agent could have set its filters up.
func (g git) submodule(ctx context.Context, path string) (git, error) {
	dir := filepath.Join(g.dir, path)
	sub, err := newGit(ctx, dir, g.lock, "GIT_WORK_TREE="+dir)
	if err != nil {
		return sub, err
	}
	outer, outerErr := g.gitDir(ctx)
	inner, innerErr := sub.gitDir(ctx)
	if outerErr != nil || innerErr != nil || !strings.HasPrefix(inner, outer+"/") {
		return sub, fmt.Errorf("%s is a repository of its own", dir)
	}
	return sub, nil
}
