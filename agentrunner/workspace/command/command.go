// Package command runs a project's own commands in a run's workspace: its set-up,
// its check and its services. It knows whether they are trusted, and confines a sandboxed run's.
package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/store"
	"operator/store/transcript"
)

// Shell runs a run's code in one directory.
type Shell struct {
	Machine *machine.Machine
	Run     store.Run
	// Dir is the run's directory or lies in its worktree, and has no links.
	Dir      string
	Confined bool
	// Hold is as in proc.Options.
	Hold *os.File
	// Adjust, if set, changes the sandbox of a confined command.
	Adjust func(*sandbox.Spec)
}

// Exec returns once all of a command's processes are gone, having copied its standard
// output and error to output. The command's own failure is a *proc.ExitError.
func (s Shell) Exec(ctx context.Context, cmd driver.Command, output io.Writer) error {
	if s.Confined {
		spec, err := s.Machine.Confine(ctx, s.Run, s.Dir)
		if err != nil {
			return err
		}
		if spec.Hold = s.Hold; s.Adjust != nil {
			s.Adjust(&spec)
		}
		return sandbox.Run(ctx, spec, cmd, output)
	}
	if err := s.checkSeen(ctx); err != nil {
		return err
	}
	local := proc.NewLocal(proc.Options{Dir: s.Dir, Hold: s.Hold})
	defer local.Close()
	cmd.Script = "exec 2>&1\n" + cmd.Script
	p, err := local.Start(ctx, cmd)
	if err != nil {
		return err
	}
	_ = p.CloseStdin()
	if _, err := io.Copy(output, p); err != nil {
		return err
	}
	return p.Wait()
}

func (s Shell) checkSeen(ctx context.Context) error {
	unseen, err := sandbox.Unseen(ctx, s.Machine.StateDir, s.Dir)
	if len(unseen) > 0 {
		return store.Refuse(store.Conflict, "A sandbox made %s, which nobody has looked at yet. Continue the run first; it shows a card.", unseen[0].Path)
	}
	return err
}

// Trusted refuses a workspace that is not trusted as it is now, with the project file that has this hash.
func (s Shell) Trusted(ctx context.Context, hash string) error {
	review, err := s.review(ctx, func(place locate.Place) (store.Survey, error) { return survey.Whole(ctx, place, s.Dir) })
	if err = cmp.Or(err, refusal(review)); err == nil && !review.Binds(survey.ProjectFile, hash) {
		return store.Refuse(store.Conflict, "%s changed while it was being read; try again.", survey.ProjectFile)
	}
	return cmp.Or(err, ctx.Err())
}

// StillTrusted is Trusted for a check that was taken from a trusted project file, whatever that says now. The scripts
// that the check names must be as a person saw them. In the sandbox nothing else matters, since nothing else runs.
func (s Shell) StillTrusted(ctx context.Context, check string) error {
	review, err := s.review(ctx, func(place locate.Place) (found store.Survey, err error) {
		if !s.Confined {
			found, err = survey.Whole(ctx, place, s.Dir)
		}
		scripts := survey.Scripts(place.Root, check).Files
		found.Files = append(slices.DeleteFunc(found.Files, func(f store.BoundFile) bool {
			return f.Path == survey.ProjectFile || slices.Contains(scripts, f)
		}), scripts...)
		return found, err
	})
	return cmp.Or(err, refusal(review), ctx.Err())
}

func (s Shell) review(ctx context.Context, look func(locate.Place) (store.Survey, error)) (store.Review, error) {
	st, review := s.Machine.Store, store.Review{Trust: store.Untrusted}
	var project store.Project
	if err := store.Persist(ctx, func() (err error) {
		project, err = st.Project(ctx, s.Run.ProjectID)
		return err
	}); err != nil || project.TrustedAt == nil {
		return review, err
	}
	place := locate.Dir(s.Dir)
	place.Checkout = locate.Dir(s.Run.Dir).Checkout // an agent can rewrite what a worktree says of itself
	found, err := look(place)
	if err == nil {
		err = store.Persist(ctx, func() (err error) {
			review, err = st.Review(ctx, project.ID, found)
			return err
		})
	}
	if err != nil {
		return review, fmt.Errorf("cannot check the project's trust: %w", err)
	}
	return review, nil
}

func refusal(review store.Review) error {
	var changed []string
	for _, change := range review.Changes {
		changed = append(changed, change.Path)
	}
	switch review.Trust {
	case store.Untrusted:
		return store.Refuse(store.Conflict, "The project is not trusted, so %s is not used. Trust it on its page, or with: operator project trust", survey.ProjectFile)
	case store.Lapsed:
		return store.Refuse(store.Conflict, "These files have changed since the project was trusted: %s. Look at the difference and trust it again.",
			transcript.Headline(strings.Join(changed, ", "), 300))
	}
	return nil
}
