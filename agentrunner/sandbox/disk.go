package sandbox

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"operator/store/filelock"
)

// maxCopied bounds a file that is copied into or out of a sandbox.
const maxCopied = 1 << 30

func within(dir, path string) bool {
	return dir != "" && strings.HasPrefix(path, dir) && (len(path) == len(dir) || dir == "/" || path[len(dir)] == '/')
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RealPath resolves the links in as much of a path as exists.
func RealPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || !filepath.IsAbs(path) {
		return real
	}
	return filepath.Join(RealPath(filepath.Dir(path)), filepath.Base(path))
}

// held reports whether any process has a lock on a path.
func held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer filelock.Release(f)
	return filelock.Try(f, filelock.Exclusive) != nil
}

// removeAll also gets through folders that were made read-only.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// load reads a record of our own, which may not exist yet.
func load[T any](path string, record *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return ignoreMissing(err)
	}
	return json.Unmarshal(data, record)
}

func save[T any](path string, record T) error {
	data, err := json.Marshal(record)
	return cmp.Or(err, tree(filepath.Dir(path)).write(filepath.Base(path), data))
}

// tree is a folder whose content may be hostile. Nothing that is done through it leaves the folder or waits.
type tree string

func (t tree) in(do func(*os.Root) error) error {
	root, err := os.OpenRoot(string(t))
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

// read returns a regular file of up to limit bytes.
func (t tree) read(name string, limit int64) ([]byte, error) {
	f, err := openPlain(filepath.Join(string(t), name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a regular file of up to %d KiB", name, limit>>10)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

// write replaces a file in one step.
func (t tree) write(name string, data []byte) error {
	return t.in(func(root *os.Root) error {
		if err := makeFolders(root, filepath.Dir(name)); err != nil {
			return err
		}
		if info, err := root.Lstat(name); err == nil && info.IsDir() {
			_ = root.RemoveAll(name)
		}
		temporary := filepath.Join(filepath.Dir(name), "."+rand.Text())
		f, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err = cmp.Or(err, f.Close()); err == nil {
			err = root.Rename(temporary, name)
		}
		if err != nil {
			_ = root.Remove(temporary)
		}
		return err
	})
}

func (t tree) remove(name string) error {
	return t.in(func(root *os.Root) error { return root.RemoveAll(name) })
}

// makeFolders makes each part of a path a folder, whatever else it is now.
func makeFolders(root *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := makeFolders(root, filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		_ = root.Remove(name)
	}
	return root.MkdirAll(name, 0o700)
}
