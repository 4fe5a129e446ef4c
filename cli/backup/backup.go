// Package backup saves and restores Operator's tables with Postgres's own
// programs. It touches no other table of a database that is shared.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"operator/migrations"
	"operator/store/localpg"
)

var createTable = regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)

// tables lists Operator's tables.
func tables() []string {
	names := []string{"goose_db_version"}
	files, _ := fs.Glob(migrations.Files, "*.sql")
	for _, file := range files {
		sql, _ := fs.ReadFile(migrations.Files, file)
		for _, match := range createTable.FindAllSubmatch(sql, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names
}

// Save writes a consistent copy of the database to path, in pg_dump's custom
// format. A file that is already there is replaced only by a whole copy.
func Save(ctx context.Context, databaseURL, path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".backup-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	args := []string{"--format=custom"}
	for _, table := range tables() {
		args = append(args, "--table="+table)
	}
	if err := run(ctx, "pg_dump", databaseURL, nil, file, args...); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// afterLoad refuses a backup from a later Operator, and has the run directories written again.
const afterLoad = `RESET search_path;
DO $$ BEGIN
	IF (SELECT max(version_id) FROM goose_db_version) > %d THEN
		RAISE 'the backup is newer than this operator; upgrade operator';
	END IF;
END $$;
UPDATE runs SET exported = 0;
NOTIFY operator, 'restore runs inbox queue machines tickets schedules';`

// Restore replaces Operator's tables with those of a backup, in one transaction.
// version is the newest schema that this program knows, and scratch a folder
// for the unpacked backup. The result may still need migrating.
func Restore(ctx context.Context, databaseURL, path, scratch string, version int64) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	script, err := os.CreateTemp(scratch, ".restore-*")
	if err != nil {
		return err
	}
	defer script.Close()
	os.Remove(script.Name())
	// Unpacked whole first: fed through a pipe, a damaged backup would end early and still be committed.
	if err := run(ctx, "pg_restore", "", archive, script, "--no-owner", "--no-privileges", "--file=-"); err != nil {
		return fmt.Errorf(`%s is not a whole backup from "operator db backup": %w`, path, err)
	}
	size, err := script.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	unpacked := bufio.NewReader(io.NewSectionReader(script, 0, size))
	// A newer pg_restore starts with a setting that older servers refuse.
	head, _ := unpacked.Peek(unpacked.Size())
	fitted := bytes.Replace(head, []byte("\nSET transaction_timeout = 0;"), nil, 1)
	_, _ = unpacked.Discard(len(head))

	// The COMMIT comes last, so psql commits nothing if its input ends early.
	input := io.MultiReader(
		strings.NewReader("BEGIN;\nSET client_min_messages = error;\nDROP TABLE IF EXISTS "+strings.Join(tables(), ", ")+";\n"),
		bytes.NewReader(fitted), unpacked,
		strings.NewReader(fmt.Sprintf(afterLoad, version)+"\nCOMMIT;\n"))
	return run(ctx, "psql", databaseURL, input, io.Discard, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse")
}

func run(ctx context.Context, program, databaseURL string, stdin io.Reader, stdout io.Writer, args ...string) error {
	dir, err := localpg.Binaries()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(dir, program), args...)
	if databaseURL != "" {
		public, password := splitPassword(databaseURL)
		cmd.Args = append(cmd.Args, "--no-password", "--dbname="+public)
		if password != "" {
			cmd.Env = append(os.Environ(), "PGPASSWORD="+password)
		}
	}
	var stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	switch err := cmd.Run(); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is not in %s; install PostgreSQL's client programs", program, dir)
	case err != nil && stderr.Len() > 0:
		return errors.New(strings.Join(strings.Fields(stderr.String()), " "))
	case err != nil:
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// splitPassword takes the password out of a URL, since other users can read argv.
func splitPassword(databaseURL string) (public, password string) {
	u, err := url.Parse(databaseURL)
	if err != nil || u.Scheme == "" {
		return databaseURL, ""
	}
	query := u.Query()
	if password, _ = u.User.Password(); password != "" {
		u.User = url.User(u.User.Username())
	}
	if query.Has("password") {
		password = query.Get("password")
		query.Del("password")
		u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // libpq does not take a plus sign for a space
	}
	if password == "" {
		return databaseURL, ""
	}
	return u.String(), password
}
