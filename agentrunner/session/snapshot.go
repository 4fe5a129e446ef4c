package session

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"operator/agentrunner/driver"
	"operator/agentrunner/rundir"
	"operator/store"
)

func sessionOf(branch store.Branch) driver.Saved {
	return driver.Saved{ID: branch.SessionID, File: branch.SessionFile}
}

// sessionStarted records the agent's session. The recorder's lock is held.
func (t *turn) sessionStarted(e driver.SessionStarted) {
	st, life := t.service.store, t.service.life
	if e.Session == sessionOf(t.Branch) && (e.Model == "" || e.Model == t.Branch.ModelUsed) {
		return
	}
	if e.Session.ID != t.Branch.SessionID {
		t.Branch.SnapshotSize, t.Branch.SnapshotHash, t.Branch.TerminalCommand = 0, "", ""
	}
	t.Branch.SessionID, t.Branch.SessionFile, t.Branch.ModelUsed = e.Session.ID, e.Session.File, e.Model
	store.Report(life, "record a session", store.Persist(life, func() error { return st.SaveSession(life, t.Turn, e.Session.ID, e.Session.File, e.Model) }))
}

func (t *turn) file(branch store.Branch) sessionFile {
	return sessionFile{store: t.service.store, keeper: t.keeper, run: t.Run, branch: branch,
		spec: driver.Spec{Tool: branch.Tool, Dir: t.dir, Session: sessionOf(branch)}}
}

// readSession returns the path and content of a branch's session file. The
// path is empty if it cannot be located, and the content if it is missing.
func (t *turn) readSession(branch store.Branch) (path string, data []byte, err error) {
	if t.keeper == nil || branch.SessionID == "" {
		return "", nil, nil
	}
	path, err = t.keeper.SessionFile(t.file(branch).spec, t.tool.Getenv)
	if path == "" || err != nil {
		return "", nil, err
	}
	if data, err = os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return path, data, err
}

// restore makes a branch's session file and its snapshot agree, and reports whether there is a session to resume.
func (t *turn) restore(ctx context.Context, branch store.Branch) (present bool, err error) {
	path, data, err := t.readSession(branch)
	switch {
	case path == "" || err != nil:
		return true, err
	case branch.SnapshotGone:
		branch.SnapshotSize = 0
		fallthrough
	case extendsSnapshot(data, branch):
		_, err = t.grow(branch, data)
		return len(data) > 0, err
	}
	var snapshot []byte
	if err := store.Persist(ctx, func() (err error) {
		snapshot, err = t.service.store.Snapshot(ctx, branch.ID)
		return err
	}); err != nil {
		return false, err
	}
	if hashOf(snapshot) != branch.SnapshotHash {
		if branch.ID == t.Branch.ID {
			return false, errors.New("the snapshot is damaged, so this branch can no longer be resumed")
		}
		return len(data) > 0, nil // an ancestor that has moved on since the claim
	}
	if len(data) > 0 && !slices.Equal(data, snapshot[:min(len(data), len(snapshot))]) {
		if err := os.Rename(path, path+".replaced"); err != nil {
			return false, err
		}
	}
	return true, rundir.WritePrivate(filepath.Dir(path), filepath.Base(path), snapshot)
}

// movedOn reports whether the session file has changed under the open session, or
// gained turns that its process does not know. It records those.
func (t *turn) movedOn() bool {
	t.session.box.sessionOut(t, t.Branch)
	path, data, err := t.readSession(t.Branch)
	if path == "" || err != nil {
		return false
	}
	if !extendsSnapshot(data, t.Branch) {
		return true
	}
	wentOn, err := t.grow(t.Branch, data)
	return wentOn || err != nil || t.session.basis.overtaken
}

// saveSnapshot stores what the agent added to its session file during the turn.
// A failure loses nothing, since the next opening compares the two again.
func (t *turn) saveSnapshot() error {
	if t.session.agent == nil { // whatever the file has gained is not this turn's
		t.session.saveLateLines()
		return nil
	}
	t.mu.Lock()
	branch := t.Branch
	t.mu.Unlock()
	if t.place.Root != "" {
		t.Branch.TerminalCommand = t.service.noteCommand(t.tool, t.file(branch))
	}
	t.session.box.sessionOut(t, branch)
	_, data, err := t.readSession(branch)
	if err != nil || len(data) == 0 {
		return err
	}
	if !extendsSnapshot(data, branch) {
		branch.SnapshotSize = 0
	}
	if int64(len(data)) == branch.SnapshotSize {
		return nil
	}
	st, life, hash := t.service.store, t.service.life, hashOf(data)
	err = store.Persist(life, func() error {
		return st.SaveSnapshot(life, t.Turn.Hold(), branch.ID, branch.SnapshotSize, data[branch.SnapshotSize:], hash)
	})
	if err == nil {
		t.Branch.SnapshotSize, t.Branch.SnapshotHash = int64(len(data)), hash
	}
	return err
}

// saveLateLines stores what a session's file has gained between turns. One that was cut
// or replaced meanwhile is not the agent's doing, and the snapshot stays. The baton is held.
func (s *session) saveLateLines() {
	t := s.last
	s.box.sessionOut(t, t.Branch)
	if _, data, err := t.readSession(t.Branch); err == nil && extendsSnapshot(data, t.Branch) {
		wentOn, err := t.grow(t.Branch, data)
		s.basis.overtaken = s.basis.overtaken || wentOn
		store.Report(t.service.life, "store a snapshot", err)
	}
}

// grow stores what a file has gained outside a turn, and reports whether that has turns from a terminal.
func (t *turn) grow(branch store.Branch, data []byte) (wentOn bool, err error) {
	branch, wentOn, err = t.file(branch).grow(t.service.life, t.Turn.Hold(), data)
	if branch.ID == t.Branch.ID {
		t.Branch.SnapshotSize, t.Branch.SnapshotHash = branch.SnapshotSize, branch.SnapshotHash
	}
	return wentOn, err
}

func extendsSnapshot(data []byte, branch store.Branch) bool {
	return branch.SnapshotSize == 0 || int64(len(data)) >= branch.SnapshotSize && hashOf(data[:branch.SnapshotSize]) == branch.SnapshotHash
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
