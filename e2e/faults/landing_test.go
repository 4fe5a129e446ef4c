package faults

import (
	"bytes"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"operator/store"
)

// The runner loses its connection at each read that decides on the hooks, and at the commit that records the merge.
func TestMergeRidesOutCutConnections(t *testing.T) {
	busy(t)
	tr := newTrial(t)
	tr.Commit()
	hooked := filepath.Join(tr.Home, "hooked")
	tr.Write(".git/hooks/post-merge", "#!/bin/sh\necho ran >> "+hooked+"\n")
	tr.Run("project", "trust", "--yes").Want(0)
	tr.serve("--no-runner")
	relay := tr.relay()
	first := tr.runner(tr.World)
	run := tr.start("write: new text", "worktree", "true", "permissions", "all")
	tr.WaitStatus(run, store.Completed)
	first.Stop() // it has its statements prepared, and would not send their text again
	tr.runner(tr.World)

	var mu sync.Mutex
	var cuts atomic.Int64
	merged, seen := 0, map[string]bool{}
	relay.atMessage(func(m message) (cut bool) {
		mu.Lock()
		defer mu.Unlock()
		if bytes.Contains(m.data, []byte("SET state = 'merged'")) && !seen["merged"] {
			merged, seen["merged"] = m.backend, true
		}
		switch {
		case m.backend == merged && m.commits() && !m.toServer:
			cut = true
		case bytes.Contains(m.data, []byte("FROM projects")):
			cut, seen[string(m.data)] = !seen[string(m.data)], true
		}
		if cut {
			cuts.Add(1)
		}
		return cut
	})
	tr.act("/runs/" + run + "/merge")
	if tr.Read("new") != "text\n" || tr.Read(hooked) != "ran\n" || cuts.Load() < 2 {
		t.Errorf("after %d cuts the checkout has %q, and the hook wrote %q", cuts.Load(), tr.Read("new"), tr.Read(hooked))
	}
	tr.check()
}
