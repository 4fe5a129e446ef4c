package command

import (
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/localpg"
)

// withoutRealTools points each built-in tool at a program that does not exist.
const withoutRealTools = "[llm]\nclaude.path = \"/none/claude\"\ncodex.path = \"/none/codex\"\ngemini.path = \"/none/gemini\"\n"

func TestDoctor(t *testing.T) {
	w := world(t, rig.Config(withoutRealTools))
	diagnose := func(code int) map[string]string {
		var findings []struct{ Name, Status, Detail string }
		w.Run("doctor", "--json").Want(code).Decode(&findings)
		found := map[string]string{}
		for _, f := range findings {
			found[f.Name] = f.Status + ": " + f.Detail
		}
		return found
	}
	studio := w.Studio()
	found := diagnose(0)
	for _, name := range []string{"config", "state directory", "database", "runners", "postgres binaries", "studio", "git", "tool demo"} {
		wantText(t, name, found[name], "ok: ")
	}
	wantText(t, "an unused tool", found["tool codex"], "warn: ", "/none/codex")

	studio.Kill()
	w.Setenv("OPERATOR_TOOL", "claude")
	found = diagnose(1)
	wantText(t, "studio", found["studio"], "warn: ", "operator studio")
	wantText(t, "runners", found["runners"], "warn: ", "operator runner")
	wantText(t, "the default tool", found["tool claude"], "fail: ")

	w.Write(filepath.Join(w.ConfigDir, "config.toml"), withoutRealTools+"max_concurrent = 0\n")
	w.Setenv("DATABASE_URL", "postgres:///x?host="+w.Project)
	found = diagnose(1)
	wantText(t, "config", found["config"], "fail: ", "config.toml:5")
	wantText(t, "database", found["database"], "fail: ", "DATABASE_URL")
}

func TestTools(t *testing.T) {
	w := world(t, rig.Config(withoutRealTools))
	w.Runner()
	w.Write(filepath.Join(w.ConfigDir, "tools", "cat.json"), `{"tool_name": "cat", "command_template": "cat {{prompt_file}}"}`)
	w.Write(filepath.Join(w.ConfigDir, "tools", "bad.json"), "{\n\"tool_name\": \"bad\",\n}")
	w.Run("tools").Want(0, "cat.json", "Cannot be gated step by step", "skipped", "/none/claude")
	if known := w.Run("tools", "--machine", "local").Want(0, "demo").Stdout; strings.Contains(known, "cat.json") {
		t.Errorf("the runner knows a tool that came after its start:\n%s", known)
	}
	w.Run("tools", "--recheck").Want(0, "cat.json")
	equal(t, "the reply", w.Run("agent", "cat", "echo me", "--permissions", "all").Want(0).Stdout, "echo me\n")

	var schema struct{ Required []string }
	w.Run("tools", "schema").Want(0).Decode(&schema)
	equal(t, "the required keys", strings.Join(schema.Required, " "), "tool_name command_template")
}

func TestVersionHelpAndCompletion(t *testing.T) {
	w := world(t)
	if version := strings.Fields(w.Run("--version").Want(0).Stdout); len(version) != 2 {
		t.Errorf("the version is %q", version)
	}
	w.Run("play", "--help").Want(0, "operator play NAME")
	w.Run("completion", "zsh").Want(0, "#compdef operator")
	run := reported(w, 0, "agent", "Reply with exactly: hello").ID
	w.Run("__complete", "ctl", "stop", "").Want(0, run+"\tcompleted")
	w.Run("__complete", "agent", "").Want(0, "codex")
	w.Run("__complete", "play", "").Want(0, "audit")
}

// contents lists every row of every table but those that a restore settles, and the schema's parts.
const contents = `SELECT concat(
	(SELECT string_agg(regexp_replace(query_to_xml(format('SELECT (to_jsonb(t) - ''{exported,pinned_to}''::text[])::text AS r FROM %I t ORDER BY 1', tablename),
		false, false, '')::text, '\s+', ' ', 'g'), E'\n' ORDER BY tablename) FROM pg_tables WHERE schemaname = 'public'),
	(SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace),
	(SELECT string_agg(conname, ' ' ORDER BY conname) FROM pg_constraint WHERE connamespace = 'public'::regnamespace))`

func TestBackupRoundTripsEverything(t *testing.T) {
	w := world(t)
	w.Commit()
	w.Write(w.Home+"/notes", "attached\x00\xff")
	agent := w.Run("agent", "--permissions", "all", "--attachment", w.Home+"/notes", "write: a.txt naïve \\N\t'").Want(0).ID("run")
	w.Run("flow", planned(op("a", "Reply with exactly: alpha")), "--worktree").Want(0)
	w.Run("ticket", "new", "Later").Want(0)
	w.Run("schedule", "create", "--every", "1h", "hello").Want(0)
	w.Run("db", "backup", "backup").Want(0)
	want := query(t, w, contents)

	fresh := rig.New(t, rig.EmptyDatabase())
	fresh.Run("db", "restore", w.Path("backup")).Want(0)
	if got := query(t, fresh, contents); got != want || !strings.Contains(got, agent) {
		t.Fatalf("restored\n%s\nwant\n%s", got, want)
	}
	fresh.Run("agent", "-r", agent, "history").Want(0, "naïve")
	equal(t, "the attachment", query(t, fresh, `SELECT encode(data, 'escape') FROM attachments JOIN blobs USING (digest)`), `attached\000\377`)

	whole := w.Read("backup")
	w.Write("cut", whole[:len(whole)-200])
	w.Write("text", "not a backup")
	query(t, w, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)`)
	// A later Operator's backup, which this one cannot make.
	postgres, err := localpg.Binaries()
	if err != nil {
		t.Fatal(err)
	}
	w.Shell(`"` + postgres + `/pg_dump" --format=custom --file=newer "$DATABASE_URL"`).Want(0)
	before := query(t, fresh, contents)
	fresh.Run("db", "restore", w.Path("backup")).Want(1, "--force")
	for file, cause := range map[string]string{"cut": "not a whole backup", "text": "not a whole backup", "newer": "upgrade operator"} {
		fresh.Run("db", "restore", w.Path(file), "--force").Want(1, "nothing was changed", cause)
	}
	equal(t, "whether the refused restores changed anything", query(t, fresh, contents) != before, false)
}

func TestRestoreLeavesNoStatusStale(t *testing.T) {
	w := world(t)
	run := w.Start("agent", "write: a.txt one").Expect(anyRun)
	request := w.WaitRequest(run)
	w.Run("db", "backup", "backup").Want(0)
	w.Run("db", "restore", "backup").Want(1, "live runner")

	fresh := rig.New(t)
	fresh.Store()
	query(t, fresh, `CREATE TABLE neighbour AS SELECT 'kept' AS word`)
	fresh.Run("db", "restore", w.Path("backup")).Want(0)
	state := fresh.RunState(run)
	equal(t, "the status", state.Run.Status, store.Interrupted)
	wantText(t, "the reason", state.Run.Reason, "restored")
	fresh.Run("ctl", "allow", request.ID).Want(1, "cancelled")
	equal(t, "another program's table", query(t, fresh, `SELECT word FROM neighbour`), "kept")
}
