// Package migrations embeds the numbered SQL files that build the database.
// A file that was part of a release is never edited; a change is a new file.
//
// A migration is taken to break the processes that are running on the tables
// before it, and is refused while there are any. One that leaves their
// statements working and their writes whole, as an added table or a column with
// a default can, says so in a line of its own:
//
//	-- operator: older processes keep working
//
// A backup holds tables and what belongs to them, so a migration makes nothing else.
package migrations

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"sync"

	"github.com/pressly/goose/v3"
)

// Files holds the migrations in goose's format.
//
//go:embed *.sql
var Files embed.FS

type migration struct {
	version  int64
	harmless bool
	tables   []string
}

// history is the migrations in order.
type history []migration

var known = sync.OnceValue(func() history { return read(Files) })

func read(files fs.FS) (h history) {
	harmless := regexp.MustCompile(`(?m)^-- operator: older processes keep working$`)
	createTable := regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)
	names, _ := fs.Glob(files, "*.sql")
	for _, name := range names {
		sql, _ := fs.ReadFile(files, name)
		m := migration{harmless: harmless.Match(sql)}
		m.version, _ = goose.NumericComponent(name)
		for _, match := range createTable.FindAllSubmatch(sql, -1) {
			m.tables = append(m.tables, string(match[1]))
		}
		h = append(h, m)
	}
	return h
}

// Latest is the version of a database that has had every migration.
func Latest() int64 { return known()[len(known())-1].version }

// Breaks reports whether migrating would break a process that works with a version.
func Breaks(version int64) bool { return known().breaks(version) }

func (h history) breaks(version int64) bool {
	return slices.ContainsFunc(h, func(m migration) bool { return m.version > version && !m.harmless })
}

// Tables lists Operator's tables.
func Tables() []string {
	names := []string{goose.DefaultTablename}
	for _, m := range known() {
		names = append(names, m.tables...)
	}
	return names
}
