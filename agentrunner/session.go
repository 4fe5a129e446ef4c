package agentrunner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/agent"
	"operator/store"
)

// maxRetelling bounds the transcript that stands in for a session.
const maxRetelling = 256 << 10

// resume gives the agent the conversation so far: the branch's own session, a
// fork of its parent's or, where neither can be had, the transcript.
func (t *turn) resume(ctx context.Context, order *agent.Turn) error {
	source := t.Branch
	if source.SessionID == "" && len(t.Ancestors) > 0 && t.tool.Fork && t.Ancestors[0].Tool == source.Tool {
		source = t.Ancestors[0]
	}
	if source.SessionID == "" || !t.tool.Sessions {
		return t.retell(ctx, order)
	}
	// A forked session may refer to its ancestors' files, so those are restored too.
	for _, branch := range append([]store.Branch{t.Branch}, t.Ancestors...) {
		if branch.SessionID == "" || branch.Tool != t.Branch.Tool {
			continue
		}
		present, err := t.restore(ctx, branch)
		if err != nil {
			return fmt.Errorf("cannot restore the agent's session from its snapshot: %w", err)
		}
		if !present && branch.ID == source.ID {
			t.Emit(agent.Notice{Text: "The agent never saved its session, so it starts a new one and is given the transcript."})
			return t.retell(ctx, order)
		}
	}
	order.Session, order.Fork = sessionOf(source), source.ID != t.Branch.ID
	untold := *order
	order.Retell = func(ctx context.Context) (string, error) {
		retold := untold
		err := t.retell(ctx, &retold)
		return retold.Prompt, err
	}
	return nil
}

// retell adds the latest part of the transcript of the branch and its
// ancestors to the prompt, if the agent has said anything there.
func (t *turn) retell(ctx context.Context, order *agent.Turn) error {
	if t.Opening && len(t.Ancestors) == 0 {
		return nil
	}
	var text string
	spoke := false
	for _, branch := range append([]store.Branch{t.Branch}, t.Ancestors...) {
		for page := (store.Page{BranchID: branch.ID}); len(text) < maxRetelling; {
			var got store.Transcript
			if err := persist(ctx, func() (err error) {
				got, err = t.runner.store.Transcript(ctx, t.Run.ID, page)
				return err
			}); err != nil {
				return err
			}
			items := slices.DeleteFunc(got.Items, func(item store.Item) bool { return item.TurnID == t.Turn.ID || item.TurnID == "" })
			spoke = spoke || slices.ContainsFunc(items, func(item store.Item) bool { return item.Type == store.EventMessage || item.Type == store.EventResult })
			if text, page.Before = store.Markdown(items)+text, got.Older; got.Older == 0 {
				break
			}
		}
	}
	if len(text) >= maxRetelling {
		text = "[the earlier part is left out]\n" + strings.ToValidUTF8(text[len(text)-maxRetelling:], "")
		t.Emit(agent.Notice{Text: "The agent is given only the last 256 KiB of the conversation, which is the limit for a transcript."})
	}
	if spoke {
		order.Prompt += store.ContextRule + "You are taking over this conversation:\n\n<conversation>\n" + text + "</conversation>"
	}
	return nil
}

func sessionOf(branch store.Branch) agent.Session {
	return agent.Session{ID: branch.SessionID, File: branch.SessionFile}
}

// sessionStarted records the agent's session. The recorder's lock is held.
func (t *turn) sessionStarted(e agent.SessionStarted) {
	st, life := t.runner.store, t.runner.life
	if e.Session == sessionOf(t.Branch) && (e.Model == "" || e.Model == t.Branch.ModelUsed) {
		return
	}
	if e.Session.ID != t.Branch.SessionID {
		t.Branch.SnapshotSize, t.Branch.SnapshotHash = 0, ""
	}
	t.Branch.SessionID, t.Branch.SessionFile, t.Branch.ModelUsed = e.Session.ID, e.Session.File, e.Model
	report(life, "record a session", persist(life, func() error { return st.SaveSession(life, t.Turn, e.Session.ID, e.Session.File, e.Model) }))
}

// readSession returns the path and content of a branch's session file. The
// path is empty if it cannot be located, and the content if it is missing.
func (t *turn) readSession(branch store.Branch) (path string, data []byte, err error) {
	if t.keeper == nil || branch.SessionID == "" {
		return "", nil, nil
	}
	path, err = t.keeper.SessionFile(agent.Turn{Tool: branch.Tool, Dir: t.dir, Session: sessionOf(branch)}, os.Getenv)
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
		return len(data) > 0, t.storeTail(branch, data)
	}
	var snapshot []byte
	if err := persist(ctx, func() (err error) {
		snapshot, err = t.runner.store.Snapshot(ctx, branch.ID)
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
	return true, replaceFile(filepath.Dir(path), filepath.Base(path), private, snapshot)
}

// saveSnapshot stores what the agent added to its session file. A failure is
// only reported: the next turn compares the two again.
func (t *turn) saveSnapshot() {
	t.mu.Lock()
	branch := t.Branch
	t.mu.Unlock()
	_, data, err := t.readSession(branch)
	if err == nil && len(data) > 0 {
		if !extendsSnapshot(data, branch) {
			branch.SnapshotSize = 0
		}
		err = t.storeTail(branch, data)
	}
	if err != nil {
		t.Emit(agent.Notice{Text: "The agent's session could not be snapshotted: " + err.Error()})
	}
}

func (t *turn) storeTail(branch store.Branch, data []byte) error {
	if int64(len(data)) == branch.SnapshotSize {
		return nil
	}
	st, life, hash := t.runner.store, t.runner.life, hashOf(data)
	err := persist(life, func() error {
		return st.SaveSnapshot(life, t.Turn, branch.ID, branch.SnapshotSize, data[branch.SnapshotSize:], hash)
	})
	if err == nil && branch.ID == t.Branch.ID {
		t.Branch.SnapshotSize, t.Branch.SnapshotHash = int64(len(data)), hash
	}
	return err
}

func extendsSnapshot(data []byte, branch store.Branch) bool {
	return branch.SnapshotSize == 0 || int64(len(data)) >= branch.SnapshotSize && hashOf(data[:branch.SnapshotSize]) == branch.SnapshotHash
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
