package command

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestStartFailuresAreOneLineWithTheFix(t *testing.T) {
	w := world(t)
	fails := func(texts ...string) {
		t.Helper()
		r := w.Run("studio", "--no-open").Want(1, texts...)
		if equal(t, "the number of lines", strings.Count(r.Stdout+r.Stderr, "\n"), 1); strings.Contains(r.Stderr, "hunter2") {
			t.Errorf("the password is in %q", r.Stderr)
		}
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	w.Setenv("OPERATOR_ADDR", taken.Addr().String())
	fails(taken.Addr().String()+" is already in use", "--addr")
	w.Setenv("OPERATOR_ADDR", "127.0.0.1:0")

	w.Setenv("DATABASE_URL", "postgres://me:hunter2@/x?host="+w.Project)
	fails("cannot reach the database", "DATABASE_URL")
	w.Setenv("DATABASE_URL", w.DatabaseURL)

	w.Write("file", "")
	w.Setenv("OPERATOR_HOME", w.Path("file/state"))
	fails("state directory", "OPERATOR_HOME")
	w.Setenv("OPERATOR_HOME", w.State)

	w.Store()
	query(t, w, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)`)
	fails("newer than this operator")

	w.Write(filepath.Join(w.ConfigDir, "config.toml"), "[llm]\nmax_concurrent = \"many\"\n")
	fails("config.toml:2: llm.max_concurrent")
}

func TestFlagsBeatEnvironmentBeatsFile(t *testing.T) {
	w := world(t, rig.Config("machine = \"file\"\nshade = 1\n[llm]\nmax_concurrent = 2\n"))
	w.Runner().Stop().Want(0, "machine file, up to 2 turns", "config.toml:2: shade: unknown key")
	w.Setenv("OPERATOR_MACHINE", "env")
	w.Runner().Stop().Want(0, "machine env")
	w.Runner("--machine", "flag").Stop().Want(0, "machine flag")
}

func TestFirstStartNeedsNoSetUp(t *testing.T) {
	w := world(t, rig.PrivatePostgres())
	w.Setenv("OPERATOR_TOKEN", "")
	for _, opener := range []string{"xdg-open", "wslview", "open"} {
		w.Write(filepath.Join(w.Home, "bin", opener), "#!/bin/sh\necho \"$1\" > \"$HOME/opened\"\n")
	}
	w.Setenv("PATH", w.Home+"/bin:"+w.Getenv("PATH"))
	cmd := w.Command()
	cmd.Dir = w.Home
	plain := w.StartCommand(cmd)
	url := plain.Expect(`listening on (\S+)\n`)
	waitForFile(t, w, filepath.Join(w.Home, "opened"), url)

	w.Token = strings.TrimSpace(w.Run("token").Want(0).Stdout)
	second := w.Studio("--no-runner")
	run := second.Submit("Reply with exactly: hello")
	equal(t, "the default directory", reported(w, 0, "ctl", "status", run).Cwd, filepath.Join(w.State, "scratch"))
	w.Run("wait", run).Want(0)
	if info, err := os.Stat(w.State); err != nil || info.Mode().Perm()&0o066 != 0 {
		t.Errorf("the state directory is %v, %v", info.Mode(), err)
	}

	postmaster := filepath.Join(w.State, "postgres", "data", "postmaster.pid")
	first, _, _ := strings.Cut(w.Read(postmaster), "\n")
	pid, err := strconv.Atoi(first)
	if err != nil || syscall.Kill(pid, syscall.SIGQUIT) != nil {
		t.Fatalf("cannot end the private Postgres, process %q", first)
	}
	rig.Eventually(t, "Postgres to be started again", func() bool {
		now := w.Read(postmaster)
		return now != "" && !strings.HasPrefix(now, first+"\n") && second.Get("/healthz").Status == http.StatusOK
	})

	plain.Stop().Want(0)
	equal(t, "the status while one process is left", second.Get("/runs/"+run).Status, http.StatusOK)
	second.Stop().Want(0)
	equal(t, "whether Postgres outlives the last process", w.Exists(postmaster), false)
}

func TestReleaseCheckOverPlainForms(t *testing.T) {
	w := world(t)
	s := w.Studio()
	run := s.Submit("Reply with exactly: operator-ready", "kind", "operator")
	shown := func(path string) string {
		return s.Get(path).Find("[data-run-id="+run+"][data-status]").AttrOr("data-status", "")
	}
	send := func(prompt string) string {
		return s.Act("/runs/"+run+"/turns", "prompt", prompt).Header.Get("Operator-Turn-Id")
	}
	card := func() string {
		w.WaitRequest(run)
		return "/requests/" + s.Get("/runs/"+run).Find("[data-request-id][data-state=pending]").AttrOr("data-request-id", "")
	}
	w.WaitStatus(run, store.Completed)
	equal(t, "the status in Fleet", shown("/fleet"), "completed")
	wantText(t, "the reply", s.Get("/runs/"+run).Find("[data-role=assistant]").Text(), "operator-ready")

	for _, step := range []struct{ decision, file string }{{"/deny", ""}, {"/allow", "hello"}} {
		send("write: note.txt hello")
		s.Act(card() + step.decision)
		w.WaitStatus(run, store.Completed)
		equal(t, "the file after "+step.decision, strings.TrimSpace(w.Read("note.txt")), step.file)
	}

	turn := send("run: sleep 600")
	s.Act(card() + "/allow")
	rig.Eventually(t, "the command", func() bool { return w.Running("sleep 600") })
	s.Act("/runs/"+run+"/stop", "turn", turn)
	w.WaitStatus(run, store.Cancelled)
	equal(t, "the status in Fleet", shown("/fleet"), "cancelled")
	wantText(t, "the page", s.Get("/runs/"+run).Text(), "Turn stopped")
	equal(t, "whether the command lives", w.Running("sleep 600"), false)

	send("history")
	w.WaitStatus(run, store.Completed)
	wantText(t, "the reply", s.Get("/runs/"+run).Find("[data-role=assistant]").Last().Text(), "operator-ready", "sleep 600")
}

func TestCtrlCInterruptsAndLeavesNoProcess(t *testing.T) {
	w := world(t)
	s := w.Studio()
	run := s.Submit("run: sleep 600", "permissions", "all")
	rig.Eventually(t, "the command", func() bool { return w.Running("sleep 600") })
	s.Stop().Want(0)
	equal(t, "the number of processes left", len(w.Processes()), 0)
	equal(t, "the status", w.RunState(run).Run.Status, store.Interrupted)
}

func TestRetentionKeepsActiveRunsAndSavedResults(t *testing.T) {
	w := world(t)
	old := reported(w, 0, "flow", planned(op("a", "Reply with exactly: kept")), "--save", "saved").ID
	active := w.Start("agent", "run: true").Expect(anyRun)
	w.WaitRequest(active)
	query(t, w, `UPDATE runs SET updated_at = now() - interval '31 days'`)
	w.Setenv("OPERATOR_RETENTION", "30d")
	w.Runner()
	rig.Eventually(t, "the run directory to go", func() bool { return !w.Exists(filepath.Join(w.State, "runs", old)) })
	w.Run("ctl", "status", old).Want(0, "completed", "Retention removed")
	w.Run("flow", "--resume", old).Want(1, "can no longer be resumed")
	wantText(t, "the saved result", w.Read("saved/a/a.md"), "kept")
	equal(t, "what was pruned of the active run", w.RunState(active).Run.Pruned, "")
	equal(t, "whether status brought the directory back", w.Exists(filepath.Join(w.State, "runs", old)), false)
}
