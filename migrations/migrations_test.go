package migrations

import (
	"testing"
	"testing/fstest"
)

func TestMigrationBreaksUnlessItSaysOtherwise(t *testing.T) {
	const harmless = "-- operator: older processes keep working\n-- +goose Up\n"
	h := read(fstest.MapFS{
		"00001_first.sql":    {Data: []byte("-- +goose Up\n")},
		"00002_harmless.sql": {Data: []byte(harmless)},
		"00004_silent.sql":   {Data: []byte("-- +goose Up\n")},
		"00005_harmless.sql": {Data: []byte(harmless)},
	})
	for from, want := range map[int64]bool{1: true, 2: true, 4: false, 5: false} {
		if got := h.breaks(from); got != want {
			t.Errorf("from version %d: breaks is %t, want %t", from, got, want)
		}
	}
}
