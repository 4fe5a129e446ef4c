package worktree

import (
	"fmt"
	"slices"
	"strings"
)

// Refusal is a Commit or Merge that was not carried out. The checkout is
// unchanged and the work is still in the worktree.
type Refusal struct {
	Reason string // the cause and what to do about it
	Files  []string
	// Conflict is the target's commit, if the refusal is that Files conflict with it.
	Conflict string
	// Overtaken is true if the target has moved since an Exact landing was checked.
	Overtaken bool
}

func (r *Refusal) Error() string {
	const shown = 20
	switch more := len(r.Files) - shown; {
	case len(r.Files) == 0:
		return r.Reason
	case more > 0:
		return fmt.Sprintf("%s: %s and %d more", r.Reason, strings.Join(r.Files[:shown], ", "), more)
	default:
		return r.Reason + ": " + strings.Join(r.Files, ", ")
	}
}

// refuse returns nil when no file stands in the way.
func refuse(reason string, files []string) error {
	if len(files) == 0 {
		return nil
	}
	return &Refusal{Reason: reason, Files: slices.Compact(slices.Sorted(slices.Values(files)))}
}

func refusal(format string, args ...any) error { return &Refusal{Reason: fmt.Sprintf(format, args...)} }
