package release

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store/localpg"
)

// recordedRoot is where record.sh keeps the home, project and state directories.
const recordedRoot = "/srv/example"

const withoutRealTools = "[llm]\nclaude.path = \"/none/claude\"\ncodex.path = \"/none/codex\"\ngemini.path = \"/none/gemini\"\n"

// earlier is a World with the files that record.sh kept of a release, and an empty database.
type earlier struct {
	*rig.World
	t      *testing.T
	db     *sql.DB
	root   string
	backup string
}

func unpack(t *testing.T, recorded string) earlier {
	recorded, err := filepath.Abs(recorded)
	must(t, err)
	w := rig.New(t, rig.EmptyDatabase(), rig.Config(withoutRealTools))
	e := earlier{World: w, t: t, root: filepath.Dir(w.Home), backup: filepath.Join(recorded, "backup")}
	e.db, err = sql.Open("postgres", w.DatabaseURL)
	must(t, err)
	t.Cleanup(func() { e.db.Close() })
	run(t, e.root, nil, "tar", "--no-same-owner", "-xzf", filepath.Join(recorded, "files.tar.gz"))
	must(t, filepath.WalkDir(e.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.Contains(w.Read(path), recordedRoot) {
			return err
		}
		return os.WriteFile(path, []byte(strings.ReplaceAll(w.Read(path), recordedRoot, e.root)), 0)
	}))
	return e
}

// loadUnmigrated fills the database as the release left it.
func (e earlier) loadUnmigrated() {
	bin, err := localpg.Binaries()
	must(e.t, err)
	run(e.t, "", nil, filepath.Join(bin, "pg_restore"), "--no-owner", "--single-transaction", "--dbname="+e.DatabaseURL, e.backup)
	e.relocate()
}

// relocate makes the database's paths those of the World.
func (e earlier) relocate() {
	e.forEach(fmt.Sprintf(`SELECT format('SET session_replication_role = replica; UPDATE %%I SET %%I = replace(%%2$I, %%L, %%L)', table_name, column_name, '%s', '%s')
		FROM information_schema.columns WHERE table_schema = 'public' AND data_type = 'text' AND is_generated = 'NEVER'`, recordedRoot, e.root))
}

func (e earlier) query(statement string) (value string) {
	e.t.Helper()
	must(e.t, e.db.QueryRow(statement).Scan(&value))
	return value
}

// forEach runs the statements that a query returns, each in a transaction of its own.
func (e earlier) forEach(query string) {
	e.t.Helper()
	for statement := range strings.Lines(e.query(`SELECT string_agg(format, E'\n') FROM (` + query + `) q`)) {
		_, err := e.db.Exec(statement)
		must(e.t, err)
	}
}

// said is the path of something that the release printed.
func (e earlier) said(name string) string { return filepath.Join(e.root, "said", name) }

// id returns the id to which record.sh gave a name.
func (e earlier) id(name string) string {
	for line := range strings.Lines(e.Read(e.said("names"))) {
		if id, found := strings.CutPrefix(line, name+" "); found {
			return strings.TrimSpace(id)
		}
	}
	e.t.Fatalf("nothing is named %s", name)
	return ""
}

// saysAtLeast wants a command to print all the JSON in a file. It may have added fields.
func (e earlier) saysAtLeast(file string, args ...string) {
	e.t.Helper()
	var got, want any
	e.Run(args...).Want(0).Decode(&got)
	must(e.t, json.Unmarshal([]byte(e.Read(file)), &want))
	var compare func(path string, got, want any)
	compare = func(path string, got, want any) {
		switch want := want.(type) {
		case map[string]any:
			fields, _ := got.(map[string]any)
			for name, value := range want {
				compare(path+"."+name, fields[name], value)
			}
		case []any:
			items, _ := got.([]any)
			compare(path+".length", len(items), len(want))
			for i := range min(len(items), len(want)) {
				compare(fmt.Sprintf("%s[%d]", path, i), items[i], want[i])
			}
		default:
			if got != want {
				e.t.Errorf("%q: %s is %v, and the release said %v", args, path, got, want)
			}
		}
	}
	compare("", got, want)
}
