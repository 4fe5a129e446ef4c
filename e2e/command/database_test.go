package command

import (
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/pgtest"
)

const tableNames = `SELECT coalesce(string_agg(tablename, ' ' ORDER BY tablename), '') FROM pg_tables WHERE schemaname = 'public'`

// showURLs is a task that writes down what an agent's command inherits.
const showURLs = `run: echo "$OPERATOR_DATABASE_URL|$DATABASE_URL" > seen`

// readOnly runs each command that only reads, where nothing has been stored.
func readOnly(t *testing.T, w *rig.World) {
	t.Helper()
	equal(t, "the completions", strings.HasPrefix(w.Run("__complete", "monitor", "").Want(0).Stdout, ":"), true)
	equal(t, "the runs", strings.TrimSpace(w.Run("monitor", "--json").Want(0).Stdout), "[]")
	w.Run("wait", "run_7fx").Want(2, "stored nothing")
	w.Run("ctl", "status", "run_7fx").Want(2, "stored nothing")
	w.Run("db", "backup", "backup").Want(2, "stored nothing")
}

func TestProjectsDatabaseIsLeftAlone(t *testing.T) {
	w := world(t, rig.EmptyDatabase(), rig.Config(withoutRealTools))
	query(t, w, `CREATE TABLE goose_db_version AS SELECT 1 AS version_id; CREATE TABLE runs (); CREATE TABLE turns (); CREATE TABLE runners ()`)
	readOnly(t, w)
	equal(t, "whether reading made the private Postgres", w.Exists(filepath.Join(w.State, "postgres")), false)

	r := w.Run("agent", "--permissions", "all", showURLs).Want(0)
	equal(t, "the number of notes", strings.Count(r.Stderr, "DATABASE_URL is not Operator's"), 1)
	equal(t, "what the agent inherits", w.Read("seen"), "|"+w.DatabaseURL+"\n")
	w.Run("doctor").Want(0, "left to your project", "the private Postgres answers")

	w.Setenv("OPERATOR_DATABASE_URL", w.DatabaseURL)
	w.Run("db", "migrate").Want(1, "another program's table goose_db_version")
	equal(t, "its tables", query(t, w, tableNames), "goose_db_version runners runs turns")
	equal(t, "its versions", query(t, w, `SELECT count(*) FROM goose_db_version`), "1")

	w.Setenv("OPERATOR_DATABASE_URL", "")
	w.Setenv("DATABASE_URL", "postgres://me:hunter2@/shop?host="+w.Project)
	w.Run("monitor").Want(1, "cannot reach the database", "start it", "OPERATOR_DATABASE_URL=private")
	w.Setenv("DATABASE_URL", w.DatabaseURL+"&schema=public")
	w.Run("monitor").Want(0, "using the private Postgres")

	// The rest of such a shell must not lead away from the private Postgres either.
	w.Write(filepath.Join(w.Home, ".pg_service.conf"), "[shop]\nhostaddr=127.0.0.1\nsearch_path=shop\n")
	w.Env = append(w.Env, "PGSERVICE=shop", "PGOPTIONS=-c search_path=shop", "PGCHANNELBINDING=require", "PGGSSENCMODE=require")
	w.Setenv("DATABASE_URL", "sqlite:///shop.db")
	w.Run("db", "backup", "backup").Want(0, "using the private Postgres")
	w.Setenv("OPERATOR_DATABASE_URL", "private")
	w.Run("monitor").Want(0, r.ID("run"))
}

func TestEmptyDatabaseBecomesOursAtTheFirstWrite(t *testing.T) {
	w := world(t, rig.EmptyDatabase(), rig.Config(withoutRealTools))
	readOnly(t, w)
	w.Run("doctor").Want(0, "will create Operator's tables")
	watching := w.Start("monitor", "--watch")
	watching.Expect("No runs")
	equal(t, "the tables after reading", query(t, w, tableNames), "")

	run := w.Run("agent", "--permissions", "all", showURLs).Want(0, "Created Operator's tables in the database that DATABASE_URL names.").ID("run")
	equal(t, "what the agent inherits", w.Read("seen"), "|\n")
	watching.Expect(run)
}

func TestNothingLaunchedInheritsOurURL(t *testing.T) {
	w := world(t)
	project := pgtest.Empty(t)
	w.Setenv("OPERATOR_DATABASE_URL", w.DatabaseURL)
	w.Setenv("DATABASE_URL", project)
	w.WaitStatus(reported(w, 0, "agent", "--background", "--permissions", "all", showURLs).ID, store.Completed)
	equal(t, "what a background agent inherits", w.Read("seen"), "|"+project+"\n")

	// Git, a health check and the browser's opener are each started in a way of their own.
	w.Setenv("DATABASE_URL", w.DatabaseURL+"&connect_timeout=9")
	w.Commit()
	spy := "#!/bin/sh\necho \"${0##*/} $OPERATOR_DATABASE_URL|$DATABASE_URL\" >> '" + w.Path("spied") + "'\n"
	w.Write("bin/git", spy+"PATH=${PATH#*:} exec git \"$@\"\n")
	for _, name := range []string{"open", "wslview", "claude"} {
		w.Write("bin/"+name, spy)
	}
	w.Setenv("PATH", w.Path("bin")+":"+w.Getenv("PATH"))
	w.Start("studio")
	w.Run("agent", "--worktree", "Reply with exactly: hello").Want(0)
	rig.Eventually(t, "all three to start", func() bool {
		spied := w.Read("spied")
		return strings.Contains(spied, "git ") && strings.Contains(spied, "claude ") && (strings.Contains(spied, "wslview ") || strings.Contains(spied, "open "))
	})
	if spied := w.Read("spied"); strings.Contains(spied, "postgres") {
		t.Errorf("these inherited a URL:\n%s", spied)
	}
}
