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
	"slices"
	"strings"

	"operator/migrations"
	"operator/store"
	"operator/store/localpg"
)

// Save writes a consistent copy of the database to path, in pg_dump's custom
// format. A file that is already there is replaced only by a whole copy.
func Save(ctx context.Context, database store.Address, path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".backup-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	// Without the outbox, or a restore would tell old news again.
	args := []string{"--format=custom", "--exclude-table-data=alerts"}
	for _, table := range migrations.Tables() {
		args = append(args, "--table="+table)
	}
	if err := run(ctx, "pg_dump", database, nil, file, args...); err != nil {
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
// scratch is a folder for the unpacked backup. The result may still need migrating.
func Restore(ctx context.Context, database store.Address, path, scratch string) error {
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
	if err := run(ctx, "pg_restore", store.Address{}, archive, script, "--no-owner", "--no-privileges", "--file=-"); err != nil {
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
		strings.NewReader("BEGIN;\nSET client_min_messages = error;\nDROP TABLE IF EXISTS "+strings.Join(migrations.Tables(), ", ")+";\n"),
		bytes.NewReader(fitted), unpacked,
		strings.NewReader(fmt.Sprintf(afterLoad, migrations.Latest())+"\nCOMMIT;\n"))
	return run(ctx, "psql", database, input, io.Discard, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse")
}

func run(ctx context.Context, program string, database store.Address, stdin io.Reader, stdout io.Writer, args ...string) error {
	dir, err := localpg.Binaries()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(dir, program), args...)
	// In a project's shell, PGHOSTADDR or PGSERVICE would lead from the private Postgres to the project's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return database.Private != nil && strings.HasPrefix(pair, "PG") })
	if database.URL != "" {
		public, password := splitPassword(database.URL)
		cmd.Args = append(cmd.Args, "--no-password", "--dbname="+public)
		if password != "" {
			cmd.Env = append(cmd.Env, "PGPASSWORD="+password)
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
