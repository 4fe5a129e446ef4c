package store

import "context"

// JobFirstLook only looks: it changes nothing on the disk.
const JobFirstLook JobKind[Place, FirstLook] = "first_look"

// DemoTool is the scripted agent, which needs no account.
const DemoTool = "demo"

// FirstLook is what a runner finds out for a person's first change in a directory.
type FirstLook struct {
	Place Place `json:"place"`
	// NoWorktree and NoSandbox say why the work cannot have one, and are empty if it can.
	NoWorktree string `json:"no_worktree"`
	NoSandbox  string `json:"no_sandbox"`
	// Check is the usual test command for the files there, if there is one. It runs only if a person submits it.
	Check string `json:"check"`
	// Logins has each tool that can be launched.
	Logins []Login `json:"logins"`
}

// Login is what a tool says of its account.
type Login struct {
	Tool        string `json:"tool"`
	DisplayName string `json:"display_name"`
	// Asked is false for a tool that has no way to say.
	Asked bool `json:"asked"`
	// Problem says that it is not logged in, and the fix.
	Problem string `json:"problem"`
}

// FirstLook has a runner look at a place on its own machine. It refuses one in which the actor may start nothing.
func (s *Store) FirstLook(ctx context.Context, at Place) (FirstLook, error) {
	if err := CheckPath("directory", at.Dir); err != nil {
		return FirstLook{}, err
	}
	look, err := JobFirstLook.do(ctx, s, at.Machine, at)
	if err != nil {
		return look, err
	}
	// Only the runner knows which folder a path such as ~/app is.
	return look, s.direct(ctx, func(tx *txn) error {
		return tx.checkStart(NewRun{Machine: look.Place.Machine, Dir: look.Place.Dir, Permissions: ModeSandbox})
	})
}
