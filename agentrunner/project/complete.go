package project

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/store"
)

// A completion looks at no more than maxEntries of a directory, and offers no more than maxCompletions.
const (
	maxEntries     = 5000
	maxCompletions = 30
)

// Complete lists the directories that begin with a path. One that leads nowhere has none.
func (ps Projects) Complete(_ context.Context, typed store.Place) (store.Completion, error) {
	c := store.Completion{Place: typed}
	if dir, err := ps.machine.CheckDir(typed.Dir); err == nil {
		c.Place = ps.Place(dir)
	}
	parent, start := filepath.Split(typed.Dir)
	if dir, err := ps.machine.CheckDir(parent); err == nil && typed.Dir != "" {
		for _, name := range subfolders(dir, start) {
			c.Dirs = append(c.Dirs, parent+name)
		}
	}
	return c, nil
}

// subfolders leaves out hidden ones unless start asks for them, as a shell does.
func subfolders(dir, start string) (names []string) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.Readdirnames(maxEntries)
	slices.Sort(entries)
	for _, name := range entries {
		if len(names) == maxCompletions || !strings.HasPrefix(name, start) || start == "" && name[0] == '.' {
			continue
		}
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.IsDir() {
			names = append(names, name)
		}
	}
	return names
}
