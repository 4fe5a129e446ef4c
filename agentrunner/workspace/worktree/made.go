package worktree

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// madeFile lists, in git's record of a worktree, the ignored files that were there before any agent was.
const madeFile = "operator-made"

func stamp(info fs.FileInfo) string {
	return fmt.Sprint(info.Size(), info.Mode(), info.ModTime().UnixNano())
}

// Making is called before a try at the set-up, and note after it. That records the ignored
// files as made, but for those that a person or an agent could have written.
func (s *Setup) Making(ctx context.Context) (note func() error) {
	if s.Stage == Used {
		return func() error { return nil }
	}
	var others map[string]string
	g, err := s.git(ctx)
	if err == nil {
		others, err = ignoredFiles(ctx, g)
	}
	made := readMade(s.record)
	maps.DeleteFunc(others, func(path, now string) bool { return made[path] == now })
	return func() error {
		if err != nil {
			return err
		}
		return noteMade(ctx, g, s.record, others)
	}
}

// ignoredFiles returns each one's stamp.
func ignoredFiles(ctx context.Context, g git) (map[string]string, error) {
	paths, err := g.list(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
	stamps := map[string]string{}
	for _, path := range paths {
		if info, err := os.Lstat(filepath.Join(g.dir, path)); err == nil && !info.IsDir() {
			stamps[path] = stamp(info)
		}
	}
	return stamps, err
}

func noteMade(ctx context.Context, g git, record string, others map[string]string) error {
	made, err := ignoredFiles(ctx, g)
	if err != nil {
		return err
	}
	maps.DeleteFunc(made, func(path, _ string) bool { return others[path] != "" })
	data, _ := json.Marshal(made)
	return os.WriteFile(filepath.Join(record, madeFile), data, 0o600)
}

func readMade(record string) (made map[string]string) {
	data, _ := os.ReadFile(filepath.Join(record, madeFile))
	_ = json.Unmarshal(data, &made) // a torn list names nothing
	return made
}

// dropMade deletes those that are still as they were made, since they are nobody's work.
func (r *repository) dropMade(t Tree) {
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return
	}
	defer root.Close()
	for path, was := range readMade(r.record) {
		if info, err := root.Lstat(path); err == nil && stamp(info) == was {
			_ = root.Remove(path) // one that stays is kept like any other
		}
	}
}
