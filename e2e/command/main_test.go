// Package command tests each command through the built binary, with the demo agent.
package command

import (
	"database/sql"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/plan"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var (
	anyRun     = rig.IDPattern("run")
	anyRequest = rig.IDPattern("req")
)

// report is what --json says of a run.
type report struct {
	ID, Kind, Reason, Result, Log, Cwd, Show string
	Status                                   store.Status
	BranchID                                 string   `json:"branch_id"`
	OpsDone                                  int      `json:"ops_done"`
	Controls                                 []string `json:"pending_controls"`
	PID                                      int
}

func world(t *testing.T, options ...rig.Option) *rig.World {
	t.Parallel()
	return rig.New(t, options...)
}

// reported runs a command with --json, and wants it to exit with code.
func reported(w *rig.World, code int, args ...string) (r report) {
	w.Run(append(args, "--json")...).Want(code).Decode(&r)
	return r
}

// planned is a prompt that the demo's planner answers with exactly these ops.
func planned(ops ...plan.Op) string {
	for i := range ops {
		ops[i].DependsOn = append([]string{}, ops[i].DependsOn...)
	}
	text, _ := json.Marshal(map[string][]plan.Op{"ops": ops})
	return string(text)
}

func op(id, task string, after ...string) plan.Op {
	return plan.Op{ID: id, Task: task, DependsOn: after}
}

// gated is a task that records its start in the file "log", and ends once there is a file "go".
func gated(name string) string {
	return "run: echo " + name + " >> log; until [ -e go ]; do sleep 0.05; done"
}

func waitForFile(t *testing.T, w *rig.World, path, text string) {
	t.Helper()
	rig.Eventually(t, text+" in "+path, func() bool { return strings.Contains(w.Read(path), text) })
}

func wantText(t *testing.T, what, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Fatalf("%s lacks %q:\n%s", what, text, got)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %#v, want %#v", what, got, want)
	}
}

// query runs SQL in the World's database, and returns the first value of the first row, if any.
func query(t *testing.T, w *rig.World, statement string) (value string) {
	t.Helper()
	db, err := sql.Open("postgres", w.DatabaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	rows, err := db.Query(statement)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	if rows.Next() {
		err = rows.Scan(&value)
	}
	if err != nil || rows.Err() != nil {
		t.Fatal(err, rows.Err())
	}
	return value
}
