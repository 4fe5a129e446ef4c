package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

// eraseScript removes the file of the session $2, whose name ends in $3, from Gemini's home $1.
const eraseScript = `sh -c 'for f in "$1"/.gemini/tmp/*/chats/session-*-"$3".jsonl; do ! grep -qsF "$2" "$f" || rm -f "$f"; done' sh`

func (g *gemini) erase(ctx context.Context, id string) {
	for _, id := range []string{id, g.spare} {
		if uuid.Validate(id) == nil {
			_, _ = look(ctx, g.host, eraseScript, g.home.Path, id, id[:8])
		}
	}
}

func (*gemini) sessionFile(spec driver.Spec, getenv func(string) string) (string, error) {
	if uuid.Validate(spec.Session.ID) != nil {
		return "", nil
	}
	home := cmp.Or(getenv("GEMINI_CLI_HOME"), getenv("HOME"))
	if home == "" {
		return "", errors.New("cannot find Gemini's sessions; set HOME")
	}
	root := filepath.Join(home, ".gemini")
	chats := filepath.Join(root, "tmp", geminiSlug(root, spec.Dir), "chats")
	suffix := "-" + spec.Session.ID[:8] + ".jsonl"
	return cmp.Or(wire.Find(chats, "session-*"+suffix), filepath.Join(chats, "session-restored"+suffix)), nil
}

// geminiSlug returns the name of the folder in which Gemini keeps, or will
// keep, a directory's sessions. It loads a session from no other, and goes by
// the directory as it was given, symlinks included.
func geminiSlug(root, dir string) string {
	var registry struct{ Projects map[string]string }
	if data, err := readSmall(filepath.Join(root, "projects.json")); err == nil {
		_ = json.Unmarshal(data, &registry)
	}
	if slug := registry.Projects[dir]; filepath.IsLocal(slug) {
		return slug
	}
	taken := slices.Collect(maps.Values(registry.Projects))
	base := cmp.Or(strings.Trim(notSlug.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-"), "project")
	for n, slug := 1, base; ; n, slug = n+1, fmt.Sprintf("%s-%d", base, n) {
		owner, err := readSmall(filepath.Join(root, "tmp", slug, ".project_root"))
		if !slices.Contains(taken, slug) && (err != nil || strings.TrimSpace(string(owner)) == dir) {
			return slug
		}
	}
}

// readSmall neither waits nor reads without end, whatever a confined agent has put in a file's place.
func readSmall(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return io.ReadAll(io.LimitReader(file, 4<<20))
}
