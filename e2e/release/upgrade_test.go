package release

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// eachRelease runs a test with what each release left in testdata. Add one for each new release:
//
//	e2e/release/record.sh BINARY e2e/release/testdata/NAME
func eachRelease(t *testing.T, test func(e earlier)) {
	t.Parallel()
	backups, _ := filepath.Glob("testdata/*/backup")
	if len(backups) == 0 {
		t.Fatal("testdata has no release")
	}
	for _, backup := range backups {
		t.Run(filepath.Base(filepath.Dir(backup)), func(t *testing.T) {
			t.Parallel()
			test(unpack(t, filepath.Dir(backup)))
		})
	}
}

func TestUpgradeInPlace(t *testing.T) {
	eachRelease(t, func(e earlier) {
		e.loadUnmigrated()
		version := e.query(`SELECT max(version_id) FROM goose_db_version`)
		e.Run("__complete", "monitor", "").Want(0)
		e.Run("doctor").Want(0, "is at version "+version)
		e.Run("db", "backup", filepath.Join(e.Home, "before")).Want(0)
		if now := e.query(`SELECT max(version_id) FROM goose_db_version`); now != version {
			e.t.Fatalf("reading took the database from version %s to %s", version, now)
		}

		e.Run("monitor").Want(0, "Upgraded the database from version "+version, "A greeting")
		studio := e.Studio()
		e.opensWhole(studio)
		if projects, err := e.Store().Projects(e.t.Context()); err != nil || !slices.ContainsFunc(projects, func(p store.Project) bool {
			return p.Located && p.ID == e.RunState(e.id("worktree")).Run.ProjectID && p.ID == e.RunState(e.id("asking")).Run.ProjectID
		}) {
			e.t.Errorf("the release's runs are in the projects %+v: %v", projects, err)
		}
		if state := e.RunState(e.id("asking")); state.Run.Status != store.Interrupted || len(state.Requests) > 0 {
			e.t.Errorf("the run that was live is %s, with %d requests", state.Run.Status, len(state.Requests))
		}

		// The next upgrade comes while the studio has a turn waiting and its statements prepared.
		studio.Act("/runs/"+e.id("asking")+"/turns", "prompt", "run: echo again")
		request := e.WaitRequest(e.id("asking"))
		e.forEach(`SELECT format('ALTER TABLE %I ADD later integer NOT NULL DEFAULT 0', tablename) FROM pg_tables WHERE schemaname = 'public'`)
		studio.Act("/requests/" + request.ID + "/allow")
		e.WaitStatus(e.id("asking"), store.Completed)
		e.opensWhole(studio)
		e.goesOn(studio)
		if output := studio.Stop().Want(0).Stderr; strings.Contains(output, "WARN") || strings.Contains(output, "ERROR") {
			e.t.Errorf("the studio complained:\n%s", output)
		}
	})
}

func TestEarlierBackupIsRestored(t *testing.T) {
	eachRelease(t, func(e earlier) {
		must(e.t, os.RemoveAll(filepath.Join(e.State, "demo"))) // a session must then come from its snapshot
		must(e.t, os.RemoveAll(filepath.Join(e.State, "runners")))
		e.Run("db", "restore", e.backup).Want(0)
		e.relocate()
		e.opensWhole(e.Studio("--no-runner"))
		e.Run("ctl", "status", e.id("asking")).Want(0, "interrupted", "restored")
		e.Run("agent", "-r", e.id("conversation"), "history").Want(0, "1. Reply with exactly: A greeting")
	})
}

// opensWhole wants every run to read as it did in the release.
func (e earlier) opensWhole(studio *rig.Studio) {
	t := e.t
	t.Helper()
	reports, _ := filepath.Glob(e.said("run_*.json"))
	kinds := map[store.Kind]bool{}
	for _, report := range reports {
		var run store.Run
		must(t, json.Unmarshal([]byte(e.Read(report)), &run))
		kinds[run.Kind] = true
		e.saysAtLeast(report, "monitor", run.ID, "--json")
		if got, want := studio.Get("/runs/"+run.ID+"/export").Body, e.Read(e.said(run.ID+".md")); got != want {
			t.Errorf("the export of the %s run is\n%s\nwant\n%s", run.Kind, got, want)
		}
		page := studio.Get("/runs/" + run.ID)
		if page.Find(fmt.Sprintf(`[data-run-id=%q][data-status=%q]`, run.ID, run.Status)).Length() == 0 || page.Find(`[data-role]`).Length() == 0 {
			t.Errorf("the page of the %s run answered %d without its status or its messages", run.Kind, page.Status)
		}
		if !strings.Contains(studio.Get("/runs/"+run.ID+"/events?until=idle").Body, "data-turn-id") {
			t.Errorf("the stream of the %s run has no turn", run.Kind)
		}
	}
	if len(kinds) != len(store.Kinds) {
		t.Fatalf("the release left only these kinds of run: %v", kinds)
	}
	e.saysAtLeast(e.said("tickets"), "ticket", "list", "--json")
	for path, texts := range map[string][]string{
		"/": nil, "/tools": {"demo"}, "/runners": {"local"}, "/fleet?q=markdown": {"A greeting"},
		"/inbox":     {"Add notes", "echo allowed", "echo denied", "Not that one."},
		"/tickets":   {"Add notes", "Do later"},
		"/schedules": {"nightly"}, "/schedules/" + e.id("schedule"): {"Good night"},
		"/runs/" + e.id("worktree") + "?view=changes": {"From a worktree"},
	} {
		page := studio.Get(path)
		if page.Status != http.StatusOK || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page.Text(), text) }) {
			t.Errorf("%s answered %d, want 200 with %q", path, page.Status, texts)
		}
	}
}

// goesOn takes up each piece of work that the release left.
func (e earlier) goesOn(studio *rig.Studio) {
	e.Run("agent", "-r", e.id("conversation"), "history").Want(0, "1. Reply with exactly: A greeting")
	e.Run("flow", "--resume", e.id("planned")).Want(0, "1/1 ops done")
	e.Run("ctl", "merge", e.id("worktree")).Want(0)
	studio.Act("/runs/" + e.id("ticket") + "/merge")
	e.Run("ctl", "merge", e.Run("ticket", "launch", "do-later").Want(0).ID("run")).Want(0)
	if got := e.Read("tree.txt") + e.Read("notes.txt") + e.Read("later.txt"); got != "From a worktree\nNotes\nLater\n" {
		e.t.Errorf("the project's files hold %q", got)
	}
	rig.Eventually(e.t, "both tickets to be completed", func() bool {
		completed, _ := filepath.Glob(e.Path(".tickets/completed/*.md"))
		return len(completed) == 2
	})

	fired := `SELECT count(*) FROM firings f JOIN runs r ON r.id = f.run_id WHERE NOT manual AND r.status = 'completed'`
	e.query(`UPDATE schedules SET next_at = now() RETURNING id`)
	rig.Eventually(e.t, "the schedule to fire", func() bool { return e.query(fired) != "0" })
	e.Runner("--machine", "later")
	e.WaitStatus(e.id("queued"), store.Completed)
}

// These are the manual's steps for moving the private Postgres to a new version, which here is the same one.
func TestPostgresUpgradeSteps(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.PrivatePostgres())
	id := w.Run("agent", "demo", "Reply with exactly: kept").Want(0).ID("run")
	w.Shell(`set -e
		operator db backup ~/operator.dump
		mv "$OPERATOR_HOME/postgres/data" "$OPERATOR_HOME/postgres/data.old"
		operator db restore ~/operator.dump
		rm -r "$OPERATOR_HOME/postgres/data.old" "$OPERATOR_HOME/demo"`).Want(0)
	w.Run("agent", "-r", id, "history").Want(0, "1. Reply with exactly: kept")
}
