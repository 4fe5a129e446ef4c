// Package points keeps a run's restore points: its workspace's files, byte for
// byte, in a git object store of its own that borrows the repository's objects.
//
// Git runs there under Operator's config alone, so nothing in a workspace can
// make it run a program, and the repository is only ever read.
package points

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"operator/store/filelock"
)

// Store is one run's object store. A *side* names one state of the files in it: a restore point, or any commit.
type Store struct {
	dir, stateDir string
	lock          *os.File
	env           []string
}

// Of returns a run's store, which its first Capture makes.
func Of(stateDir, runID string) Store {
	return Store{dir: filepath.Join(stateDir, "points", runID), stateDir: stateDir}
}

// Objects is the folder of the store's objects.
func (s Store) Objects() string { return filepath.Join(s.dir, "objects") }

// Remove frees the store's space.
func (s Store) Remove() error { return os.RemoveAll(s.dir) }

// Lock keeps other processes out until unlock. All that writes needs the store that it returns.
func (s Store) Lock(ctx context.Context) (locked Store, unlock func(), err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return s, nil, err
	}
	if s.lock, err = filelock.Folder(ctx, s.dir); err != nil {
		return s, nil, err
	}
	for _, stale := range []string{"index.lock", "scratch.lock"} {
		_ = os.Remove(filepath.Join(s.dir, stale))
	}
	return s, func() { filelock.Release(s.lock) }, nil
}

// Borrowing returns a store that also reads another's objects.
func (s Store) Borrowing(other Store) Store {
	return s.with("GIT_ALTERNATE_OBJECT_DIRECTORIES=" + other.Objects())
}

func (s Store) with(env ...string) Store {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s Store) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	// With a fixed author and time, equal files make equal points.
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_DIR=" + s.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_DATE=@0 +0000", "GIT_COMMITTER_DATE=@0 +0000"}, s.env...)
	cmd.Dir = s.dir
	for _, variable := range s.env {
		if root, ok := strings.CutPrefix(variable, "GIT_WORK_TREE="); ok {
			cmd.Dir = root
		}
	}
	if s.lock != nil { // if we are killed, whoever comes next waits for git
		cmd.ExtraFiles = []*os.File{s.lock}
	}
	return cmd
}

// run returns git's warnings.
func run(cmd *exec.Cmd, stdin string, stdout io.Writer) (warnings string, err error) {
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Run(); err != nil {
		if said := strings.Fields(strings.TrimPrefix(stderr.String(), "fatal: ")); len(said) > 0 {
			return "", errors.New("git: " + strings.Join(said[:min(len(said), 60)], " "))
		}
		return "", fmt.Errorf("git: %w", err)
	}
	return stderr.String(), nil
}

func output(cmd *exec.Cmd, stdin string) (string, error) {
	var out strings.Builder
	_, err := run(cmd, stdin, &out)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (s Store) git(ctx context.Context, stdin string, args ...string) (string, error) {
	return output(s.command(ctx, args...), stdin)
}

// records splits the output of a command given -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// Notes are what a side says of the files that its tree lacks.
type Notes struct {
	// Large has a stamp, which changes with the file, for each one over MaxFile and, with a final slash, each submodule.
	Large map[string]string `json:",omitempty"`
	// Ignored and Nested (repositories) name files, and folders with a final slash. So does Ignored those that could not be read.
	Ignored []string `json:",omitempty"`
	Nested  []string `json:",omitempty"`
}

const notesMark = "operator-notes "

// Commit makes a side of a tree.
func (s Store) Commit(ctx context.Context, tree string, notes Notes) (string, error) {
	text, err := json.Marshal(notes)
	if err != nil {
		return "", err
	}
	return s.git(ctx, notesMark+string(text), "commit-tree", tree)
}

func (s Store) notes(ctx context.Context, side string) (notes Notes, err error) {
	commit, err := s.git(ctx, "", "cat-file", "commit", side)
	if _, text, ours := strings.Cut(commit, " 0 +0000\n\n"+notesMark); ours {
		err = json.Unmarshal([]byte(text), &notes)
	}
	return notes, err
}

// Tree returns the id of a side's tree.
func (s Store) Tree(ctx context.Context, side string) (string, error) {
	return s.git(ctx, "", "rev-parse", "--verify", side+"^{tree}")
}
