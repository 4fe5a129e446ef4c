package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxGuards keeps within bubblewrap's limit on arguments.
const maxGuards = 2000

var submodulePath = regexp.MustCompile(`(?m)^\s*path\s*=\s*"?(.*?)"?\s*$`)

// addGuards makes the workspace's settings and inner repositories read-only, and hides its secrets and sockets.
func (b *Box) addGuards(ctx context.Context, runsOutside []string) (err error) {
	l, root := b.layout, b.spec.Place.Root
	found := scan(root, runsOutside, b.secretTest())
	if slices.Contains(found.covered, root) {
		return fmt.Errorf("%s cannot be listed; give yourself the permission to read it", root)
	}
	for _, path := range found.covered {
		if _, err := os.Readlink(path); err == nil {
			runsOutside, found.marks[path] = append(runsOutside, path), mark(root, path)
		}
	}
	var now ledger
	if b.watch, now, err = startWatch(ctx, b.spec.StateDir, root, runsOutside, found.marks); err != nil {
		return err
	}
	above, err := Unseen(ctx, b.spec.StateDir, filepath.Dir(root))
	if err != nil {
		return err
	}
	for path := range now.Unseen {
		above = append(above, Novelty{Path: path, relinked: slices.Contains(now.Relinked, path)})
	}
	if at := slices.IndexFunc(above, func(n Novelty) bool { return n.Decides(root) }); at >= 0 {
		return fmt.Errorf("%s changed while a sandbox was open, and nobody has looked at it yet; the next turn there shows a card", above[at].Path)
	}
	guard := func(access access, path string) {
		info, err := identify(path)
		for access == hidden && os.IsPermission(err) { // the sandbox could give itself that permission
			path = filepath.Dir(path)
			info, err = identify(path)
		}
		if err != nil || !l.shows(path) || path == root || access == readable && !within(root, path) {
			return
		}
		l.add(access, path, path)
		b.guards = append(b.guards, mount{access: access, path: path, was: info})
	}
	// A mount point cannot be renamed, so this keeps a path from coming to mean something else.
	pin := func(path string) {
		for dir := filepath.Dir(path); dir != root && within(root, dir); dir = filepath.Dir(dir) {
			if info, err := identify(dir); err == nil && info.IsDir() && l.around(dir).access == writable {
				l.add(writable, dir, dir)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(found.marks)) {
		// What a sandbox has made stays its own until a person has seen it.
		if _, made := now.Unseen[path]; !made {
			for _, target := range found.behind[path] {
				guard(readable, target)
				pin(target)
			}
			if guard(readable, RealPath(path)); slices.Contains(runsOutside, path) || filepath.Base(path) == ".git" {
				pin(path)
			}
		}
	}
	// Git would enter a repository that appeared in a submodule's empty folder.
	modules, _ := tree(root).read(".gitmodules", 1<<20)
	for _, match := range submodulePath.FindAllSubmatch(modules, maxGuards) {
		if path := filepath.Join(root, string(match[1])); !exists(filepath.Join(path, ".git")) {
			guard(readable, path)
			pin(path)
		}
	}
	for _, pattern := range b.spec.Secrets {
		if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			pattern = filepath.Join(b.home, rest)
		}
		found.covered = append(found.covered, absolute(root, strings.TrimSuffix(pattern, "/**")))
	}
	slices.Sort(found.covered)
	for _, path := range found.covered {
		real := RealPath(path)
		// Under another folder's name, it might be no secret for the next sandbox.
		if guard(hidden, real); l.mounts[real].access == hidden {
			pin(real)
		}
	}
	for path := range l.mounts {
		if outer := l.around(filepath.Dir(path)); outer.access == hidden && within(root, outer.path) && l.mounts[path].access != private {
			delete(l.mounts, path)
		}
	}
	if len(l.mounts) > maxGuards {
		return errors.New("the workspace has more than the limit of 2,000 settings, repositories and files that may not be read; deny their folders instead")
	}
	return nil
}

func (b *Box) secretTest() func(string) bool {
	if len(b.spec.Secrets) == 0 {
		return nil
	}
	return b.secret
}

// hidden returns the workspace's paths that are hidden, from its root.
func (b *Box) hidden() (names []string) {
	for _, m := range b.guards {
		if name, ok := strings.CutPrefix(m.path, b.spec.Place.Root+"/"); ok && m.access == hidden {
			names = append(names, name)
		}
	}
	return names
}

// Outdated reports whether a secret has appeared, or a guarded file was replaced from
// outside, which takes its guard away. A new sandbox covers them again.
func (b *Box) Outdated() bool {
	for _, m := range b.guards {
		if now, err := identify(m.path); err != nil || !os.SameFile(m.was, now) {
			return true
		}
	}
	return len(b.spec.Secrets) > 0 && slices.ContainsFunc(scan(b.spec.Place.Root, nil, b.secret).covered, func(path string) bool {
		real := RealPath(path)
		return b.secret(path) && exists(real) && b.layout.shows(real)
	})
}
