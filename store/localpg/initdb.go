package localpg

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const unfinishedPrefix = "unfinished-"

// dataVersion is the major version that wrote the data directory, or 0 if
// there is no data directory yet.
func (s *Server) dataVersion() (int, error) {
	if _, err := os.Lstat(s.DataDir()); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	text, err := os.ReadFile(s.place.path(dataName, "PG_VERSION"))
	version, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version <= 0 {
		return 0, fmt.Errorf("%s has no readable PG_VERSION; restore it from a backup, or move it aside to start with an empty database", s.DataDir())
	}
	return version, nil
}

// create builds the data directory under another name and renames it, so one
// that exists is always whole.
func (s *Server) create(ctx context.Context, bin string) error {
	fmt.Fprintf(s.progress, "Creating the database in %s\n", s.DataDir())
	entries, err := os.ReadDir(s.place.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinishedPrefix) {
			_ = os.RemoveAll(s.place.path(entry.Name()))
		}
	}
	// The name is new each time, as the initdb of a killed process may still be writing.
	unfinished := s.place.path(unfinishedPrefix + rand.Text())
	defer os.RemoveAll(unfinished)

	// Case-insensitive search beyond ASCII needs a UTF-8 ctype, and systems
	// differ in which they have. Byte-order collation survives libc upgrades.
	for _, ctype := range []string{"C.UTF-8", "en_US.UTF-8", "C"} {
		err = s.initdb(ctx, bin, unfinished, ctype)
		if err == nil || !strings.Contains(err.Error(), "locale") {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("cannot create the database in %s: %w; fix that, or set OPERATOR_DATABASE_URL", s.place.dir, err)
	}
	if err := os.Rename(unfinished, s.DataDir()); err != nil {
		return err
	}
	dir, err := os.Open(s.place.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (s *Server) initdb(ctx context.Context, bin, dir, ctype string) error {
	cmd := s.place.command(ctx, filepath.Join(bin, "initdb"), "--pgdata", s.place.inside(dir),
		"--username", role, "--auth-local=trust", "--auth-host=reject",
		"--encoding=UTF8", "--locale=C", "--lc-ctype="+ctype)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err := s.place.start(cmd); err != nil {
		return err
	}
	err := cmd.Wait()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return errors.New(complaint(stderr.String(), err))
	}
}

// complaint picks from a Postgres program's output the line that says why it failed.
func complaint(output string, exit error) string {
	for line := range strings.Lines(output) {
		for _, level := range []string{"FATAL:", "PANIC:", "error:"} {
			if _, text, ok := strings.Cut(line, level); ok {
				return strings.TrimSpace(text)
			}
		}
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(output), "\n"); first != "" {
		return first
	}
	return fmt.Sprint(exit)
}
