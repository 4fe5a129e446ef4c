package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/project/locate"
	"operator/store/filelock"
)

// repository is a workspace's real git directory, and the private one that stands in for it in
// all the workspace's sandboxes. The private one borrows the real one's objects.
// Git runs on it only confined, since whoever writes a git directory chooses what git runs.
type repository struct {
	place locate.Place
	// own is the real git directory of this working tree, which is place.GitDir in a checkout.
	own string
	// work holds the private directory and our record of it.
	work    string
	private tree
	env     environment
	program string
}

func openRepository(stateDir string, place locate.Place, env environment) (r *repository, err error) {
	dotGit := filepath.Join(place.Root, ".git")
	r = &repository{place: place, own: dotGit, work: filepath.Join(folder(stateDir, "work", place.Root), "repository"), env: env}
	r.private = tree(filepath.Join(r.work, "git"))
	if info, err := identify(dotGit); err != nil {
		return nil, fmt.Errorf("%s must be a folder or a file, not a link: %w", dotGit, err)
	} else if !info.IsDir() {
		pointer, _ := tree(place.Root).read(".git", 8<<10)
		r.own = RealPath(absolute(place.Root, strings.TrimPrefix(strings.TrimRight(string(pointer), "\r\n"), "gitdir: ")))
	}
	if !within(place.GitDir, r.own) {
		return nil, fmt.Errorf("%s no longer leads to the project's repository; run `git worktree repair` there", dotGit)
	}
	if r.program, err = env.program("git", place.Root); err != nil {
		return nil, err
	}
	return r, cmp.Or(os.MkdirAll(string(r.private), 0o700), os.MkdirAll(filepath.Join(r.work, "empty"), 0o700))
}

// userVariables say where the user's own settings for git are.
var userVariables = strings.Fields("HOME PATH XDG_CONFIG_HOME GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM GIT_AUTHOR_* GIT_COMMITTER_*")

// git runs a command on the real directory. With no hooks and an empty working tree, it has nothing of the workspace's to run.
func (r *repository) git(ctx context.Context, stdin io.Reader, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, r.program, slices.Concat([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false"}, args)...)
	cmd.Dir, cmd.Stdin = filepath.Join(r.work, "empty"), stdin
	cmd.Env = slices.Concat(r.env.only(userVariables), env, []string{"GIT_DIR=" + r.own, "GIT_WORK_TREE=" + cmd.Dir, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "LC_ALL=C"})
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		err = fmt.Errorf("git: %.500s", bytes.TrimSpace(exit.Stderr))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// arrange puts the private directory in the real one's place. It returns the files from which git takes settings and hooks outside.
func (r *repository) arrange(ctx context.Context, l *layout, fixed tree) (named []string, err error) {
	listing, err := r.git(ctx, nil, nil, listConfig...)
	if err != nil {
		return nil, err
	}
	config := parseConfig(listing, r.env.get("HOME"), func(file string) bool {
		return slices.ContainsFunc([]string{filepath.Clean(file), RealPath(file)}, func(path string) bool { return l.isHostile(path) && !within(r.place.GitDir, path) })
	}, func(file string) bool {
		real, _, _ := l.follow(filepath.Clean(file))
		return real != RealPath(file)
	})
	for _, file := range config.files {
		if file = filepath.Clean(file); !within(r.place.GitDir, file) && !l.canGuard(r.place.Root, file) {
			return nil, fmt.Errorf("git's settings include %s, which a command could write for git outside; make it a plain file, if only an empty one, or use a worktree", file)
		}
	}
	if err := config.write(fixed); err != nil {
		return nil, err
	}
	l.hide(r.place.GitDir)
	r.borrow(l, r.own)
	l.add(readable, filepath.Join(r.own, "config"), filepath.Join(string(fixed), repositoryConfig))
	for _, part := range []struct{ dir, name string }{{r.place.GitDir, "hooks"}, {r.own, "modules"}, {r.own, "git-crypt"}} {
		if real, _, err := l.follow(filepath.Join(part.dir, part.name)); err == nil {
			l.add(readable, filepath.Join(r.own, part.name), real)
		} else if part.name == "hooks" {
			l.add(readable, filepath.Join(r.own, part.name), filepath.Join(r.work, "empty"))
		}
	}
	for _, path := range config.needs {
		if filepath.IsAbs(path) {
			l.expose(path)
		}
	}
	hooks := absolute(r.place.Root, cmp.Or(config.hooks, filepath.Join(r.place.GitDir, "hooks")))
	named = append(config.files, hooks, RealPath(hooks))
	// Husky's hooks are in .husky/_, and run the scripts one folder up.
	if parent := filepath.Dir(hooks); strings.HasPrefix(filepath.Base(parent), ".") {
		named = append(named, parent)
	}
	entries, _ := os.ReadDir(hooks)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			named = append(named, RealPath(filepath.Join(hooks, entry.Name())))
		}
	}
	return slices.DeleteFunc(named, func(path string) bool {
		return within(r.place.GitDir, filepath.Clean(path)) || path != filepath.Clean(path)
	}), nil
}

// borrow mounts the private directory at a path, and the objects that it borrows.
func (r *repository) borrow(l *layout, at string) {
	l.add(private, at, string(r.private))
	for _, name := range []string{"objects", "lfs/objects"} {
		if real := RealPath(filepath.Join(r.place.GitDir, name)); exists(real) {
			l.add(readable, filepath.Join(ownGit, name), real)
		}
	}
	lenders, _ := os.ReadFile(filepath.Join(r.place.GitDir, "objects", "info", "alternates"))
	for lender := range strings.Lines(string(lenders)) {
		l.expose(strings.TrimSpace(lender))
	}
}

// exchanged is our record of the last exchange between the two directories.
type exchanged struct {
	// Branch is the workspace's git branch as a full name, or HEAD if that is detached. Tip is where both had it.
	Branch, Tip string
	// Base is the last tip that came from outside. The sandbox may rewrite only what it has added to that.
	Base string
	// Index stamps the real index, with the paths that were hidden.
	Index string
	// Reset stamps the real ORIG_HEAD, which each "git reset" writes.
	Reset string
	// Given are the real references, and Kept the commits that came out without moving the branch.
	Given map[string]string
	Kept  []string
}

// exchange runs one exchange at a time, across processes.
func (r *repository) exchange(ctx context.Context, do func(*exchanged) error) error {
	if r == nil {
		return nil
	}
	lock, err := filelock.Folder(ctx, r.work)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	var e exchanged
	record := filepath.Join(r.work, "exchanged.json")
	if err := load(record, &e); err != nil {
		return err
	}
	was := fmt.Sprint(e)
	if err := do(&e); err != nil || was == fmt.Sprint(e) {
		return err
	}
	return save(record, e)
}

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// references reads lines of an object and a name.
func references(text string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(text) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); objectID.MatchString(id) {
			found[name] = id
		}
	}
	return found
}

// position returns the real directory's git branch, and all its references with HEAD among them.
func (r *repository) position(ctx context.Context) (branch string, refs map[string]string, err error) {
	// Both answer "none" by failing in silence.
	branch, err = r.git(ctx, nil, nil, "symbolic-ref", "--quiet", "HEAD")
	listing, listErr := r.git(ctx, nil, nil, "show-ref", "--head")
	for _, err := range []error{err, listErr} {
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
			return "", nil, err
		}
	}
	return cmp.Or(branch, "HEAD"), references(listing), nil
}

// refresh makes the private directory follow the real one, without running git on it. The sandbox's own git branches and stash stay.
func (r *repository) refresh(ctx context.Context, hidden []string, say func(string)) error {
	if err := r.collect(ctx, say); err != nil {
		return err
	}
	return r.exchange(ctx, func(e *exchanged) error {
		branch, refs, err := r.position(ctx)
		if err != nil {
			return err
		}
		if _, err := r.private.read("HEAD", 4<<10); err != nil { // it is new, or was wrecked
			*e = exchanged{}
		}
		tip := refs["HEAD"]
		delete(refs, "HEAD")
		delete(refs, "refs/stash") // the owner's own, and useless without its log
		if err := cmp.Or(r.giveFiles(hidden), r.giveReferences(e.Given, refs)); err != nil {
			return err
		}
		moved := branch != e.Branch || tip != e.Tip
		reset := r.stampOf("ORIG_HEAD")
		anew := moved || reset != e.Reset && locate.Unfinished(string(r.private))
		if moved {
			if err := r.private.remove(branch); err != nil {
				return err
			}
			e.Branch, e.Tip, e.Base = branch, tip, tip
		}
		if e.Given, e.Reset = refs, reset; anew {
			head := "ref: " + branch
			if branch == "HEAD" {
				head = tip
			}
			if err := cmp.Or(r.dropUnfinished(), r.private.write("HEAD", []byte(head+"\n"))); err != nil {
				return err
			}
		}
		// An index belongs to its HEAD, so the real one is no use to a sandbox that has gone elsewhere.
		index := r.stampOf("index") + strings.Join(hidden, "\x00")
		if !anew && (index == e.Index || r.privateTip("HEAD") != tip || locate.Unfinished(string(r.private))) {
			return nil
		}
		e.Index = index
		return r.giveIndex(ctx, hidden)
	})
}

// stampOf is empty if the real directory lacks the file.
func (r *repository) stampOf(name string) string {
	if info, err := os.Stat(filepath.Join(r.own, name)); err == nil {
		return stamp(info)
	}
	return ""
}

var patternCharacter = regexp.MustCompile(`[\\*?\[ ]`)

func (r *repository) giveFiles(hidden []string) (err error) {
	files := map[string][]byte{"objects/info/alternates": []byte(ownGit + "/objects\n"), "refs/.keep": {}, "commondir": nil}
	for name, dir := range map[string]string{"shallow": r.place.GitDir, "info/exclude": r.place.GitDir, "info/attributes": r.place.GitDir, "info/sparse-checkout": r.own} {
		files[name], _ = os.ReadFile(filepath.Join(dir, name))
	}
	// Git would fail to add a file that it cannot open.
	for _, name := range hidden {
		files["info/exclude"] = fmt.Appendf(files["info/exclude"], "\n/%s\n", patternCharacter.ReplaceAllString(name, `\$0`))
	}
	for name, data := range files {
		if has, missing := r.private.read(name, 1<<20); data == nil && missing == nil {
			err = cmp.Or(err, r.private.remove(name))
		} else if data != nil && (missing != nil || !bytes.Equal(has, data)) {
			err = cmp.Or(err, r.private.write(name, data))
		}
	}
	return err
}

func (r *repository) giveReferences(before, now map[string]string) error {
	packed, _ := r.private.read("packed-refs", maxCopied)
	refs, changed := references(string(packed)), false
	for name := range before {
		if now[name] == "" {
			delete(refs, name)
			changed = true
		}
	}
	for name, id := range now {
		if before[name] != id {
			refs[name], changed = id, true
			if before != nil {
				_ = r.private.remove(name) // a loose one would win
			}
		}
	}
	if !changed {
		return nil
	}
	var text bytes.Buffer
	for name, id := range refs {
		fmt.Fprintln(&text, id, name)
	}
	return r.private.write("packed-refs", text.Bytes())
}

func (r *repository) giveIndex(ctx context.Context, hidden []string) error {
	index := filepath.Join(r.own, "index")
	info, err := os.Stat(index)
	if err != nil {
		return r.private.remove("index")
	}
	data, err := os.ReadFile(index)
	if err != nil {
		return err
	}
	// Git must take a hidden file for unchanged, and an index in two parts has to become one.
	if shared, _ := filepath.Glob(filepath.Join(patternCharacter.ReplaceAllString(r.own, `\$0`), "sharedindex.*")); len(hidden)+len(shared) > 0 {
		index = filepath.Join(r.work, "index")
		defer os.Remove(index)
		env, tracked := []string{"GIT_INDEX_FILE=" + index, "GIT_LITERAL_PATHSPECS=1"}, ""
		if err = os.WriteFile(index, data, 0o600); err == nil && len(hidden) > 0 {
			tracked, err = r.git(ctx, nil, env, append([]string{"ls-files", "-z", "--"}, hidden...)...)
		}
		if err == nil {
			_, err = r.git(ctx, strings.NewReader(tracked), env, "update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
		}
		if err == nil {
			data, err = os.ReadFile(index)
		}
		if err != nil {
			return err
		}
	}
	// Git tells by the index's own time which of its entries are too recent to believe.
	return cmp.Or(r.private.write("index", data), r.private.in(func(root *os.Root) error { return root.Chtimes("index", info.ModTime(), info.ModTime()) }))
}
