package pgtest

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/pressly/goose/v3"

	"operator/migrations"
	"operator/store/filelock"
	"operator/store/localpg"
)

// migrated returns the database that tests copy, and makes it if need be.
func migrated(server *localpg.Server) (string, error) { return template(server, migrations.Files) }

// template is named by the text of the migrations, because it outlives the
// tests and every checkout on the machine shares the server.
func template(server *localpg.Server, files fs.FS) (string, error) {
	sum := sha256.New()
	paths, _ := fs.Glob(files, "*.sql")
	for _, path := range paths {
		text, err := fs.ReadFile(files, path)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, path, len(text))
		sum.Write(text)
	}
	name := fmt.Sprintf("migrated_%x", sum.Sum(nil)[:12])

	lock, err := filelock.File(context.Background(), filepath.Join(filepath.Dir(server.DataDir()), name+".lock"), filelock.Exclusive)
	if err != nil {
		return "", err
	}
	defer filelock.Release(lock)
	if found, err := exists(server, name); found || err != nil {
		return name, err
	}
	// It gets its name last, so that a killed test leaves no template half made.
	draft := newName()
	if err := execute(server, "CREATE DATABASE "+draft); err != nil {
		return "", err
	}
	if err := migrate(address(server, draft), files); err != nil {
		return "", errors.Join(err, drop(server, draft))
	}
	return name, execute(server, "ALTER DATABASE "+draft+" RENAME TO "+name)
}

func exists(server *localpg.Server, name string) (found bool, err error) {
	db, err := sql.Open("postgres", server.URL())
	if err != nil {
		return false, err
	}
	defer db.Close()
	err = db.QueryRow(`SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)`, name).Scan(&found)
	return found, err
}

// migrate does not call the store, whose own tests import this package.
func migrate(url string, files fs.FS) error {
	db, err := sql.Open("postgres", url)
	if err != nil {
		return err
	}
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files)
	if err == nil {
		_, err = provider.Up(context.Background())
	}
	return err
}
