// Package config works out Operator's settings and folders from config.toml and
// the environment, and keeps the access token.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"operator/store/alert"
)

// Config is every setting, after the environment has been applied over the file.
type Config struct {
	// Dir holds config.toml, tools/ and playbooks/. It need not exist.
	Dir string
	// StateDir is $OPERATOR_HOME as an absolute path.
	StateDir string

	Addr            string
	BaseURL         string
	Machine         string
	RequestTimeout  time.Duration
	DrainTimeout    time.Duration
	SessionIdle     time.Duration
	MaxIdleSessions int
	// Retention is zero to keep everything.
	Retention     time.Duration
	Tool          string
	MaxConcurrent int
	ToolPaths     map[string]string
	Allow         []string
	Hosts         map[string]Host
	Webhooks      map[string]alert.Webhook
	PushHosts     []string

	// Warnings name the keys that were ignored.
	Warnings []string
}

// Host is a [hosts.NAME] table.
type Host struct{ SSH, Workdir string }

func defaults() Config {
	return Config{
		Addr: "127.0.0.1:8765", Machine: "local", Tool: "claude", MaxConcurrent: 4,
		RequestTimeout: 10 * time.Minute, DrainTimeout: time.Minute, SessionIdle: 10 * time.Minute, MaxIdleSessions: 4,
		ToolPaths: map[string]string{}, Hosts: map[string]Host{},
	}
}

// Load reads the settings. With an error it still returns whatever could be
// read, so that a diagnosis can go on.
func Load() (Config, error) {
	c := defaults()
	var err error
	if c.StateDir, err = stateDir(); err != nil {
		return c, err
	}
	base, err := os.UserConfigDir()
	if err != nil {
		return c, fmt.Errorf("cannot find the config folder: %w; set HOME", err)
	}
	c.Dir = filepath.Join(base, "operator")
	err = cmp.Or(c.readFile(), c.readEnvironment())
	return c, err
}

// File is the path of config.toml.
func (c Config) File() string { return filepath.Join(c.Dir, "config.toml") }

func (c *Config) readEnvironment() error {
	for _, s := range settings {
		if text := strings.TrimSpace(os.Getenv(s.env)); s.env != "" && text != "" {
			if err := s.set(c, "", text); err != nil {
				return fmt.Errorf("%s: %w", s.env, err)
			}
		}
	}
	return nil
}

// Path returns a path as a person typed it, made absolute.
func Path(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("~ means nothing while HOME is unset; set HOME, or write the path out")
		}
		path = home + path[1:]
	}
	return filepath.Abs(path)
}
