package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
)

// ReadFile implements driver.System.
func (b *Box) ReadFile(_ context.Context, path string) ([]byte, error) {
	real := RealPath(absolute(b.spec.Dir, path))
	if !within(b.spec.Dir, real) || !b.layout.shows(real) || b.secret(real) {
		return nil, fmt.Errorf("%s is outside what the sandbox shows of the working directory", path)
	}
	return tree("/").read(real, 16<<20)
}

// TempFile implements driver.System.
func (b *Box) TempFile(_ context.Context, name string, data []byte) (string, error) {
	name = filepath.Clean("/" + name)[1:]
	return filepath.Join(ownFiles, name), tree(filepath.Join(b.live, "files")).write(name, data)
}

// Files returns the driver.Files for a confined agent. What a driver reads may reach the
// agent, so a link or an import leads only to what the sandbox shows, or to the checkout's own settings and notes.
func (b *Box) Files() driver.Files { return files{b} }

type files struct{ *Box }

func (f files) permits(real string) bool {
	name, inCheckout := strings.CutPrefix(real, f.spec.Place.Checkout+"/")
	return !f.secret(real) && (f.layout.shows(real) || f.carrier.shows(real) ||
		inCheckout && (filepath.Ext(name) == ".md" || slices.ContainsFunc(strings.Split(name, "/"), isSettings)))
}

func (f files) Read(_ context.Context, path string) (file driver.File, err error) {
	if file.Real = RealPath(path); !f.permits(file.Real) {
		return driver.File{}, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	if info, err := identify(filepath.Dir(file.Real)); err != nil || !info.IsDir() || !exists(file.Real) {
		return driver.File{}, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	file.Data, err = tree("/").read(file.Real, 1<<20)
	return file, err
}

func (f files) List(ctx context.Context, dir string) ([]string, error) {
	paths, err := proc.LocalFiles{}.List(ctx, dir)
	return slices.DeleteFunc(paths, func(path string) bool { return !f.permits(RealPath(path)) }), err
}
