// Package dotgemini reads what a project or a home holds for Gemini CLI: what it
// forbids, and what Gemini would load from it. It runs none of it.
package dotgemini

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/textfile"
)

// Folder is one folder's .gemini and ignore files.
type Folder struct {
	Path     string
	Settings Settings
	// Problems name the files that could not be read or understood, and why.
	Problems []string

	files driver.Files
	// listed are the files found in .gemini.
	listed []string
	// hasSettings is true even for a file that cannot be understood.
	hasSettings bool
	policies    ruleSet
	ignores     []ignoreFile
}

// ReadProject reads a folder of a project. One that has nothing costs two round trips.
func ReadProject(ctx context.Context, files driver.Files, dir string) *Folder {
	f := &Folder{Path: dir, files: files}
	if f.listed = f.list(ctx, f.in()); len(f.listed)+len(f.Problems) > 0 {
		f.readSettings(ctx)
		f.readPolicies(ctx, f.below("policies"))
	}
	f.readIgnores(ctx)
	return f
}

// ReadHome reads the user's own set-up. Most of their .gemini is sessions, so it is not listed whole.
func ReadHome(ctx context.Context, files driver.Files, home string) *Folder {
	f := &Folder{Path: home, files: files}
	f.listed = f.list(ctx, f.in("agents"))
	f.readSettings(ctx)
	if len(f.Settings.List("policyPaths")) == 0 {
		f.readPolicies(ctx, f.list(ctx, f.in("policies")))
	}
	return f
}

// in is a path in the folder's .gemini.
func (f *Folder) in(names ...string) string { return path.Join(f.Path, ".gemini", path.Join(names...)) }

func (f *Folder) below(name string) []string { return filesBelow(f.listed, f.in(name)) }

// filesBelow ignores case, as some file systems do.
func filesBelow(files []string, dir string) []string {
	dir = strings.ToLower(dir) + "/"
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !strings.HasPrefix(strings.ToLower(file), dir) })
}

func (f *Folder) problem(name string, err error) {
	f.Problems = append(f.Problems, fmt.Sprintf("%s: %v", name, err))
}

func (f *Folder) list(ctx context.Context, dir string) []string {
	paths, err := f.files.List(ctx, dir)
	if err != nil {
		f.problem(dir, err)
	}
	return paths
}

// read returns a file's text, and whether it exists, readable or not.
func (f *Folder) read(ctx context.Context, name string) (text string, exists bool) {
	file, err := f.files.Read(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false
	} else if err != nil {
		f.problem(name, err)
	}
	return textfile.Decode(file.Data), true
}

// resolve reads a path from the settings.
func (f *Folder) resolve(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(f.Path, strings.TrimPrefix(name, "~/"))
}

// Acknowledged reports whether the user, whose home this is, has let Gemini load a subagent of a project's folder.
func (f *Folder) Acknowledged(ctx context.Context, dir string, agent Subagent) bool {
	text, _ := f.read(ctx, f.in("acknowledgments", "agents.json"))
	known, _ := parseSettings(text)
	return known.Object(dir).Text(agent.Name) == agent.hash
}
