package faults

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// inOwnMounts runs a test again in a mount namespace, whose disks go with it, and reports whether this is that run.
func inOwnMounts(t *testing.T) bool {
	const variable = "FAULTS_OWN_MOUNTS"
	if os.Getenv(variable) != "" {
		return true
	}
	if output, err := exec.Command("unshare", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("a mount namespace is not permitted here: %v: %s", err, output)
	}
	again := exec.Command("unshare", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"=1", "OPERATOR_TEST_BINARY="+rig.Binary(t))
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func TestDiskFullUnderPrivatePostgres(t *testing.T) {
	if t.Parallel(); !inOwnMounts(t) {
		return
	}
	root := t.TempDir()
	must(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=320m,mode=700", "small", root).Run())
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", root).Run() })
	w := rig.New(t, rig.PrivatePostgres(), rig.Config("[llm]\nclaude.path = \"/none\"\ncodex.path = \"/none\"\ngemini.path = \"/none\"\n"))
	w.State = filepath.Join(root, "state")
	w.Setenv("OPERATOR_HOME", w.State)
	filler, err := os.Create(filepath.Join(root, "filler"))
	must(t, err)
	defer filler.Close()
	fillUpTo := func(left uint64) {
		// The amount is fixed first, or the filler would take the reserve that the studio frees meanwhile.
		var disk syscall.Statfs_t
		must(t, syscall.Statfs(root, &disk))
		for block, rest := make([]byte, 1<<20), int64(disk.Bavail*uint64(disk.Bsize)-left); rest > 0; rest -= int64(len(block)) {
			_, _ = filler.Write(block[:min(rest, int64(len(block)))]) // Postgres may have taken the last of it
		}
	}
	studio := w.Studio()
	says := func(status, doctorsExit int, words string) {
		t.Helper()
		if health := studio.Get("/healthz"); health.Status != status || !strings.Contains(health.Body, words) {
			t.Errorf("/healthz answered %d: %s", health.Status, health.Body)
		}
		if banner := studio.Get("/fleet").Find("#trouble:not([hidden])").Text(); !strings.Contains(banner, words) {
			t.Errorf("the banner says %q", banner)
		}
		w.Run("monitor").Want(0, words)
		w.Run("doctor").Want(doctorsExit, words)
		studio.Expect(words)
	}
	old := studio.Submit("Reply with exactly: old")
	w.WaitStatus(old, store.Completed)
	live := studio.Submit("run: touch started; until [ -e go ]; do sleep 0.05; done; seq 9000", "permissions", "all")
	rig.Eventually(t, "the command", func() bool { return w.Exists("started") })
	if health := studio.Get("/healthz").Body; health != "ok\n" {
		t.Errorf("with room, /healthz says %s", health)
	}

	fillUpTo(50 << 20)
	says(http.StatusOK, 0, "is nearly full")

	fillUpTo(0)
	says(http.StatusServiceUnavailable, 1, "is full")
	queued := studio.Submit("Reply with exactly: later")
	w.Write("go", "")
	w.WaitStatus(live, store.Completed)
	if !strings.Contains(w.Transcript(live), "\n1000\n") {
		t.Error("the live turn's output was not stored")
	}

	// Whatever fills the disk has taken the first reserve too.
	fillUpTo(0)
	studio.Act("/runs/" + old + "/delete")
	if status := w.RunState(queued).Run.Status; status != store.Queued {
		t.Errorf("a run that was sent to a full disk is %s", status)
	}

	must(t, filler.Truncate(0))
	w.WaitStatus(queued, store.Completed)
	studio.Expect("has room again")
	studio.Stop().Want(0)
}
