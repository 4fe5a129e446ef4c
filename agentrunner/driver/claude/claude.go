// Package claude drives Claude Code over its stream-json protocol.
package claude

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// Driver is the driver.Driver, driver.Keeper and driver.Surveyor of Claude Code.
type Driver struct{}

var notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)

// SessionFile implements driver.Keeper. Claude Code resumes a session from any
// project's folder, so the name of the one to restore to need not be exact.
func (Driver) SessionFile(spec driver.Spec, getenv func(string) string) (string, error) {
	if uuid.Validate(spec.Session.ID) != nil {
		return "", nil
	}
	config := getenv("CLAUDE_CONFIG_DIR")
	if config == "" {
		if getenv("HOME") == "" {
			return "", errors.New("cannot find Claude Code's sessions; set HOME")
		}
		config = filepath.Join(getenv("HOME"), ".claude")
	}
	projects, name := filepath.Join(config, "projects"), spec.Session.ID+".jsonl"
	folder := notAlphanumeric.ReplaceAllString(wire.Resolved(spec.Dir), "-")
	usual := filepath.Join(projects, folder[:min(len(folder), 200)], name)
	if _, err := os.Stat(usual); err != nil {
		if found := wire.Find(projects, "*/"+name); found != "" {
			return found, nil
		}
	}
	return usual, nil
}

// failure explains why a turn failed, given the API's status if known.
func failure(tool string, status int, detail string) error {
	if strings.Contains(detail, "/login") {
		status = http.StatusUnauthorized
	}
	return wire.APIError(tool, "run `claude auth login`", status, detail)
}
