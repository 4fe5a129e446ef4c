// Package migrations embeds the numbered SQL files that build the database.
// A file that was part of a release is never edited; a change is a new file.
package migrations

import "embed"

// Files holds the migrations in goose's format.
//
//go:embed *.sql
var Files embed.FS
