package release

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/localpg"
)

var dumpName = flag.String("dump", "", "write testdata/`NAME`.sql from the product as it is now")

// TestEarlierDatabases opens each dump in testdata. Add one before a release's first new migration:
//
//	.ci/offline go test ./e2e/release -run TestWriteDump -dump NAME
func TestEarlierDatabases(t *testing.T) {
	t.Parallel()
	dumps, _ := filepath.Glob("testdata/*.sql")
	if len(dumps) == 0 {
		t.Fatal("testdata has no dump")
	}
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) {
			w := rig.New(t)
			statements, err := os.ReadFile(dump)
			must(t, err)
			execute(t, w, string(statements))
			openEveryRun(t, w)
		})
	}
}

func execute(t *testing.T, w *rig.World, statements string) {
	t.Helper()
	db, err := sql.Open("postgres", w.DatabaseURL)
	must(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	must(t, err)
}

func openEveryRun(t *testing.T, w *rig.World) {
	// The dump's runs are on the machine "local", whose folders are not here.
	studio := w.Studio("--no-runner")
	fleet, err := w.Store().Fleet(t.Context(), store.Filter{})
	must(t, err)
	kinds := map[store.Kind]string{}
	for _, run := range fleet.Rows {
		kinds[run.Kind] = run.ID
		page := studio.Get("/runs/" + run.ID)
		if page.Find(fmt.Sprintf(`[data-run-id=%q][data-status=%q]`, run.ID, run.Status)).Length() == 0 || page.Find(`[data-role]`).Length() == 0 {
			t.Errorf("the page of the %s run answered %d without its status or its messages", run.Kind, page.Status)
		}
		if !strings.Contains(studio.Get("/runs/"+run.ID+"/events?until=idle").Body, "data-turn-id") {
			t.Errorf("the stream of the %s run has no turn", run.Kind)
		}
	}
	if len(kinds) != len(store.Kinds) {
		t.Fatalf("the dump has only these kinds of run: %v", kinds)
	}
	for path, text := range map[string]string{"/": "", "/fleet?q=greeting": "greeting", "/inbox": "Add notes", "/tickets": "Add notes", "/schedules": "nightly"} {
		if page := studio.Get(path); page.Status != 200 || !strings.Contains(page.Text(), text) {
			t.Errorf("%s answered %d, want 200 with %q", path, page.Status, text)
		}
	}

	// An old conversation goes on from its snapshot.
	w.Write("dir/.keep", "")
	execute(t, w, fmt.Sprintf(`UPDATE runs SET dir = '%s' WHERE kind = 'operator'`, w.Path("dir")))
	w.Run("agent", "-r", kinds[store.KindOperator], "history").Want(0, "1. Reply with exactly: A greeting")
}

const dumpConfig = `
[llm.claude]
path = "/nonexistent/claude"
[llm.codex]
path = "/nonexistent/codex"
[llm.gemini]
path = "/nonexistent/gemini"
`

const dumpPlaybook = `name: tidy
description: One fixed step with a structured answer.
steps:
  - id: count
    task: 'Reply with exactly: {"files": 2}'
    jsonSchema: {type: object, required: [files]}
`

func TestWriteDump(t *testing.T) {
	if *dumpName == "" {
		t.Skip("name a dump with -dump")
	}
	w := rig.New(t, rig.Config(dumpConfig))
	w.Write(".operator/playbooks/tidy.playbook.yaml", dumpPlaybook)
	w.Commit()
	studio, st, ctx := w.Studio(), w.Store(), t.Context()

	w.WaitStatus(studio.Submit("Reply with exactly: A greeting, in **Markdown**.", "kind", "operator"), store.Completed)
	agent := studio.Submit("run: echo allowed\nrun: echo denied\nfail: It gave up.")
	studio.Act("/requests/" + w.WaitRequest(agent).ID + "/allow")
	studio.Act("/requests/"+w.WaitRequest(agent).ID+"/deny", "reason", "Not that one.")
	w.WaitStatus(agent, store.Failed)
	w.Run("flow", "demo", "Look around.", "--max-ops", "2").Want(0)
	w.Run("play", "tidy").Want(0)
	w.Run("play", "tidy", "--show", "spring").Want(0)
	ticket, err := st.SubmitTicket(ctx, store.NewTicket{Project: store.Project{Dir: w.Project}, Title: "Add notes", Body: "write: notes.txt Notes"})
	must(t, err)
	launched, err := st.SubmitLaunch(ctx, store.Launch{TicketID: ticket.ID})
	must(t, err)
	w.WaitStatus(launched.RunID, store.Completed)
	schedule, err := st.CreateSchedule(ctx, store.NewSchedule{Name: "nightly", Cron: "0 3 * * *", Zone: "UTC", Run: store.NewRun{Prompt: "run: true"}}, nil)
	must(t, err)
	firing, err := st.TriggerSchedule(ctx, schedule.ID, nil)
	must(t, err)
	w.WaitRequest(firing.RunID)
	studio.Stop().Want(0)

	bin, err := localpg.Binaries()
	must(t, err)
	dump := run(t, "", nil, filepath.Join(bin, "pg_dump"), "--no-owner", "--no-privileges", "--rows-per-insert=1000", w.DatabaseURL)
	// Left out: comments, psql's own commands, and settings that only some versions of Postgres have.
	dump = regexp.MustCompile(`(?m)^(--|-- (Name:|Data for|Dumped|PostgreSQL).*|\\(un)?restrict .*|SET \w+_timeout = .*;)\n+`).ReplaceAllString(dump, "")
	dump = strings.NewReplacer(filepath.Dir(w.Home), "/srv/example", filepath.Dir(rig.Binary(t)), "/usr/local/bin").Replace(dump)
	// The search index has the words of paths too.
	dump = regexp.MustCompile(`(?i)`+t.Name()+`\d*`).ReplaceAllString(dump, "example")
	root, err := filepath.Abs(checkout)
	must(t, err)
	for _, private := range []string{root, os.TempDir()} {
		if strings.Contains(dump, private) {
			t.Fatalf("the dump mentions %s", private)
		}
	}
	must(t, os.WriteFile(filepath.Join("testdata", *dumpName+".sql"), []byte(dump), 0o644))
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
