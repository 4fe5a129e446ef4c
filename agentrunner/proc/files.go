package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"operator/agentrunner/driver"
)

// The limits of driver.Files.
const (
	maxSetupFile = 1 << 20
	maxListed    = 5000
)

func errTooLarge(path string) error { return fmt.Errorf("%s is larger than the limit of 1 MiB", path) }

func errTooMany(dir string) error {
	return fmt.Errorf("%s holds more than the limit of 5,000 files and folders", dir)
}

// LocalFiles is the driver.Files of this machine.
type LocalFiles struct{}

// Read implements driver.Files.
func (LocalFiles) Read(_ context.Context, path string) (file driver.File, err error) {
	if file.Real, err = filepath.EvalSymlinks(path); errors.Is(err, syscall.ENOTDIR) {
		return file, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	} else if err != nil {
		return file, err
	}
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	f, err := os.OpenFile(file.Real, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return file, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return file, errIrregular(path)
	}
	if file.Data, err = io.ReadAll(io.LimitReader(f, maxSetupFile+1)); len(file.Data) > maxSetupFile {
		return driver.File{Real: file.Real}, errTooLarge(path)
	}
	return file, err
}

// List implements driver.Files. The limit also ends a loop of links.
func (LocalFiles) List(_ context.Context, dir string) (paths []string, err error) {
	seen := 0
	for folders := []string{dir}; len(folders) > 0; folders = folders[1:] {
		entries, err := os.ReadDir(folders[0])
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		if seen += len(entries); seen > maxListed {
			return nil, errTooMany(dir)
		}
		for _, entry := range entries {
			path := filepath.Join(folders[0], entry.Name())
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				folders = append(folders, path)
			} else if err == nil {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}

// Files returns the driver.Files of the host.
func (s *SSH) Files() driver.Files { return remoteFiles{s} }

type remoteFiles struct{ *SSH }

func (s remoteFiles) Read(ctx context.Context, path string) (driver.File, error) {
	r, err := s.call(ctx, fmt.Sprintf(`f=%s; [ -e "$f" ] || exit 3; [ -f "$f" ] || exit 5
		real=$(realpath "$f" 2>/dev/null || readlink -f "$f") && printf '%%s\0' "$real" && head -c %d "$real"`, Quote(path), maxSetupFile+1))
	real, data, _ := strings.Cut(r.output, "\x00")
	switch {
	case err != nil:
		return driver.File{}, err
	case r.status == 3:
		return driver.File{}, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	case r.status == 5:
		return driver.File{}, errIrregular(path)
	case r.status != 0:
		return driver.File{}, fmt.Errorf("cannot read %s on %s: %.200s", path, s.destination, strings.TrimSpace(cmp.Or(data, real)))
	case len(data) > maxSetupFile:
		return driver.File{Real: real}, errTooLarge(path)
	}
	return driver.File{Real: real, Data: []byte(data)}, nil
}

func (s remoteFiles) List(ctx context.Context, dir string) ([]string, error) {
	r, err := s.call(ctx, fmt.Sprintf(`[ ! -d %s ] || find -L %[1]s -type f 2>/dev/null | head -n %d`, Quote(dir), maxListed+1))
	paths := strings.FieldsFunc(r.output, func(r rune) bool { return r == '\n' })
	if len(paths) > maxListed {
		return nil, errTooMany(dir)
	}
	slices.Sort(paths)
	return paths, err
}

// Roots returns the top of the git checkout or worktree that holds dir on the host,
// and that of the repository's own checkout. Outside git both are dir.
func (s *SSH) Roots(ctx context.Context, dir string) (root, checkout string, err error) {
	r, err := s.call(ctx, `cd -- `+Quote(dir)+` && git rev-parse --show-toplevel && cd "$(git rev-parse --git-common-dir)" && pwd -P`)
	root, common, _ := strings.Cut(strings.TrimSuffix(r.output, "\n"), "\n")
	if err != nil || r.status != 0 || !strings.HasPrefix(dir+"/", root+"/") {
		return dir, dir, err
	}
	if checkout, ok := strings.CutSuffix(common, "/.git"); ok {
		return root, checkout, nil
	}
	return root, root, nil
}
