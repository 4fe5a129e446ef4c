package cli

import (
	"cmp"
	"context"

	"operator/agentrunner"
	"operator/cli/follow"
	"operator/store"
)

// order is work that a command starts and then follows. It is data, so that it
// can be handed to a background process. Exactly one of the first six fields is set,
// and the RunID in one is an id as it was typed.
type order struct {
	New      *store.CheckedRun
	FollowUp *store.NewTurn
	Resume   *store.Resume
	Check    *store.NewCheck
	Review   *store.NewReview
	Tickets  *ticketOrder
	// Comments sends the unsent review comments with FollowUp.
	Comments bool
	JSON     bool
	// From has FollowUp fork from the end of that turn, with Worktree into a new run.
	From     string
	Worktree bool
	// Rewind has FollowUp take the place of the turn that it goes back to.
	Rewind *store.Rewind
	// Database is set for a background process.
	Database databaseURLs
}

// execute carries out an order in this process, or in a detached one.
func (a *app) execute(ctx context.Context, o order, background bool) error {
	if o.JSON = a.json; background {
		return a.detach(ctx, o)
	}
	return a.carryOut(ctx, o, nil)
}

// carryOut starts an order's runs and follows them to their end. Runs on this
// machine get a runner of their own, so that their agents have this shell's
// environment. accepted, if not nil, takes the place of the greeting.
func (a *app) carryOut(ctx context.Context, o order, accepted func(runs []follow.Started, here bool) error) error {
	a.signals.OutliveTerminal.Store(true)
	if a.onLimit = store.FailOnLimit; a.waitForLimits || accepted != nil {
		a.onLimit = store.WaitOnLimit
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	machine, existing, err := a.locate(ctx, o)
	if err != nil {
		return err
	}
	var runner *agentrunner.Runner
	if machine != a.config.Machine {
		a.keepUp()
	} else if runner, err = a.startRunner(ctx, false); err != nil {
		return err
	} else {
		defer runner.Close()
	}
	// A first signal does not cut the submission short, which would leave it unknown whether there is a run to stop.
	runs, refusal := a.submit(a.signals.Second, o, runner, existing)
	if len(runs) == 0 {
		return refusal
	}
	if o.New != nil || o.Tickets != nil {
		if runs, err = a.withAttempts(a.signals.Second, runs); err != nil {
			return err
		}
	}
	if refusal != nil {
		a.warn("%v", refusal)
	}
	if accepted != nil {
		if err := accepted(runs, runner != nil); err != nil || runner == nil {
			return err
		}
	}
	f := a.console().NewFollower(runs, runner != nil)
	defer f.Close()
	if err := f.Follow(); err != nil {
		return err
	}
	if runner != nil {
		runner.Drain(ctx) // for a follow-up that came in at the last moment
		runner.Close()    // which writes the files that the summary names
	}
	ended, exit := f.Conclude()
	if exit == nil {
		ended, exit = a.conclude(runs, ended)
	}
	if exit == nil && a.signals.CtrlC() {
		return exitCode(exitStopped)
	}
	for _, run := range ended { // the first that is not a success
		exit = cmp.Or(exit, exitOn(run))
	}
	return cmp.Or(exit, refusal)
}

// locate returns the machine that an order is for, and the run that it continues, if any.
func (a *app) locate(ctx context.Context, o order) (machine string, existing follow.Started, err error) {
	var id string
	switch {
	case o.New != nil:
		return o.New.Machine, existing, nil
	case o.Tickets != nil:
		return a.config.Machine, existing, nil
	case o.FollowUp != nil:
		id = o.FollowUp.RunID
	case o.Check != nil:
		id = o.Check.RunID
	case o.Review != nil:
		id = o.Review.RunID
	default:
		id = o.Resume.RunID
	}
	ref, err := a.store.Resolve(ctx, id)
	if err != nil {
		return "", existing, err
	}
	run, err := a.store.Run(ctx, ref.RunID)
	return run.Machine, follow.Started{Submission: store.Submission(ref), Cursor: run.LastSeq}, err
}

// submit has a nil runner when the order is for another machine. It may return
// some runs and the reason why there are no more.
func (a *app) submit(ctx context.Context, o order, runner *agentrunner.Runner, existing follow.Started) (_ []follow.Started, err error) {
	run, pin := existing, ""
	if runner != nil {
		pin = runner.ID()
	}
	switch {
	case o.Tickets != nil:
		return a.launchTickets(ctx, *o.Tickets, pin)
	case o.Resume != nil:
		err = a.store.ResumeFlow(ctx, store.Resume{RunID: run.RunID, AllowDegraded: o.Resume.AllowDegraded, Pin: pin})
	case o.Review != nil:
		run, err = a.startReview(ctx, *o.Review, run.RunID, pin)
	case o.Comments:
		n := *o.FollowUp
		n.RunID, n.BranchID, n.Pin = run.RunID, run.BranchID, pin
		run.Submission, err = a.store.SendComments(ctx, n, "")
	case o.Check != nil:
		run.Checking = true
		run.Submission, err = a.store.StartCheck(ctx, store.NewCheck{RunID: run.RunID, Command: o.Check.Command, Pin: pin})
	case o.FollowUp != nil:
		n := *o.FollowUp
		n.RunID, n.BranchID, n.Pin = run.RunID, run.BranchID, pin
		switch {
		case o.Rewind != nil:
			run.Submission, err = a.resend(ctx, *o.Rewind, n)
		case o.From != "":
			run, err = a.forkFrom(ctx, o, n, run.Cursor)
		default:
			run, err = a.followUp(ctx, n, run.Cursor)
		}
	default:
		run.Submission, err = a.create(ctx, *o.New, pin)
	}
	if err != nil {
		return nil, err
	}
	return []follow.Started{run}, nil
}

func (a *app) create(ctx context.Context, n store.CheckedRun, pin string) (store.Submission, error) {
	prepare, err := a.preparer(n.Machine)
	if err != nil {
		return store.Submission{}, err
	}
	prepared, err := prepare(ctx, n)
	if err != nil {
		return store.Submission{}, err
	}
	prepared.Pin, prepared.Attachments = pin, n.Attachments
	return a.store.CreateRun(ctx, prepared)
}

func (a *app) followUp(ctx context.Context, n store.NewTurn, cursor int64) (follow.Started, error) {
	sub, err := a.store.AddTurn(ctx, n)
	if err != nil {
		return follow.Started{}, err
	}
	// A repeated submission joins a turn that has already said something.
	if turn, err := a.store.Turn(ctx, sub.TurnID); err == nil && turn.StartedAt != nil {
		cursor = min(cursor, turn.FirstSeq)
	}
	return follow.Started{Submission: sub, Cursor: cursor}, nil
}
