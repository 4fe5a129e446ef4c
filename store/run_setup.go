package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Setup is what a run's latest turn loaded of its project, and what it left out. It is zero before any turn.
type Setup struct {
	Trust   Trust       `json:"trust,omitempty"`
	Loaded  []SetupItem `json:"loaded,omitempty"`
	LeftOut []SetupItem `json:"left_out,omitempty"`
	// Problems name the settings that could not be read or understood.
	Problems []string `json:"problems,omitempty"`
}

// SetupItem is an instruction file, the rules that tighten, or a Part.
type SetupItem struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Why is empty for what was loaded, and for what trust would load.
	Why string `json:"why,omitempty"`
}

// Scan implements sql.Scanner.
func (s *Setup) Scan(src any) error { return scanJSON(src, s) }

// NeedsTrust counts, by kind, what trusting would load: "1 hook, 2 skills". It is empty if that is nothing.
func (s Setup) NeedsTrust() string {
	counts := map[string]int{}
	for _, item := range s.LeftOut {
		if item.Why == "" {
			counts[item.Kind]++
		}
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		switch n := counts[kind]; {
		case strings.HasSuffix(kind, "s"):
			parts = append(parts, kind)
		case n == 1:
			parts = append(parts, "1 "+kind)
		default:
			parts = append(parts, fmt.Sprintf("%d %ss", n, kind))
		}
	}
	return strings.Join(parts, ", ")
}

// SaveSetup records a live turn's setup on its run.
func (s *Store) SaveSetup(ctx context.Context, turn Turn, setup Setup) error {
	return s.change(ctx, func(tx *txn) error {
		_, _, err := tx.lockOwned(turn)
		if err == nil && tx.exec(`UPDATE runs SET setup = $2 WHERE id = $1 AND setup <> $2`, turn.RunID, asJSON{setup}) > 0 {
			tx.notify(TopicState(turn.RunID))
		}
		return err
	})
}
