package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/gate"
)

// Where a sandbox finds what Operator gives it.
const (
	ownProgram = "/run/operator/operator"
	ownFiles   = "/run/operator/files"
	ownFixed   = "/run/operator/fixed"
	ownGit     = "/run/operator/git"
)

// arrange decides what the sandbox has at each path.
func (b *Box) arrange(ctx context.Context) (err error) {
	spec, root := b.spec, b.spec.Place.Root
	self, err := os.Executable()
	if err != nil {
		return err
	}
	l := systemLayout(root, spec.Place.Checkout, folder(spec.StateDir, "", ""), filepath.Join(spec.StateDir, "worktrees"))
	b.layout = l
	for _, project := range spec.Projects {
		// No sandbox is given a folder that holds the home directory.
		if !within(project, b.home) {
			l.hostile = append(l.hostile, project)
		}
		if _, system := l.mounts[project]; !system && !within(root, project) {
			l.hide(project)
		}
	}
	for _, path := range systemSecrets() {
		l.hide(path)
	}
	l.add(scratch, "/tmp", "")
	l.add(scratch, "/var/tmp", "")
	l.add(readable, ownProgram, RealPath(self))
	l.add(readable, ownFixed, filepath.Join(b.live, "fixed"))
	l.add(private, ownFiles, filepath.Join(b.live, "files"))
	home := folder(spec.StateDir, "home", spec.Place.Checkout)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	for _, name := range []string{".profile", ".zprofile"} {
		if !exists(filepath.Join(home, name)) {
			_ = tree(home).write(name, []byte(profile))
		}
	}
	l.add(private, b.home, home)
	l.link(b.env.get("HOME"))
	l.add(writable, root, root)
	if err := errors.Join(b.addListed(writable, slices.Concat(spec.Write, spec.Agent.Write)), b.addListed(readable, slices.Concat(spec.Read, spec.Agent.Read))); err != nil {
		return err
	}
	if b.carrier, err = newCarrier(spec, l); err != nil {
		return err
	}
	for _, dir := range b.env.path() {
		if !l.canGuard(root, dir) {
			return fmt.Errorf("PATH has %s, where a command could put a program that then runs outside; take it off PATH, make it a plain folder inside the workspace, or use a worktree", dir)
		}
	}
	// What runs outside from the workspace is guarded like its settings.
	runsOutside := append(b.addToolchains(self), b.linkedSettings()...)
	if spec.Place.GitDir != "" {
		if b.repo, err = openRepository(spec.StateDir, spec.Place, b.env); err != nil {
			return err
		}
		named, err := b.repo.arrange(ctx, l, tree(filepath.Join(b.live, "fixed")))
		if err != nil {
			return err
		}
		runsOutside = append(runsOutside, named...)
	} else if err := writeUserConfig(ctx, b.env, tree(filepath.Join(b.live, "fixed"))); err != nil {
		return err
	}
	b.addInstructions()
	for _, own := range []string{spec.StateDir, RealPath(spec.ConfigDir)} {
		l.hide(own)
	}
	return b.addGuards(ctx, slices.DeleteFunc(runsOutside, func(path string) bool { return !within(root, path) || path == root }))
}

// linkedSettings returns where the links among the user's own settings lead, which may be into a repository of dotfiles.
func (b *Box) linkedSettings() (paths []string) {
	folders := []string{b.spec.ConfigDir, filepath.Join(b.spec.ConfigDir, "tools"), b.spec.Agent.Folder, filepath.Join(b.home, ".config/opencode")}
	for _, name := range settingsNames {
		folders = append(folders, filepath.Join(b.home, name))
	}
	for _, dir := range slices.DeleteFunc(folders, func(dir string) bool { return !filepath.IsAbs(dir) || !exists(dir) }) {
		paths = append(paths, RealPath(dir))
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				paths = append(paths, RealPath(filepath.Join(dir, entry.Name())))
			}
		}
	}
	return paths
}

// canGuard reports whether a path is out of a workspace, or can be made read-only. No mount holds a link, or what does not exist.
func (l *layout) canGuard(root, path string) bool {
	path = filepath.Clean(path)
	if !within(root, path) && !within(root, RealPath(path)) {
		return true
	}
	real, _, err := l.follow(path)
	return err == nil && real != root
}

// addListed adds the paths that a person has listed. One that does not exist is left out.
func (b *Box) addListed(access access, paths []string) error {
	for _, path := range paths {
		if path == "~" || strings.HasPrefix(path, "~/") {
			path = b.home + path[1:]
		}
		real, _, err := b.layout.follow(filepath.Clean(path))
		if errors.Is(err, fs.ErrNotExist) {
			b.spec.Say("The sandbox goes without " + path + ", which does not exist.")
			continue
		} else if err != nil {
			return fmt.Errorf("the listed path %s cannot be used: %w", path, err)
		}
		place := b.spec.Place
		switch err := b.refuseOwn("the listed path", real); {
		case err != nil:
			return err
		case within(b.spec.StateDir, real) || within(RealPath(b.spec.ConfigDir), real):
			return fmt.Errorf("the listed path %s is Operator's own; take it off the list", path)
		case access == writable && (within(real, place.Checkout) || within(real, place.GitDir) || within(place.GitDir, real)):
			return fmt.Errorf("the listed path %s would let the repository itself be written; list a folder beside it", path)
		case access == writable:
			b.layout.link(path)
			b.layout.hostile = append(b.layout.hostile, real)
		default:
			b.layout.link(path)
		}
		b.layout.add(access, real, real)
	}
	return nil
}

// addInstructions shows the instruction files above the workspace, which agents look for.
func (b *Box) addInstructions() {
	for dir := filepath.Dir(b.spec.Place.Root); dir != "/" && b.spec.Agent.Name != ""; dir = filepath.Dir(dir) {
		for _, name := range []string{"AGENTS.md", "CLAUDE.md", "GEMINI.md"} {
			b.layout.expose(filepath.Join(dir, name))
		}
	}
}

func (b *Box) secret(path string) bool {
	place := b.spec.Place
	return gate.Policy{Root: place.Root, Home: b.home, Secrets: b.spec.Secrets}.Secret(path) ||
		place.Checkout != place.Root && gate.Policy{Root: place.Checkout, Secrets: b.spec.Secrets}.Secret(path)
}
