package session

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"reflect"
	"sync"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/project/locate"
	"operator/store"
	"operator/store/rule"
)

// basis is what a session was opened on. When any of it changes, the session is opened anew.
type basis struct {
	tool  *catalog.Tool
	dir   string
	place locate.Place
	// folder tells a local directory from one that has taken its path.
	folder os.FileInfo
	// trust is the digest of what was trusted, or empty.
	trust    string
	limits   []rule.Rule
	openings store.Openings
	read     *readings
	// overtaken is true once the session has gone on in a terminal.
	overtaken bool
}

// outdated says why a turn cannot use its branch's open session, if it cannot. It completes "because".
func (t *turn) outdated(ctx context.Context) string {
	s := t.session
	s.mu.Lock()
	spent := s.spent
	s.mu.Unlock()
	switch was := s.basis; {
	case spent:
		return "its process ended"
	case s.hold != t.Turn.Hold():
		return "its runner was declared dead"
	case !was.tool.Same(t.tool):
		return "its tool changed"
	case was.dir != t.dir || was.folder != nil && !os.SameFile(was.folder, t.folder()):
		return "its folder was replaced"
	case (s.box != nil) != t.confined():
		return "the run entered or left the sandbox"
	case s.box != nil && (!reflect.DeepEqual(was.openings, t.openings) || was.place != t.place || s.box.Outdated()):
		return "what its sandbox shows or hides changed"
	case was.trust != t.trust:
		return trustChanged
	case !reflect.DeepEqual(was.limits, t.policy.Limits):
		return "what the project forbids changed"
	case t.movedOn():
		return "its session went on elsewhere"
	// New instructions are not worth a dev server's life, and can wait for its end.
	case !s.hasTasks(nil) && t.prompted() && was.read.changed(ctx):
		return "the project's instructions changed"
	}
	return ""
}

func (t *turn) folder() (info os.FileInfo) {
	if t.Run.Host == "" {
		info, _ = os.Stat(t.dir)
	}
	return info
}

// readings is a driver.Files that remembers what a driver has found in the workspace.
type readings struct {
	workspace driver.Workspace

	mu    sync.Mutex
	found map[reading]string
}

type reading struct {
	path   string
	folder bool
}

func (r *readings) Read(ctx context.Context, path string) (driver.File, error) {
	file, err := r.workspace.Files.Read(ctx, path)
	r.note(reading{path, false}, fileDigest(file))
	return file, err
}

func (r *readings) List(ctx context.Context, dir string) ([]string, error) {
	paths, err := r.workspace.Files.List(ctx, dir)
	r.note(reading{dir, true}, fmt.Sprint(paths))
	return paths, err
}

func fileDigest(file driver.File) string { return fmt.Sprint(file.Real, sha256.Sum256(file.Data)) }

func (r *readings) note(what reading, digest string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.found[what]; !known && r.workspace.Holds(what.path) {
		r.found[what] = digest
	}
}

// changed reads everything again, and reports whether any of it differs.
func (r *readings) changed(ctx context.Context) bool {
	r.mu.Lock()
	was := maps.Clone(r.found)
	r.mu.Unlock()
	now := &readings{workspace: r.workspace, found: map[reading]string{}}
	for what := range was {
		if what.folder {
			_, _ = now.List(ctx, what.path)
		} else {
			_, _ = now.Read(ctx, what.path)
		}
	}
	return !maps.Equal(was, now.found)
}
