package rundir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The modes of what is written: Operator's own files, and those in a person's folder.
const (
	private fs.FileMode = 0o700
	byUmask fs.FileMode = 0o777
)

func replaceJSON[T any](dir, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(dir, name, private, append(data, '\n'))
}

// WritePrivate replaces a file of Operator's own below dir, whole or not at all.
func WritePrivate(dir, name string, data []byte) error { return replaceFile(dir, name, private, data) }

// replaceFile writes a file below dir, unless it already has this content.
func replaceFile(dir, name string, mode fs.FileMode, data []byte) error {
	path := filepath.Join(dir, name)
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() == int64(len(data)) {
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
			return nil
		}
	}
	return writeAtomically(dir, name, mode, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// writeAtomically follows no link out of dir, which may be inside a repository.
func writeAtomically(dir, name string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return writeIn(root, name, mode, write)
}

// replaceWithoutLinks writes a file in a folder where a sandbox may be planting links, and follows none.
func replaceWithoutLinks(path string, data []byte) error {
	root, err := os.OpenRoot("/")
	for name := range strings.FieldsFuncSeq(filepath.Dir(path), func(r rune) bool { return r == '/' }) {
		if err != nil {
			return err
		}
		parent := root
		_ = parent.Mkdir(name, byUmask)
		if root, err = parent.OpenRoot(name); err == nil {
			named, _ := parent.Lstat(name)
			if opened, _ := root.Stat("."); !os.SameFile(named, opened) {
				root.Close()
				err = fmt.Errorf("%s is reached by a link, which is not followed for a sandboxed run", path)
			}
		}
		parent.Close()
	}
	if err != nil {
		return err
	}
	return writeIn(root, filepath.Base(path), byUmask, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// writeIn closes root.
func writeIn(root *os.Root, name string, mode fs.FileMode, write func(io.Writer) error) error {
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), mode); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".tmp")
	_ = root.Remove(temp) // left by a crash
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode&0o666)
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Close()); err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp)
	}
	return err
}
