package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/project/locate"
)

const (
	// keptPrefix names the commits that came out and could not join the workspace's git branch.
	keptPrefix = "refs/sandbox/"
	// fetchLimit ends a fetch that the private directory keeps waiting.
	fetchLimit = 5 * time.Minute
)

// Collect brings out the commits that a workspace's sandbox still holds, as after a crash. It is quick if there are none.
func Collect(ctx context.Context, stateDir string, place locate.Place, say func(string)) error {
	if place.GitDir == "" || !exists(filepath.Join(folder(stateDir, "work", place.Root), "repository")) {
		return nil
	}
	r, err := openRepository(stateDir, place, os.Environ())
	if err != nil {
		return err
	}
	return r.collect(ctx, say)
}

// privateTip returns the commit that a reference of the private directory names, or "".
func (r *repository) privateTip(name string) string {
	loose, err := r.private.read(name, 4<<10)
	id := strings.TrimSpace(string(loose))
	if target, symbolic := strings.CutPrefix(id, "ref: "); symbolic && name == "HEAD" && strings.HasPrefix(filepath.Clean(target), "refs/") {
		return r.privateTip(target)
	}
	if err != nil {
		packed, _ := r.private.read("packed-refs", maxCopied)
		id = references(string(packed))[name]
	}
	return objectID.FindString(id)
}

// collect moves the workspace's git branch to where the sandbox has it. Commits that cannot go there are kept beside it.
func (r *repository) collect(ctx context.Context, say func(string)) error {
	return r.exchange(ctx, func(e *exchanged) error {
		if e.Branch == "" {
			return nil
		}
		for _, name := range slices.Compact([]string{e.Branch, "HEAD"}) {
			tip := r.privateTip(name)
			if tip == "" || tip == e.Tip || slices.Contains(e.Kept, tip) {
				continue
			}
			err := r.fetch(ctx, tip)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			why := "they are not on the workspace's git branch"
			if err == nil && name == e.Branch {
				if why, err = r.advance(ctx, e, tip); err != nil {
					return fmt.Errorf("cannot bring the sandbox's commits out: %w", err)
				} else if why == "" {
					continue
				}
			}
			if e.Kept = append(e.Kept, tip); err != nil {
				say(fmt.Sprintf("The sandbox's commit %.12s stays inside, because it could not be fetched (%v). The files are as the agent left them.", tip, err))
				continue
			}
			if _, err := r.git(ctx, nil, nil, "update-ref", keptPrefix+tip[:12], tip); err != nil {
				return err
			}
			say(fmt.Sprintf("The sandbox's commits are kept as %s%.12s and moved no git branch, because %s. The files are as the agent left them.", keptPrefix, tip, why))
		}
		return nil
	})
}

// fetch copies a commit and its history. Confined git packs them, and git outside checks every object as it would a stranger's.
func (r *repository) fetch(ctx context.Context, tip string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	bwrap, err := r.env.program("bwrap", r.place.Root)
	if err != nil {
		return err
	}
	l := systemLayout(r.place.Root)
	l.addProgram(r.program, r.env.get("HOME"))
	r.borrow(l, "/git")
	format := "[core]\nrepositoryformatversion = 0\n"
	if len(tip) > 40 {
		format = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	if err := tree(r.work).write("format", []byte(format)); err != nil {
		return err
	}
	l.add(readable, "/git/config", filepath.Join(r.work, "format"))
	args, _, err := l.arguments()
	if err != nil {
		return err
	}
	known, err := r.git(ctx, nil, nil, "rev-parse", "--not", "--branches", "--remotes")
	if err != nil {
		return err
	}
	pack := exec.CommandContext(ctx, bwrap, append(args, "--new-session", "--dev", "/dev", "--", r.program, "--git-dir=/git", "pack-objects", "--revs", "--local", "--stdout", "--quiet")...)
	var complaint bytes.Buffer
	pack.Dir, pack.Env, pack.Stdin, pack.Stderr = "/", []string{"GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(tip+"\n"+known+"\n"), &complaint
	packed, err := pack.StdoutPipe()
	if err = cmp.Or(err, pack.Start()); err != nil {
		return err
	}
	_, err = r.git(ctx, packed, nil, "index-pack", "--strict", "--stdin")
	if packed.Close(); pack.Wait() != nil && complaint.Len() > 0 {
		return fmt.Errorf("git: %.300s", bytes.TrimSpace(complaint.Bytes()))
	} else if err != nil {
		return err
	}
	if kind, err := r.git(ctx, nil, nil, "cat-file", "-t", tip); kind != "commit" {
		return cmp.Or(err, fmt.Errorf("it is a %s", kind))
	}
	_, err = r.git(ctx, nil, nil, "rev-list", "--objects", "--quiet", tip, "--not", "--all")
	return cmp.Or(err, r.fetchLarge())
}

// fetchLarge copies what Git LFS has stored. Each file is named by its hash.
func (r *repository) fetchLarge() error {
	return ignoreMissing(r.private.in(func(root *os.Root) error {
		return fs.WalkDir(root.FS(), "lfs/objects", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || exists(filepath.Join(r.place.GitDir, name)) {
				return err
			}
			data, err := r.private.read(name, maxCopied)
			if id := fmt.Sprintf("%x", sha256.Sum256(data)); err != nil || name != filepath.Join("lfs/objects", id[:2], id[2:4], id) {
				return err
			}
			return tree(r.place.GitDir).write(name, data)
		})
	}))
}

// advance moves the git branch and the index to a commit that was fetched, or says why not.
func (r *repository) advance(ctx context.Context, e *exchanged, tip string) (why string, err error) {
	branch, refs, err := r.position(ctx)
	switch {
	case err != nil:
		return "", err
	case branch == e.Branch && refs["HEAD"] == tip: // only our record was lost
		e.Tip = tip
		return "", nil
	case branch != e.Branch || refs["HEAD"] != e.Tip:
		return "the workspace's git branch has moved outside meanwhile", nil
	case locate.Unfinished(r.own):
		return "a merge, rebase or the like is unfinished outside, and must be committed there", nil
	}
	from := e.Tip
	if from == "" {
		from, err = r.git(ctx, nil, nil, "hash-object", "-t", "tree", "--stdin")
	} else {
		var dropped string
		if dropped, err = r.dropped(ctx, e, tip); dropped != "" {
			return "they rewrite history that is not the sandbox's own", nil
		}
	}
	if err != nil {
		return "", err
	}
	listing, err := r.git(ctx, nil, nil, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, tip)
	if err != nil {
		return "", err
	}
	// Only the entries that the commits changed, so that what the owner has staged stays.
	var entries strings.Builder
	for change := range slices.Chunk(strings.Split(listing, "\x00"), 2) {
		if fields := strings.Fields(change[0]); len(change) == 2 && len(fields) == 5 { // old mode, new mode, old object, new object, status
			if fields[1] == "160000" && fields[0] != ":160000" {
				return "they add the repository " + change[1] + ", whose settings git would obey outside", nil
			}
			fmt.Fprintf(&entries, "%s %s\t%s\x00", fields[1], fields[3], change[1])
		}
	}
	// The index comes first, since that step can be repeated.
	before := r.stampOf("index")
	if _, err = r.git(ctx, strings.NewReader(entries.String()), nil, "update-index", "-z", "--index-info"); err == nil {
		_, err = r.git(ctx, nil, nil, "update-ref", "-m", "commit in the sandbox", "HEAD", tip, e.Tip)
	}
	if err != nil {
		return "", err
	}
	if rest, same := strings.CutPrefix(e.Index, before); same {
		e.Index = r.stampOf("index") + rest
	}
	if e.Tip = tip; e.Branch != "HEAD" {
		e.Given[e.Branch] = tip // or the next refresh would take it for news
	}
	return "", nil
}

// dropped returns a commit that moving to tip would take off the git branch, and that came from outside or has been shared since.
func (r *repository) dropped(ctx context.Context, e *exchanged, tip string) (string, error) {
	if e.Base != "" {
		if commit, err := r.git(ctx, nil, nil, "rev-list", "-1", e.Base, "^"+tip); commit != "" || err != nil {
			return commit, err
		}
	}
	all, err := r.git(ctx, nil, nil, "rev-list", e.Tip, "^"+tip)
	if all == "" || err != nil {
		return "", err
	}
	unshared, err := r.git(ctx, nil, nil, "rev-list", e.Tip, "^"+tip, "--not", "--remotes")
	if unshared == all {
		return "", err
	}
	return e.Tip, err
}
