package worktree

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"operator/store/filelock"
)

// setupFile lies in git's record of a worktree, and so is out of a sandbox's reach and goes with the worktree.
const setupFile = "operator-setup"

// Stage is how far a worktree's set-up has come.
type Stage string

// The stages. Used is a worktree in which an agent may have worked without it.
const (
	Fresh Stage = "fresh"
	Tried Stage = "tried"
	Used  Stage = ""
	Ready Stage = "ready"
)

type progress struct {
	Stage Stage
	// Warnings say what the worktree lacks of its checkout. Only its first turn has them.
	Warnings []string
}

func readProgress(record string) (p progress) {
	if data, err := os.ReadFile(filepath.Join(record, setupFile)); err == nil && record != "" {
		_ = json.Unmarshal(data, &p) // one that is torn counts as Used, which grants nothing
	}
	return p
}

func (p progress) write(record string) error {
	data, _ := json.Marshal(p)
	return os.WriteFile(filepath.Join(record, setupFile), data, 0o600)
}

// Setup is a worktree's set-up, which no other turn enters until Release.
type Setup struct {
	progress
	tree   Tree
	record string
	lock   *os.File
}

// LockSetup waits for a set-up that is under way.
func (t Tree) LockSetup(ctx context.Context) (s *Setup, err error) {
	s = &Setup{tree: t}
	if s.record, err = t.GitDir(ctx); err != nil {
		return nil, err
	}
	if s.lock, err = filelock.Folder(ctx, s.record); err != nil {
		return nil, err
	}
	s.progress = readProgress(s.record)
	return s, nil
}

// Release lets other turns in.
func (s *Setup) Release() { filelock.Release(s.lock) }

// Reach records a stage.
func (s *Setup) Reach(stage Stage) error {
	if s.Stage == stage {
		return nil
	}
	s.Stage, s.Warnings = stage, nil
	return s.write(s.record)
}

// Untouched reports whether the worktree certainly holds nothing of an agent's.
func (s *Setup) Untouched(ctx context.Context) bool {
	g, err := s.git(ctx)
	if err != nil || s.Stage == Used {
		return false
	}
	head, _ := g.resolve(ctx, "HEAD")
	changed, err := g.text(ctx, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty")
	return err == nil && head == s.tree.Base && changed == ""
}

func (s *Setup) git(ctx context.Context) (git, error) {
	return newGit(ctx, s.tree.Path, nil, "GIT_DIR="+s.record, "GIT_WORK_TREE="+s.tree.Path)
}
