package config

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func stateDir() (string, error) {
	dir, err := Path(cmp.Or(os.Getenv("OPERATOR_HOME"), "~/.operator"))
	if err != nil {
		return "", fmt.Errorf("cannot find the state directory: %w", err)
	}
	return dir, nil
}

// MakeStateDir creates the state directory, readable by its owner alone. It
// leaves the mode of one that is in use, which may be a folder like /tmp.
func (c Config) MakeStateDir() error {
	if err := os.MkdirAll(c.StateDir, 0o700); err != nil {
		return fmt.Errorf("cannot create the state directory (%w); set OPERATOR_HOME to a folder that you can write", err)
	}
	if entries, err := os.ReadDir(c.StateDir); err == nil && len(entries) == 0 {
		_ = os.Chmod(c.StateDir, 0o700) // fails for a volume that belongs to another user
	}
	return nil
}

// Token returns OPERATOR_TOKEN, or else the stored token, which it makes on first use.
func (c Config) Token() (string, error) {
	if token := strings.TrimSpace(os.Getenv("OPERATOR_TOKEN")); token != "" {
		return token, nil
	}
	path := filepath.Join(c.StateDir, "token")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createToken(path); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep the token (%w); set OPERATOR_HOME to a folder that you can write, or set OPERATOR_TOKEN", err)
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		return "", fmt.Errorf("%s is empty; delete it to get a new token", path)
	}
	return token, nil
}

// createToken links a finished file into place, so that processes that start
// together all read the same whole token.
func createToken(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".token-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = fmt.Fprintln(file, strings.ToLower(rand.Text()+rand.Text()))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// DefaultDir is where a run works unless it says otherwise: the current
// directory, or a scratch folder if that would hand an agent the whole home
// directory or, as under a service manager, the whole machine.
func (c Config) DefaultDir() (string, error) {
	dir, err := os.Getwd()
	if home, _ := os.UserHomeDir(); err == nil && dir != "/" && !sameFile(dir, home) {
		return dir, nil
	}
	dir = filepath.Join(c.StateDir, "scratch")
	return dir, os.MkdirAll(dir, 0o700)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
