package store

import (
	"cmp"
	"context"
	"slices"

	"operator/store/transcript"
)

// Addressee is the agent that a message is being written to: that of a run's branch or, for a run that does not exist yet, a tool in a place.
type Addressee struct {
	Place
	Tool string `json:"tool"`
	// Tree is the run's worktree, if it has one.
	Tree *Tree `json:"tree,omitempty"`
	// Confined is true if the run is in the sandbox, or would start there.
	Confined bool `json:"confined,omitempty"`
	// known is what the branch's own agent has offered, and current is true if that still holds.
	known   *transcript.Menu
	current bool
}

// Mention asks for the files whose path fits what was typed after an @.
type Mention struct {
	Addressee
	Typed string `json:"typed"`
}

// The jobs that serve a composer.
const (
	JobMenu  JobKind[Addressee, transcript.Menu] = "menu"
	JobFiles JobKind[Mention, []string]          = "complete_file"
)

// AddresseeAt fills in the defaults of a run that would start in a place.
func (s *Store) AddresseeAt(ctx context.Context, at Place, tool string) (to Addressee, err error) {
	at.Machine = cmp.Or(at.Machine, DefaultMachine)
	if err := cmp.Or(CheckMachine(at.Machine), CheckPath("working directory", at.Dir), checkLine("host", at.Host, 100), checkLine("tool", tool, 100)); err != nil {
		return to, err
	}
	err = s.direct(ctx, func(tx *txn) error {
		var m Machine
		if tx.get(&m, `SELECT default_dir, default_tool FROM machines WHERE name = $1`, at.Machine); at.Host == "" {
			at.Dir = cmp.Or(at.Dir, m.DefaultDir)
		}
		project := tx.projectAt(at)
		to = Addressee{Place: at, Tool: CanonicalTool(cmp.Or(tool, project.Tool, m.DefaultTool)), Confined: project.Permissions == ModeSandbox}
		return nil
	})
	return to, err
}

// AddresseeIn returns a branch's agent or, if tool is another, the one that would take it over. branchID is empty for the newest.
func (s *Store) AddresseeIn(ctx context.Context, runID, branchID, tool string) (to Addressee, err error) {
	state, err := s.RunState(ctx, runID)
	if err != nil {
		return to, err
	}
	run, at := state.Run, slices.IndexFunc(state.Branches, func(b Branch) bool { return b.ID == branchID })
	if branchID == "" {
		at = len(state.Branches) - 1
	}
	if at < 0 {
		return to, Refuse(Invalid, "This run has no branch %q.", branchID)
	}
	branch := state.Branches[at]
	to = Addressee{Place: Place{Machine: run.Machine, Host: run.Host, Dir: run.Dir}, Tool: CanonicalTool(cmp.Or(tool, branch.Tool))}
	if to.Confined = run.Permissions == ModeSandbox; state.Worktree != nil {
		to.Tree = &state.Worktree.Tree
	}
	if to.Tool == branch.Tool {
		to.known, to.current = branch.Menu, branch.Open && !state.TrustedSince
	}
	return to, nil
}

// Menu returns what an agent can do. Unless its session is open, a runner asks the tool, since trust and commands change.
func (s *Store) Menu(ctx context.Context, to Addressee) (menu transcript.Menu, err error) {
	if to.known != nil && to.current {
		return *to.known, nil
	}
	if err = s.checkAddressee(ctx, to); err == nil {
		menu, err = JobMenu.do(ctx, s, to.Machine, to)
	}
	if err != nil && to.known != nil {
		return *to.known, nil
	}
	return menu, err
}

// Files returns the best few paths for a mention, from the folder that the agent works in. A folder's ends with a slash.
func (s *Store) Files(ctx context.Context, m Mention) ([]string, error) {
	if err := cmp.Or(CheckPath("path", m.Typed), s.checkAddressee(ctx, m.Addressee)); err != nil {
		return nil, err
	}
	return JobFiles.do(ctx, s, m.Machine, m)
}
