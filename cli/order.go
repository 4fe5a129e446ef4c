package cli

import (
	"cmp"
	"context"

	"operator/agentrunner"
	"operator/store"
)

// order is work that a command starts and then follows. It is data, so that it
// can be handed to a background process. Exactly one of the pointers is set,
// and the RunID in one is an id as it was typed.
type order struct {
	New      *store.NewRun
	FollowUp *store.NewTurn
	Resume   *store.Resume
	Tickets  *ticketOrder
	JSON     bool
}

// started is a run that a command has set going.
type started struct {
	store.Submission
	// cursor is where the command's part of the run's log begins.
	cursor int64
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
func (a *app) carryOut(ctx context.Context, o order, accepted func(runs []started, here bool) error) error {
	a.signals.outliveTerminal.Store(true)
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
	} else if runner, err = a.startRunner(ctx, true); err != nil {
		return err
	} else {
		defer runner.Close()
	}
	// A first signal does not cut the submission short, which would leave it unknown whether there is a run to stop.
	runs, refusal := a.submit(a.signals.second, o, runner, existing)
	if len(runs) == 0 {
		return refusal
	}
	if refusal != nil {
		a.warn("%v", refusal)
	}
	if accepted != nil {
		if err := accepted(runs, runner != nil); err != nil || runner == nil {
			return err
		}
	}
	f := a.newFollower(runs, runner != nil)
	if err := f.follow(); err != nil {
		return err
	}
	if runner != nil {
		runner.Drain(ctx) // for a follow-up that came in at the last moment
		runner.Close()    // which writes the files that the summary names
	}
	return cmp.Or(f.conclude(), refusal)
}

// locate returns the machine that an order is for, and the run that it continues, if any.
func (a *app) locate(ctx context.Context, o order) (machine string, existing started, err error) {
	var id string
	switch {
	case o.New != nil:
		return o.New.Machine, existing, nil
	case o.Tickets != nil:
		return a.config.Machine, existing, nil
	case o.FollowUp != nil:
		id = o.FollowUp.RunID
	default:
		id = o.Resume.RunID
	}
	ref, err := a.store.Resolve(ctx, id)
	if err != nil {
		return "", existing, err
	}
	run, err := a.store.Run(ctx, ref.RunID)
	return run.Machine, started{Submission: store.Submission(ref), cursor: run.LastSeq}, err
}

// submit has a nil runner when the order is for another machine. It may return
// some runs and the reason why there are no more.
func (a *app) submit(ctx context.Context, o order, runner *agentrunner.Runner, existing started) (_ []started, err error) {
	run, pin := existing, ""
	if runner != nil {
		pin = runner.ID()
	}
	switch {
	case o.Tickets != nil:
		return a.launchTickets(ctx, *o.Tickets, runner)
	case o.Resume != nil:
		err = a.store.ResumeFlow(ctx, store.Resume{RunID: run.RunID, AllowDegraded: o.Resume.AllowDegraded, Pin: pin})
	case o.FollowUp != nil:
		n := *o.FollowUp
		n.RunID, n.BranchID, n.Pin = run.RunID, run.BranchID, pin
		run, err = a.followUp(ctx, n, run.cursor)
	case runner == nil:
		run.Submission, err = a.store.SubmitRun(ctx, *o.New)
	default:
		var n store.NewRun
		if n, err = runner.Prepare(ctx, *o.New); err == nil {
			n.Pin = pin
			run.Submission, err = a.store.CreateRun(ctx, n)
		}
	}
	if err != nil {
		return nil, err
	}
	return []started{run}, nil
}

func (a *app) followUp(ctx context.Context, n store.NewTurn, cursor int64) (started, error) {
	sub, err := a.store.AddTurn(ctx, n)
	if err != nil {
		return started{}, err
	}
	// A repeated submission joins a turn that has already said something.
	if turn, err := a.store.Turn(ctx, sub.TurnID); err == nil && turn.StartedAt != nil {
		cursor = min(cursor, turn.FirstSeq)
	}
	return started{Submission: sub, cursor: cursor}, nil
}
