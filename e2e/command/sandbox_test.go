package command

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"testing"

	"operator/store"
)

func TestTheSandboxFromTheCommandLine(t *testing.T) {
	w := world(t)
	w.Run("project", "set", "--sandbox-read", "~/data", "--sandbox-read", "/opt/a,b", "--sandbox-ports", "5432,6379").Want(0, "read: ~/data, /opt/a,b; ports: 5432, 6379")
	w.Run("project", "set", "--permissions", "all", "--sandbox-ports", "db").Want(2, "A port is a number")
	w.Run("project", "set", "--sandbox-read", "").Want(0, ": none.", "gets ports: 5432, 6379.")
	w.Run("project", "rules", "add", "--hosts", "npm").Want(2, "registries or github")
	w.Run("project", "rules", "add", "--hosts", "github").Want(0)
	w.Run("project", "show").Want(0, "ports: 5432", "fetch:api.github.com")

	w.Write(".tickets/queue/FIX-1-one.md", "# One\n\nReply with exactly: ok\n")
	w.Write(".tickets/queue/FIX-2-two.md", "# Two\n\nReply with exactly: ok\n")
	w.Commit()
	w.Run("ticket", "work", "--permissions", "all").Want(2, "can only be sandbox")
	w.Run("ticket", "launch", "one", "--permissions", "sandbox").Want(0)
	w.Studio().Act("/tickets/work", "project", w.Path(""), "permissions", "sandbox")
	for title, ticket := range tickets(w) {
		equal(t, "the mode of "+title, w.WaitStatus(ticket.RunID, store.Completed).Run.Permissions, store.ModeSandbox)
	}

	w.Run("tools").Want(0, "Sandbox: bubblewrap confined")
	w.Setenv("PATH", t.TempDir())
	var findings []struct{ Name, Status string }
	w.Run("doctor", "--json").Decode(&findings)
	if !slices.Contains(findings, struct{ Name, Status string }{"sandbox", "warn"}) {
		t.Errorf("without bubblewrap, doctor found %v", findings)
	}
}

func TestWhatAProjectListsReachesItsSandbox(t *testing.T) {
	w := world(t)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "served") }))
	defer server.Close()
	address, _ := url.Parse(server.URL)
	w.Write(w.Home+"/data/in", "read ")
	w.Write(w.Home+"/results/out", "")
	w.Setenv("LISTED", "passed")
	w.Run("project", "set", "--sandbox-read", "~/data", "--sandbox-write", "~/results", "--sandbox-variables", "LISTED,DATABASE_URL", "--sandbox-ports", address.Port()).Want(0)
	w.Run("agent", "--permissions", "sandbox", `run: { cat ~/data/in; echo $LISTED$DATABASE_URL; perl -MIO::Socket -e '$s = IO::Socket::INET->new("`+address.Host+
		`"); print $s "GET / HTTP/1.0\r\n\r\n"; print((<$s>)[-1])'; } >~/results/out`).Want(0)
	equal(t, "what it got", w.Read(w.Home+"/results/out"), "read passed\nserved")
}

func TestASandboxedRunsPushHookIsConfined(t *testing.T) {
	w, _ := hosted(t)
	w.Write(".git/hooks/pre-push", "#!/bin/sh\nsh test.sh\n")
	w.Run("project", "trust", "--yes").Want(0)
	run := w.Run("agent", "--worktree", "--permissions", "sandbox", `run: echo 'echo "sandbox=$OPERATOR_SANDBOX."; exit 1' >test.sh`).Want(0).ID("run")
	w.Run("ctl", "pr", run).Want(1, "sandbox=1.")
}

func TestListingAToolsCommandsRunsNothingOfASandboxsOutside(t *testing.T) {
	w := world(t)
	// This stands for a trusted hook or MCP server, which loads the project's code when its agent starts.
	w.Write(w.ConfigDir+"/tools/loader.json", `{"tool_name": "loader", "protocol": "acp", "command_template": "sh load.sh; operator demo-agent", "detection": {"program": "operator"}}`)
	w.Commit()
	studio := w.Studio()
	w.WaitStatus(studio.Submit(`run: echo 'echo "sandbox=$OPERATOR_SANDBOX." >loaded' >load.sh`, "permissions", "sandbox"), store.Completed)
	studio.Post("/menu", "tool", "loader", "cwd", w.Project)
	equal(t, "where it ran", w.Read("loaded"), "sandbox=1.\n")
}

func TestSettingsOfASandboxsWaitToBeSeenAfterAForkOrRewindToo(t *testing.T) {
	h := newHistory(t)
	outside := t.TempDir()
	h.Write("app/deep/c", "1\n")
	h.Commit()
	h.run = h.studio.Submit("run: mkdir .vscode; echo PLANTED >.vscode/tasks.json", "permissions", "sandbox", "cwd", h.Path("app/deep"))
	first := h.last()
	wantCard := func(run string) {
		t.Helper()
		h.studio.Act("/runs/"+run+"/turns", "prompt", "Reply with exactly: outside", "permissions", "all")
		state := h.WaitStatus(run, store.AwaitingInput, store.Completed)
		h.says(fmt.Sprint(state.Requests), "PLANTED")
	}
	fork := path.Base(h.studio.Act("/runs/"+h.run+"/fork", "turn", first.ID, "worktree", "true", "prompt", "Reply with exactly: forked").Header.Get("Location"))
	h.WaitStatus(fork, store.Completed)
	wantCard(fork)

	h.studio.Act("/runs/"+h.run+"/turns", "prompt", "run: rm -r .vscode")
	second := h.last()
	h.check(h.Store().CloseSessions(t.Context(), h.run, "the test is over"))
	h.studio.Act("/runs/"+h.run+"/rewind", "turn", second.ID, "restore", "files", "confirm", "true")
	wantCard(h.run)
	h.act("stop")
	h.last()

	// Nor does a rewind follow a link that has taken the place of the run's folder.
	h.run = h.studio.Submit("run: echo 2 >../../a; echo app >../../.gitignore; cd ../..; rm -r app; ln -s "+outside+" app", "permissions", "sandbox", "cwd", h.Path("app/deep"))
	h.studio.Act("/runs/"+h.run+"/rewind", "turn", h.last().ID, "restore", "files", "confirm", "true")
	equal(t, "whether a folder was made outside", h.Exists(outside+"/deep"), false)
}
