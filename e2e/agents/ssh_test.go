package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/e2e/sshtest"
	"operator/store"
)

// The host shares this machine's disk, but has its own HOME and PATH. The CLIs
// are not installed locally, so they can only have run there.
func TestSSH(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[llm]\nmax_concurrent = 32")
	home := t.TempDir()
	w.Write(home+"/.local/bin/operator", "#!/bin/sh\nexec '"+rig.Binary(t)+"' \"$@\"")
	w.Write(home+"/.local/bin/there", "#!/bin/sh\necho \"$HOME $PWD $1\"")
	w.Write(home+"/work/.keep", "")
	host := sshtest.Start(t, append(pinned.Env(t, home, w.Mock.URL, "claude", "codex"), "GORACE="+w.Getenv("GORACE")))

	w.Setenv("PATH", host.Bin+":"+w.Getenv("PATH"))
	config := filepath.Join(w.ConfigDir, "config.toml")
	w.Write(config, w.Read(config)+fmt.Sprintf("\n[hosts.box]\nssh = %q\nworkdir = '~/work'\n[hosts.stranger]\nssh = %q\n", host.Destination, sshtest.Untrusted))
	w.Write(w.ConfigDir+"/tools/there.json", `{"tool_name": "there", "command_template": "there \"$(cat {{prompt_file}})\""}`)
	w.Write(w.ConfigDir+"/tools/nowhere.json", `{"tool_name": "nowhere", "command_template": "nowhere"}`)
	studio := w.Studio()

	// This cuts every connection, so it runs alone.
	t.Run("claude/dropped connection", func(t *testing.T) {
		r := newUser(t, w, studio, "claude").start("run: "+longCommand, "host", "box")
		pid := r.startLongCommand()
		host.Drop()
		contains(t, r.ends(store.Failed).Reason, "SSH connection lost")
		rig.Eventually(t, "the command's end", func() bool { return gone(pid) })
		contains(t, r.send("history").answer(), longCommand)
	})
	for _, tool := range []string{"codex", "claude", "demo"} {
		scenario(t, w, studio, tool, "turns", worksOverSSH)
	}
	scenario(t, w, studio, "codex", "project", heedsTheProjectOverSSH)
	scenario(t, w, studio, "there", "command line", func(u *user) {
		work, err := filepath.EvalSymlinks(home + "/work")
		u.check(err)
		result := u.operator("agent", "--host", "box", "--permissions", "all", "there", awkward)
		equal(u, "the reply", strings.TrimSpace(result.Stdout), home+" "+work+" "+awkward)
	})
	scenario(t, w, studio, "demo", "composer", func(u *user) {
		u.write("deep/it's here.txt", "")
		contains(u, u.offers("@here", "host", "box"), "deep/it's here.txt")
		contains(u, u.offers("/", "host", "box"), "/status")
	})
	scenario(t, w, studio, "demo", "attachment", func(u *user) {
		u.write("large.log", strings.Repeat("\x00\xff\n", 1<<20))
		u.operator("agent", "--host", "box", "--cwd", u.dir, "--permissions", "all", "--attachment", "large.log", "demo",
			`run: for copy in "${TMPDIR:-/tmp}"/operator-*/file-given/*-large.log; do cmp "$copy" large.log && echo yes > same; done`)
		u.wantFile("same", "yes\n")
	})
	scenario(t, w, studio, "demo", "preflight", func(u *user) {
		contains(u, u.start("history", "host", "stranger").ends(store.Failed).Reason, "host unreachable", "Host key verification failed")
		contains(u, u.start("history", "host", "box", "tool", "nowhere").ends(store.Failed).Reason, "tool missing", "nowhere")
		u.check(os.Remove(u.dir))
		contains(u, u.start("history", "host", "box").ends(store.Failed).Reason, "directory missing", u.dir)
	})
}

func worksOverSSH(u *user) {
	r := u.start(lines("write: denied.txt text", "write: new.txt text", "run: "+longCommand), "host", "box", "permissions", "edits")
	r.card("denied.txt").deny("")
	r.card("new.txt", "text").allow()
	pid := r.startLongCommand()
	r.stop()
	equal(u, "the command is gone", gone(pid), true)
	u.wantNoFile("denied.txt")
	u.wantFile("new.txt", "text\n")

	r.send("slow: 600").watch("arrives", "watch")
	r.stop()
	contains(u, r.send("history").answer(), "1. write: denied.txt text", "2. slow: 600")
}
