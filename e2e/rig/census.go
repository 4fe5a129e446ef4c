package rig

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// marker is inherited by every process that descends from one of the World's,
// which finds them even after they have detached.
func (w *World) marker() string { return "RIG_WORLD=" + w.root + "." }

// Processes returns the command lines, by process id, of the World's live
// processes and their descendants. The private Postgres is not among them.
func (w *World) Processes() map[int]string {
	found := map[int]string{}
	add := func(id, command string) {
		if pid, err := strconv.Atoi(id); err == nil {
			found[pid] = strings.TrimSpace(command)
		}
	}
	if runtime.GOOS == "darwin" {
		table, _ := exec.Command("ps", "-axEww", "-o", "pid=,command=").Output()
		for line := range strings.Lines(string(table)) {
			if id, command, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(command, w.marker()) {
				add(id, command)
			}
		}
		return found
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if env, _ := os.ReadFile(dir + "/environ"); bytes.Contains(env, []byte(w.marker())) {
			command, _ := os.ReadFile(dir + "/cmdline")
			add(filepath.Base(dir), strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return found
}

// Running reports whether one of the World's processes has a command line that
// starts with prefix, such as "sleep 600".
func (w *World) Running(prefix string) bool {
	for _, command := range w.Processes() {
		if strings.HasPrefix(command, prefix) {
			return true
		}
	}
	return false
}

// WaitNoProcess waits until all of the World's processes are gone.
func (w *World) WaitNoProcess() {
	w.tb.Helper()
	if !holds(func() bool { return len(w.Processes()) == 0 }) {
		w.tb.Fatalf("processes are left: %v", w.Processes())
	}
}

func (w *World) checkNoProcess() {
	if !w.tb.Failed() && !holds(func() bool { return len(w.Processes()) == 0 }) {
		w.tb.Errorf("processes were left behind: %v", w.Processes())
	}
	for pid := range w.Processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
