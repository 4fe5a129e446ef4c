package session

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"time"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/gate"
	"operator/agentrunner/guard"
	"operator/agentrunner/proc"
	"operator/agentrunner/project/locate"
	"operator/store"
	"operator/store/transcript"
)

// interruptPatience is how long an agent may take to end a turn before its session is closed.
const interruptPatience = time.Second

// errTurnOver ends the requests of a turn that ended by itself. They are asked again in the next.
var errTurnOver = errors.New("the turn is over")

// turn is one claimed turn being carried out.
type turn struct {
	Claim
	*recorder
	service *Service
	// session, if set, is the branch's, and the turn holds its baton.
	session *session
	tool    *catalog.Tool
	// dir is where the agent works: the run's directory, its worktree, or a path on its host.
	dir       string
	place     locate.Place
	workspace driver.Workspace
	// ssh is a new connection to the run's host.
	ssh *proc.SSH
	// trust is as in basis.
	trust string
	// policy has all but the rules, which are read for each call.
	policy   gate.Policy
	notebook notebook
	purse    purse
	point    point
	// openings and hosts matter only in the sandbox.
	openings store.Openings
	hosts    hostBook
	// keeper is nil when the agent's sessions cannot be snapshotted.
	keeper driver.Keeper
	// expired is true once one of the turn's requests has expired.
	expired atomic.Bool
	// approved is true once a plan has been, which ends plan mode.
	approved atomic.Bool
	// ended receives the driver's end of the turn. earlier is what the agent's own turns before it consumed.
	ended   chan driver.TurnEnded
	earlier transcript.Usage
	// asking ends with the turn's requests.
	asking    context.Context
	endAsking context.CancelCauseFunc
}

func newTurn(s *Service, claim Claim) *turn {
	t := &turn{Claim: claim, service: s, session: s.take(claim.Branch.ID), ended: make(chan driver.TurnEnded, 1)}
	t.recorder = newRecorder(t)
	t.asking, t.endAsking = context.WithCancelCause(s.life)
	if t.session != nil { // it may have stored more since the claim
		was := t.session.last.Branch
		t.Branch.SnapshotSize, t.Branch.SnapshotHash = was.SnapshotSize, was.SnapshotHash
	}
	return t
}

// prompted reports whether the turn has something to send, which one that the agent began has not.
func (t *turn) prompted() bool { return t.Turn.Role != transcript.RoleOwn }

// lasting reports whether the turn should leave its session open.
func (t *turn) lasting() bool {
	return (t.Turn.Lasting || t.Run.Dock) && !t.Run.Kind.IsFlow() && t.service.keeps()
}

func (t *turn) carryOut(ctx context.Context) store.Outcome {
	var end driver.TurnEnded
	if err := guard.Do(func() (err error) {
		end, err = t.drive(ctx)
		return err
	}); err != nil {
		end = driver.TurnEnded{Err: err, Last: true}
	}
	t.leave(ctx, &end)
	t.saveNotes()
	out := t.outcome(end.Result, end.Err, context.Cause(ctx))
	if !errors.Is(context.Cause(ctx), Lost) {
		t.recordEnd(end.Position)
		out = t.withCheck(ctx, out)
	}
	return out
}

// drive gives the agent the turn, and returns its end. An error means that the agent did not get it.
func (t *turn) drive(ctx context.Context) (end driver.TurnEnded, err error) {
	if t.tool, err = t.service.machine.Tool(t.Branch.Tool); err != nil {
		return end, fmt.Errorf(`%w. If it was added since the runner started, run "operator tools --recheck"`, err)
	}
	if err = t.prepare(ctx); err != nil || t.onlyChecks() {
		return end, err
	}
	if err = t.takePoint(ctx); err != nil {
		return end, err
	}
	if t.prompted() {
		err = t.send(ctx)
	} else if t.session == nil || !t.session.attach(t) {
		err = store.Ending{Status: store.Cancelled, Cause: transcript.CauseNotStarted, Reason: "The agent's session closed before this turn had a slot."}
	}
	if err != nil {
		return end, err
	}
	return t.await(ctx), nil
}

// send starts the turn in the open session if that takes it, and otherwise in a new one.
func (t *turn) send(ctx context.Context) error {
	in := t.input(ctx, t.Turn)
	if t.tool.Protocol == catalog.ProtocolText {
		if err := t.checkPlain(in); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s := t.session; s != nil {
		s.attach(t)
		if err := t.sendAttached(ctx, in); !errors.Is(err, driver.ErrReopen) {
			return err
		}
		s.detach()
		if err := t.startOver(ctx, "the agent must start anew for other settings or an attachment"); err != nil {
			return err
		}
	}
	if err := t.open(ctx, &in); err != nil {
		return err
	}
	return t.session.agent.Send(ctx, in)
}

// interrupt has the agent end the turn. If it does not in time, the end is the session's last.
func (t *turn) interrupt(ctx context.Context) driver.TurnEnded {
	s, patience := t.session, interruptPatience
	if s.hasTasks(t) {
		patience = stopPatience
	}
	stopping, cancel := context.WithTimeout(s.life, patience)
	defer cancel()
	err := s.agent.Interrupt(stopping)
	if t.endAsking(ctx.Err()); err == nil {
		select {
		case end := <-t.ended:
			return end
		case <-stopping.Done():
		}
	}
	return driver.TurnEnded{Err: ctx.Err(), Last: true}
}

// leave closes the turn's session unless it stays open, and stores its snapshot.
// Only closing proves that a stopped turn's commands are gone, so after a Stop or
// a failure a session stays only for the sake of the tasks of earlier turns.
func (t *turn) leave(ctx context.Context, end *driver.TurnEnded) {
	s := t.session
	if s == nil || t.onlyChecks() {
		t.endAsking(context.Canceled)
		if t.ssh != nil {
			t.ssh.Close()
		}
		return
	}
	well := end.Err == nil && ctx.Err() == nil
	if end.Last || !t.service.keeps() || errors.Is(context.Cause(ctx), Lost) || (!well || !t.lasting()) && !s.hasTasks(t) {
		t.endAsking(context.Canceled)
		s.shut()
		select {
		case late := <-t.ended: // it still says what the turn consumed
			end.Result = late.Result
		default:
		}
	} else if t.endAsking(errTurnOver); ctx.Err() != nil {
		s.stopTasks(func(running task) bool { return running.turn == t })
	}
	t.leaveSandbox(s)
	s.saveSaid()
	if err := t.saveSnapshot(); err != nil {
		t.Emit(driver.Notice{Text: "The agent's session could not be snapshotted: " + err.Error()})
	}
}
