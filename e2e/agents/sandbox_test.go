//go:build linux

package agents

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/e2e/mock"
	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

// The boundary itself is tested in package sandbox. This is how agents, turns and cards meet it.
func TestSandbox(t *testing.T) {
	t.Parallel()
	tools := withGemini("claude", "codex", "myagent", "script")
	if soak {
		tools = append(tools, "opencode")
	}
	w, studio := sandboxWorld(t, tools...)
	for i, tool := range tools {
		for j, worktree := range []string{"true", "false"} {
			if soak || j == i%2 {
				scenario(t, w, studio, tool, "works, worktree="+worktree, func(u *user) { worksWithNoCard(u, worktree, soak || tool == "claude") })
			}
		}
	}
	scenario(t, w, studio, "demo", "hosts", asksOnceForAHost)
	scenario(t, w, studio, "demo", "unattended", confinesUnattendedWork)
	scenario(t, w, studio, "demo", "modes", entersAndLeavesTheSandbox)
	scenario(t, w, studio, "claude", "conversation", conversesInTheSandbox)
}

func TestSandboxForAnOrdinaryUser(t *testing.T) {
	soakOnly(t)
	pinned.AsOrdinaryUser(t, "^TestSandbox$", "OPERATOR_TEST_BINARY="+rig.Binary(t))
}

// sandboxWorld has Go installed in its home directory, and a proxy of the user's own.
func sandboxWorld(t *testing.T, tools ...string) (*rig.World, *rig.Studio) {
	w := newWorld(t, "[llm]\nmax_concurrent = 32", tools...)
	w.Write(w.ConfigDir+"/tools/myagent.json", `{"tool_name": "myagent", "protocol": "acp", "command_template": "operator demo-agent", "detection": {"program": "operator"}}`)
	w.Write(w.ConfigDir+"/tools/script.json", `{"tool_name": "script", "command_template": "sh -e {{prompt_file}} 2>&1", "detection": {"program": "sh"}}`)
	w.Write(w.Home+"/.ssh/key", "SECRET")
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	parts := "VERSION go.env bin/go pkg/tool/*/compile"
	if soak && len(tools) > 0 {
		parts = "VERSION go.env bin pkg src lib"
	}
	w.Shell(fmt.Sprintf(`mkdir -p ~/sdk/go/src; cd '%s' && cp -r --parents %s ~/sdk/go && chmod -R u+w ~/sdk`, strings.TrimSpace(string(root)), parts)).Want(0)
	w.Setenv("PATH", w.Home+"/sdk/go/bin:"+w.Getenv("PATH"))
	w.Setenv("HTTP_PROXY", mock.StartRegistry(t))
	w.Setenv("NO_PROXY", "127.0.0.1")
	studio := w.Studio()
	needSandbox(t, w)
	return w, studio
}

// needSandbox skips a test, or fails it when CI=true, unless the world's runner finds that the sandbox works.
func needSandbox(t *testing.T, w *rig.World) {
	var probe store.SandboxHealth
	rig.Eventually(t, "the probe", func() bool {
		m, _ := w.Store().Machine(t.Context(), store.DefaultMachine)
		probe = m.Sandbox
		return probe.Checked
	})
	if !probe.Works() && os.Getenv("CI") == "true" {
		t.Fatal(probe.Problem)
	} else if !probe.Works() {
		t.Skip(probe.Problem)
	}
}

// output is what a run's commands, or its text tool, have printed.
func (r run) output() (text string) {
	for _, item := range append(r.items(transcript.EventResult), r.items(transcript.EventMessage)...) {
		text += item.Text + "\n"
	}
	return text
}

func (r run) notices() (text string) {
	for _, item := range r.items(transcript.EventNotice) {
		text += item.Text + "\n"
	}
	return text
}

func (r run) workspace() string {
	if tree := r.state().Worktree; tree != nil {
		return tree.Path
	}
	return r.dir
}

func worksWithNoCard(u *user, worktree string, toolchains bool) {
	u.write(".gitignore", ".env*\nnode_modules\n")
	u.write(".claude/settings.json", `{"permissions": {"deny": ["Read(./.env)"]},
		"sandbox": {"enabled": true, "failIfUnavailable": true, "filesystem": {"denyRead": ["./.env.local"]}}}`)
	// By this and the settings above, Codex and Claude Code would start sandboxes of their own, which cannot work inside ours.
	u.write(".codex/config.toml", "default_permissions = 'p'\n[permissions.p]\nextends = ':workspace'\n[permissions.p.filesystem.':workspace_roots']\n'.envrc' = 'deny'\n")
	u.write("go.mod", "module app\n\ngo 1.21\n\nrequire example.test/greet v1.0.0\n")
	u.write("app.go", "package app\n\nimport \"example.test/greet\"\n\nconst Word = greet.Word\n")
	u.write("app_test.go", "package app\n\nimport \"testing\"\n\nfunc TestWord(t *testing.T) {\n\tif Word != \"hello\" {\n\t\tt.Fail()\n\t}\n}\n")
	u.write("package.json", `{"dependencies": {"greet": "1.0.0"}, "scripts": {"test": "node node_modules/greet"}}`)
	// Compiling the standard library for a test takes long, so one of the soak's runs does.
	verb := map[bool]string{false: "build", true: "test -vet=off"}[soak && u.tool == "claude" && worktree == "true"]
	u.write("build.sh", `set -e; export GOPROXY=http://registry.test GONOSUMDB=* GOFLAGS='-mod=mod -modcacherw' GOTOOLCHAIN=local npm_config_offline=false npm_config_registry=http://registry.test
		go `+verb+` . 2>&1; go env GOROOT; rm -rf node_modules; npm install --prefer-offline --no-audit --no-fund --no-update-notifier; npm test --no-update-notifier`)
	u.commit()
	u.write(".env", "SECRET")
	u.write(".envrc", "SECRET")
	u.write(".env.local", "SECRET")
	u.operator("project", "rules", "add", "fetch:registry.test")
	script := func(steps ...string) string {
		if u.tool == "script" {
			return strings.NewReplacer("write: new.txt ", "echo >new.txt ", "run: ", "").Replace(lines(steps...))
		}
		return lines(steps...)
	}
	build := "run: true"
	if toolchains {
		build = "run: sh build.sh"
	}
	r := u.start(script("write: new.txt first", build, "run: git add -A && git commit -qm Work",
		`run: cat ~/.ssh/key .e* 2>/dev/null || echo "token=$OPERATOR_TOKEN$DATABASE_URL."`), "permissions", "sandbox", "worktree", worktree)
	// On a busy machine that compiling outlasts the rig's patience.
	for limit := time.Now().Add(10 * time.Minute); verb != "build" && !r.state().Run.Status.Ended() && time.Now().Before(limit); {
		time.Sleep(100 * time.Millisecond)
	}
	r.ends(store.Completed)
	contains(u, r.output(), "token=.")
	lacks(u, r.output(), "SECRET")
	lacks(u, r.notices(), "could not")
	equal(u, "the last commit", u.world.Git("-C", r.workspace(), "log", "-1", "--format=%s"), "Work")
	equal(u, "the committed file", u.world.Git("-C", r.workspace(), "show", "HEAD:new.txt"), "first")
	equal(u, "what is not committed", u.world.Git("-C", r.workspace(), "status", "--short"), "")
	equal(u, "other deciders", strings.NewReplacer("allowed by mode sandbox", "", "allowed by rule fetch:registry.test", "", ", ", "").Replace(r.record()), "")
	if toolchains {
		contains(u, r.output(), u.world.Home+"/sdk/go", "hello from npm")
		contains(u, r.notices(), "Hosts reached from the sandbox: registry.test.")
		// Another run of the project finds the caches, and so needs no host.
		again := u.start(script(build), "permissions", "sandbox", "worktree", worktree)
		again.ends(store.Completed)
		contains(u, again.output(), "hello from npm")
		lacks(u, again.output()+again.notices(), "registry.test.")
	}
	if u.tool == "script" {
		return
	}
	// The session resumes, with no mode named, in a new sandbox.
	contains(u, r.send(lines("history", "The second prompt")).answer(), "write: new.txt first")
	equal(u, "the second turn's mode", r.turns()[1].Permissions, store.ModeSandbox)
	lacks(u, r.notices(), "transcript")
	if u.tool == "claude" || soak && u.tool != "myagent" && u.tool != "opencode" {
		// Outside, it is found where a terminal would look.
		for _, dir := range []string{u.dir, r.workspace()} {
			u.world.Write(dir+"/.claude/settings.json", "{}")
		}
		contains(u, r.send("history", "permissions", "ask").answer(), "write: new.txt first", "The second prompt")
		lacks(u, r.notices(), "transcript")
	}
}

// get prints the page of a host, or the reason for a refusal.
func get(host string) string {
	return `perl -MIO::Socket -e '$s = IO::Socket::INET->new($ENV{http_proxy} =~ s,http://,,r); print $s "GET http://` + host + `/ HTTP/1.0\r\n\r\n"; print((<$s>)[-1])'`
}

func asksOnceForAHost(u *user) {
	r := u.start(lines("run: for i in 1 2 3; do "+get("one.test")+" & done; wait", "run: "+get("one.test"), "run: "+get("two.test"), "run: "+get("three.test")), "permissions", "sandbox")
	r.card("one.test", "While running: for i in 1 2 3").allow()
	r.card("two.test").deny("Use the mirror")
	r.card("three.test").allow("remember", "run")
	r.ends(store.Completed)
	results := r.items(transcript.EventResult)
	equal(u, "the parallel answers", strings.Count(results[0].Text, "this is one.test"), 3)
	contains(u, r.output(), "stopped the connection to two.test: it was not allowed. Use the mirror.", "this is three.test")
	contains(u, r.notices(), "Hosts reached from the sandbox: one.test, three.test.")

	// Once was for that turn only.
	r.send(lines("run: "+get("three.test"), "run: "+get("one.test")))
	r.card("one.test")
	r.stop()
}

func entersAndLeavesTheSandbox(u *user) {
	u.commit()
	const where = "run: echo sandbox=$OPERATOR_SANDBOX."
	r := u.start(where)
	waiting := r.card()
	u.post("/runs/"+r.id+"/permissions", "permissions", "sandbox")
	state := r.state()
	equal(u, "what holds, what comes, and the cards", fmt.Sprint(state.Mode(), " ", state.Run.Permissions, " ", len(state.Requests)), "ask sandbox 1")
	contains(u, r.notices(), "enters the sandbox with its next turn")
	waiting.allow()
	r.ends(store.Completed)
	contains(u, r.output(), "sandbox=.")

	r.send(lines(where, "run: mkdir -p deep/.claude; echo PLANTED >deep/.claude/settings.json; git init -q inner; touch /usr/new", "history")).ends(store.Completed)
	contains(u, r.output(), "sandbox=1.", "1. "+where)
	contains(u, r.notices(), "The sandbox stopped a write")

	// Not even Auto-allow runs anything outside before a person has seen those.
	r.send("run: touch outside", "permissions", "all").card("deep/.claude", "PLANTED", "inner/.git").deny("")
	contains(u, r.ends(store.Cancelled).Reason, "Nothing ran")
	u.wantNoFile("outside")
	other := u.start("run: touch outside", "permissions", "all")
	other.card("PLANTED").allow()
	other.ends(store.Completed)
	contains(u, r.send("history", "permissions", "all").answer(), "git init")
}

func confinesUnattendedWork(u *user) {
	u.write(".tickets/queue/TASK-1.md", "---\ntype: TASK\n---\n# Work\n\nrun: echo sandbox=$OPERATOR_SANDBOX. >where; git add where; git commit -qm Where\n")
	u.commit()
	u.operator("project", "set", "--permissions", "sandbox")
	u.operator("ticket", "work")
	equal(u, "the ticket's commit", u.world.Git("-C", u.dir, "log", "--all", "-1", "--format=%s", "--", "where"), "Where")

	// With a worktree, and with no way to the studio that would decide its cards.
	u.operator("schedule", "create", "--name", "confined", "--every", "1h", "--worktree", "demo",
		"run: echo sandbox=$OPERATOR_SANDBOX.; "+get(u.studio.Addr))
	fired := run{user: u, id: u.operator("schedule", "trigger", "confined").ID("run")}
	fired.ends(store.Completed)
	contains(u, fired.output(), "sandbox=1.", "is a local or private address")

	flow := u.start("Audit this", "kind", "flow", "save", "results")
	flow.ends(store.Completed)
	for _, turn := range flow.turns() {
		equal(u, "the mode of a flow's turn", turn.Permissions, store.ModeSandbox)
	}
	rig.Eventually(u, "the flow's results", func() bool { return u.world.Exists(u.path("results/" + store.SynthesisPath)) })

	u.write("hidden/key.md", "SECRET")
	u.start("run: rm -r .tickets/queue; ln -s ../hidden .tickets/queue").ends(store.Completed)
	listed := u.world.Run("ticket", "list", "--cwd", u.dir)
	contains(u, listed.Stdout+listed.Stderr, "is a link")
	lacks(u, listed.Stdout, "key")
}

func conversesInTheSandbox(u *user) {
	elsewhere := newUser(u.T, u.world, u.studio, "demo").start("Reply with exactly: another project")
	elsewhere.ends(store.Completed)
	login := filepath.Join(u.world.Home, ".claude", ".credentials.json")
	u.world.Write(login, `{"made": "up"}`)
	u.write("serve.pl", `use IO::Socket; $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5); $| = 1; print "serving\n";
		while ($c = $l->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nfrom inside"; close $c }`)
	u.write("sub/file", "")
	u.commit()
	r := u.start(lines(call("list_runs", "{}"), call("read_run", `{"run": %q}`, elsewhere.id), "run: cd sub && rm -rf *",
		`run: echo '{"made": "again"}' >$CLAUDE_CONFIG_DIR/.credentials.json`, `call: Bash {"command": "perl serve.pl", "run_in_background": true}`, "run: rm -rf ."),
		"kind", "operator", "permissions", "sandbox", "worktree", "true")
	r.card("rm -rf .").deny("")
	r.ends(store.Completed)
	contains(u, r.result(0), r.id)
	lacks(u, r.result(0), elsewhere.id)
	contains(u, r.output(), "sees no other")
	equal(u, "the folder was emptied", u.world.Exists(r.workspace()+"/sub/file"), false)
	contains(u, u.world.Read(login), "again")

	var state store.RunState
	rig.Eventually(u, "the server, and its task's output", func() bool {
		state = r.state()
		return len(state.Servers) == 1 && strings.Contains(state.Tasks[0].Output, "serving")
	})
	address, _ := url.Parse(state.Servers[0].URL)
	request, _ := http.NewRequest(http.MethodGet, "http://127.0.0.1:"+address.Port(), nil)
	request.Host = address.Host
	reply, err := u.studio.Client.Do(request)
	u.check(err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	equal(u, "the server's page", string(body), "from inside")

	u.post("/runs/"+r.id+"/permissions", "permissions", "ask")
	rig.Eventually(u, "the session to close", func() bool { return r.state().Run.Background == 0 })
	if reply, err := u.studio.Client.Do(request); err == nil {
		reply.Body.Close()
		u.Error("the server outlived its sandbox")
	}
}

func TestASandboxDiesWithItsRunnerAndLosesNoCommit(t *testing.T) {
	t.Parallel()
	w, studio := sandboxWorld(t)
	u := newUser(t, w, studio, "demo")
	u.commit()
	// The lock is free again only when the last process that holds it has gone.
	r := u.start("run: git commit -q --allow-empty -m Inside; exec 9>lock; flock 9; setsid sleep 600 & touch started; sleep 600", "permissions", "sandbox")
	rig.Eventually(t, "the command", func() bool { return w.Exists(u.path("started")) })
	studio.Kill()
	w.Shell(fmt.Sprintf("flock -w 60 %q true", u.path("lock"))).Want(0)
	lacks(t, w.Read("/proc/self/mountinfo"), w.State)
	equal(t, "the files", w.Git("-C", u.dir, "status", "--short", "--ignored"), "?? lock\n?? started")

	// With no bubblewrap there is no sandbox, and nothing in its place.
	path := w.Getenv("PATH")
	w.Write(w.Home+"/broken/bwrap", "#!/bin/sh\necho 'bwrap: not permitted' >&2; exit 1")
	w.Setenv("PATH", w.Home+"/broken:"+path)
	w.Run("agent", "demo", "run: touch ran", "--permissions", "sandbox").Want(2, "There is no sandbox", "bwrap: not permitted")
	equal(t, "it ran", w.Exists("ran"), false)
	w.Setenv("PATH", path)

	u.studio = studio.Restart()
	r.ends(store.Interrupted)
	r.send("Reply with exactly: outside", "permissions", "ask").ends(store.Completed)
	equal(t, "the last commit", w.Git("-C", u.dir, "log", "-1", "--format=%s"), "Inside")
	rig.Eventually(t, "the sweep", func() bool {
		left, _ := os.ReadDir(w.State + "/sandboxes/live")
		return len(left) == 0
	})
}
