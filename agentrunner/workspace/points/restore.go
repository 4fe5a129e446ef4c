package points

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Plan returns the steps from the point now to an earlier side, by path. Where either
// did not see a file, a lack of it proves nothing, so that step is marked as left.
func (s Store) Plan(ctx context.Context, now, want string) ([]Step, error) {
	steps, err := s.Steps(ctx, now, want)
	have, haveErr := s.notes(ctx, now)
	had, hadErr := s.notes(ctx, want)
	if err := cmp.Or(err, haveErr, hadErr); err != nil {
		return nil, err
	}
	unseenNow, unseenThen := have.unseen(), had.unseen()
	for path, step := range steps {
		if why := unseenNow(path); why != "" && step.From == (File{}) {
			step.Left = "it is " + why
		} else if why := unseenThen(path); why != "" && step.To == (File{}) {
			step.Left = "it was " + why
		}
		steps[path] = step
	}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(have.Large)), slices.Collect(maps.Keys(had.Large))) {
		if _, listed := steps[path]; !listed && have.Large[path] != had.Large[path] {
			steps[path] = Step{Path: path, Left: fmt.Sprintf("files over %d MiB are not kept", MaxFile>>20)}
		}
	}
	for _, path := range slices.Concat(have.Nested, had.Nested) {
		if stamp := have.Large[path]; stamp == "" || stamp != had.Large[path] {
			steps[path] = Step{Path: path, Left: "it is a repository of its own"}
		}
	}
	return slices.SortedFunc(maps.Values(steps), func(a, b Step) int { return strings.Compare(a.Path, b.Path) }), nil
}

// Action says what a step does to its file.
func (step Step) Action() string {
	switch {
	case step.Left != "":
		return "leave"
	case step.To == File{}:
		return "delete"
	case step.From == File{}:
		return "bring back"
	}
	return "restore"
}

// read passes on the content that each step writes, by its index.
func (s Store) read(ctx context.Context, steps []Step, take func(i int, content io.Reader) error) error {
	var ids strings.Builder
	var wanted []int
	for i, step := range steps {
		if step.Left == "" && step.To != (File{}) {
			ids.WriteString(step.To.id + "\n")
			wanted = append(wanted, i)
		}
	}
	pipe, out := io.Pipe()
	defer pipe.Close()
	go func() {
		_, err := run(s.command(ctx, "cat-file", "--batch=%(objectsize)"), ids.String(), out)
		out.CloseWithError(err)
	}()
	batch := bufio.NewReader(pipe)
	for _, i := range wanted {
		var size int64
		header, err := batch.ReadString('\n')
		if _, scanErr := fmt.Sscanf(header, "%d\n", &size); err == nil && scanErr != nil {
			err = errors.New("its content is missing")
		}
		if err == nil {
			err = take(i, io.LimitReader(batch, size))
		}
		if err == nil {
			_, err = batch.Discard(1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", steps[i].Path, err)
		}
	}
	_, err := io.Copy(io.Discard, batch)
	return err
}

// Check reads all that the steps would write, and all that would undo them.
func (s Store) Check(ctx context.Context, steps []Step) error {
	steps = slices.Clone(steps)
	for _, step := range steps {
		steps = append(steps, Step{Path: step.Path, To: step.From, Left: step.Left})
	}
	return s.read(ctx, steps, func(_ int, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

// Restore takes the steps that Check has passed, each at one stroke. One that
// turns out to be impossible is marked as left, and the others go on.
func (s Store) Restore(ctx context.Context, dir string, steps []Step) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	leave := func(i int, err error) {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		if err != nil {
			steps[i].Left = err.Error()
		}
	}
	for i, step := range steps {
		if step.Action() == "delete" {
			leave(i, remove(root, step.Path))
		}
	}
	return s.read(ctx, steps, func(i int, content io.Reader) error {
		leave(i, put(root, steps[i], content))
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

// reachable refuses a path that leads through a link, or into a repository's own folder.
func reachable(root *os.Root, path string) error {
	for dir := path; dir != "."; dir = filepath.Dir(dir) {
		if !filepath.IsLocal(dir) || strings.EqualFold(filepath.Base(dir), ".git") {
			return errors.New("it is not a file of the workspace")
		}
		if info, err := root.Lstat(dir); dir != path && err == nil && !info.IsDir() {
			return fmt.Errorf("%s is no longer a folder", dir)
		}
	}
	return nil
}

// remove also takes away the folders that this leaves empty.
func remove(root *os.Root, path string) error {
	if err := reachable(root, path); err != nil {
		return err
	}
	if err := root.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := filepath.Dir(path); dir != "." && root.Remove(dir) == nil; dir = filepath.Dir(dir) {
	}
	return nil
}

func put(root *os.Root, step Step, content io.Reader) error {
	if err := reachable(root, step.Path); err != nil {
		return err
	}
	there, err := root.Lstat(step.Path)
	if err == nil && step.From == (File{}) && (!there.IsDir() || root.Remove(step.Path) != nil) {
		return errors.New("something that no restore point holds is in its place")
	}
	draft := filepath.Join(filepath.Dir(step.Path), draftName)
	if err := cmp.Or(root.MkdirAll(filepath.Dir(draft), 0o777), root.RemoveAll(draft)); err != nil {
		return err
	}
	if err = writeDraft(root, draft, step.To, content, there); err == nil {
		err = root.Rename(draft, step.Path)
	}
	if err != nil {
		_ = root.Remove(draft)
	}
	return err
}

// draftName is fixed, so that a repeat after a crash takes the draft away.
const draftName = ".operator-rewind"

// writeDraft keeps who may read the file that is there, which git does not record.
func writeDraft(root *os.Root, draft string, f File, content io.Reader, there fs.FileInfo) error {
	if f.mode == linkMode {
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), draft)
	}
	perm, replaces := fs.FileMode(0o666), there != nil && there.Mode().IsRegular()
	if replaces {
		perm = there.Mode().Perm() &^ 0o111
	}
	if f.mode == "100755" {
		perm |= perm & 0o444 >> 2
	}
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil && replaces {
		err = file.Chmod(perm)
	}
	return errors.Join(err, file.Close())
}
