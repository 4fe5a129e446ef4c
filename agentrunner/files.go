package agentrunner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The modes of what is written: Operator's own files, and those in a person's folder.
const (
	private fs.FileMode = 0o700
	byUmask fs.FileMode = 0o777
)

// checkWritable tries to write in dir or, if that does not exist yet, where it would be made.
func checkWritable(dir string) error {
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.MkdirTemp(dir, ".operator-")
	if err != nil {
		return errors.Unwrap(err)
	}
	return os.Remove(probe)
}

func replaceJSON[T any](dir, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(dir, name, private, append(data, '\n'))
}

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
