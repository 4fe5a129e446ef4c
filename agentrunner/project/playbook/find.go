package playbook

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/textfile"
	"operator/store"
)

// ErrNotFound means that no playbook has the name.
var ErrNotFound = errors.New("no such playbook")

//go:embed builtin/*.playbook.yaml
var builtin embed.FS

// folder is one place that holds playbooks.
type folder struct {
	source string
	files  fs.FS  // all that its playbooks may read
	dir    string // within files
	shown  string // the root of files, for messages
}

// file is a playbook that has been found but not read.
type file struct {
	folder
	name, path string
	err        error // the folder could not be listed
}

// find lists the files by precedence. The project's come last, so that a
// repository cannot change what a known name does.
func find(projectDir, userDir string) (files []file, release func()) {
	var folders []folder
	if userDir != "" { // the user's own, where symlinks to dotfiles are welcome
		folders = append(folders, folder{"user", os.DirFS(userDir), ".", userDir})
	}
	folders = append(folders, folder{"built-in", builtin, "builtin", ""})
	release = func() {}
	if root, err := os.OpenRoot(projectDir); err == nil {
		folders = append(folders, folder{"project", root.FS(), ".operator/playbooks", projectDir})
		release = func() { root.Close() }
	}
	for _, f := range folders {
		entries, err := f.entries()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			files = append(files, file{f, filepath.Join(f.shown, f.dir), f.dir, err})
		}
		for _, entry := range entries {
			for _, suffix := range []string{".playbook.yaml", ".playbook.yml"} {
				if name, ok := strings.CutSuffix(entry.Name(), suffix); ok && name != "" && name[0] != '.' {
					files = append(files, file{f, name, path.Join(f.dir, entry.Name()), nil})
				}
			}
		}
	}
	return files, release
}

func (f folder) entries() ([]fs.DirEntry, error) {
	if info, err := fs.Stat(f.files, f.dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, errors.New("not a folder")
	}
	return fs.ReadDir(f.files, f.dir)
}

// List describes every playbook by name, the unusable ones too. A user's
// playbook replaces a built-in one.
func List(projectDir, userDir string) []store.Playbook {
	files, release := find(projectDir, userDir)
	defer release()
	var entries []store.Playbook
	first := map[string]string{}
	for _, f := range files {
		entry := store.Playbook{Name: f.name, Source: f.source, Args: []store.PlaybookArg{}}
		if source, taken := first[f.name]; taken {
			if f.source != "built-in" {
				entry.Problem = fmt.Sprintf("%s: there is already a %s playbook of that name; rename this one", f, source)
				entries = append(entries, entry)
			}
			continue
		}
		first[f.name] = f.source
		if p, err := f.load(); err != nil {
			entry.Problem = err.Error()
		} else {
			entry.Description = p.Description
			for _, arg := range p.Args {
				entry.Args = append(entry.Args, store.PlaybookArg(arg))
			}
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b store.Playbook) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// Load reads and checks the playbook of that name.
func Load(projectDir, userDir, name string) (*Playbook, error) {
	files, release := find(projectDir, userDir)
	defer release()
	var names []string
	for i, f := range files {
		names = append(names, f.name)
		if f.name != name {
			continue
		}
		p, err := f.load()
		for _, other := range files[i+1:] {
			if err == nil && other.name == name && other.source != "built-in" {
				p.Warnings = append(p.Warnings, fmt.Sprintf("%s is ignored in favour of the %s playbook of that name", other, f.source))
			}
		}
		return p, err
	}
	slices.Sort(names)
	return nil, fmt.Errorf("%w: %q; choose from %s", ErrNotFound, name, strings.Join(slices.Compact(names), ", "))
}

func (f file) String() string { return filepath.Join(f.shown, f.path) }

func (f file) load() (*Playbook, error) {
	if f.err != nil {
		return nil, fmt.Errorf("%s: %w", f, f.err)
	}
	text, err := textfile.ReadFile(f.files, f.path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	p, err := parse(f.name, text, f.readBeside)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	for i, warning := range p.Warnings {
		p.Warnings[i] = fmt.Sprintf("%s: %s", f, warning)
	}
	return p, nil
}

// readBeside reads a file named relative to the playbook, or else to the project.
func (f folder) readBeside(name string) (string, error) {
	if path.IsAbs(name) || !fs.ValidPath(path.Join(f.dir, name)) {
		return "", fmt.Errorf("it must be a relative path that stays within %s", f.shown)
	}
	text, err := textfile.ReadFile(f.files, path.Join(f.dir, name))
	if errors.Is(err, fs.ErrNotExist) && fs.ValidPath(path.Clean(name)) {
		return textfile.ReadFile(f.files, path.Clean(name))
	}
	return text, err
}
