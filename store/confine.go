package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"operator/store/transcript"
)

// Team is what holds for all people.
type Team struct {
	// Several is false while the first owner has the only token.
	Several bool `db:"several" json:"-"`
	// SandboxMembers confines members: they set nothing to work outside the sandbox.
	SandboxMembers bool `db:"sandbox_members" json:"sandbox_members"`
}

const severalPeople = `EXISTS (SELECT FROM people WHERE token_hash IS NOT NULL)`

// signature is the actor's name, or empty while there is nobody to tell them from.
func (tx *txn) signature() (name string) {
	tx.get(&name, `SELECT $1::text WHERE `+severalPeople, ActorOf(tx.ctx).Name)
	return name
}

// Team returns the team's settings.
func (s *Store) Team(ctx context.Context) (t Team, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&t, `SELECT sandbox_members, `+severalPeople+` AS several FROM team`)
		return nil
	})
	return t, err
}

// SandboxMembers confines members from now on, or ends that. What they have started goes on.
func (s *Store) SandboxMembers(ctx context.Context, on bool) error {
	if err := ActorOf(ctx).Need(Owner, "change where members work"); err != nil {
		return err
	}
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE team SET sandbox_members = $1 WHERE sandbox_members <> $1`, on)
		tx.about(onOrOff(on))
		tx.notify(TopicPeople)
		return nil
	})
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// confined reports whether the actor's work must stay in the sandbox.
func (tx *txn) confined() bool {
	return tx.actor().Role != Owner && tx.exists(`SELECT FROM team WHERE sandbox_members`)
}

func outside(why string) error {
	return Refuse(Forbidden, "Members' work is kept inside the sandbox here. %s", why)
}

// checkUnconfined refuses a confined actor.
func (s *Store) checkUnconfined(ctx context.Context, why string) error {
	return s.direct(ctx, func(tx *txn) error {
		if tx.confined() {
			return outside(why)
		}
		return nil
	})
}

// checkAddressee keeps a confined actor from having a tool started, or a folder listed, where they cannot send a message.
func (s *Store) checkAddressee(ctx context.Context, to Addressee) error {
	if to.Confined && to.Host == "" {
		return nil
	}
	return s.checkUnconfined(ctx, "This agent would work outside it.")
}

// keepInside fails a confined actor's transaction unless a run is in the sandbox, both now and at the end.
func (tx *txn) keepInside(runID string) {
	if tx.deed != nil && !slices.Contains(tx.deed.guarded, runID) && tx.confined() {
		tx.deed.guarded = append(tx.deed.guarded, runID)
		tx.checkInside(runID)
	}
}

func (tx *txn) checkInside(runID string) {
	if tx.leavesSandbox(runID) {
		tx.err = outside("This is or would be work outside it; use the mode sandbox, or ask an owner.")
	}
}

// leavesSandbox goes by the turns in flight too, since a live turn keeps its side and a queued one brings its own mode.
func (tx *txn) leavesSandbox(runID string) bool {
	return tx.exists(`SELECT FROM runs WHERE id = $1 AND permissions <> 'sandbox'
		UNION ALL SELECT FROM turns WHERE run_id = $1 AND ended_at IS NULL AND permissions <> 'sandbox'`, runID)
}

// checkStart refuses a run, or a schedule's, that a confined actor may not start.
func (tx *txn) checkStart(n NewRun) error {
	switch {
	case !tx.confined():
		return nil
	case n.Permissions != ModeSandbox:
		return outside("Use the mode sandbox, or ask an owner.")
	case n.SaveDir != "":
		return outside("save writes outside it; leave that out, and take the results from the run's page.")
	}
	return tx.checkOpenToMembers(n.Machine, n.Host, n.Dir)
}

// checkOpenToMembers refuses a directory that no owner has chosen for sandboxes. A workspace is writable,
// so one such as ~/.ssh would be a way out; so would a folder below a project, which a sandbox can make a link.
func (tx *txn) checkOpenToMembers(machine, host, dir string) error {
	if tx.exists(`SELECT FROM projects WHERE machine = $1 AND host = $2 AND dir = $3 AND permissions = 'sandbox'`, clean(machine), clean(host), clean(dir)) {
		return nil
	}
	return outside("It starts in the top folder of a project whose default mode an owner has set to sandbox, and " + dir + " is not one.")
}

// checkBoard is checkOpenToMembers for whatever reads or writes a directory's tickets.
func (s *Store) checkBoard(ctx context.Context, b Board) error {
	return s.direct(ctx, func(tx *txn) error {
		if !tx.confined() {
			return nil
		}
		return tx.checkOpenToMembers(cmp.Or(b.Machine, DefaultMachine), "", b.Dir)
	})
}

// checkDecision refuses what the actor's role, or the sandbox, does not let them decide.
func (tx *txn) checkDecision(req Request, d Decision) error {
	if d.Remember == ForProject {
		if err := tx.actor().Need(Owner, "make a project's rules"); err != nil {
			return err
		}
	}
	switch {
	case req.State != transcript.StatePending && d.Remember == "", !tx.confined():
		return nil
	case d.Allow && d.Remember != "": // a rule can name a local address, which no card lets a sandbox reach
		return outside("A rule that allows could open it; allow this once, or ask an owner.")
	case d.Allow && req.Ask.Call.AcceptsSettings():
		return outside("Accepted settings also hold for runs outside it, so only an owner accepts them.")
	case (d.Allow || strings.TrimSpace(d.Reason) != "" || d.Remember != "") && tx.leavesSandbox(req.RunID):
		return outside("This run is outside it, so you can only deny its requests, and without a reason or a rule, which its agent would read.")
	}
	return nil
}

// checkBudget refuses a budget that was typed by someone who may not set one.
func checkBudget(ctx context.Context, b Budget) error {
	if b == (Budget{}) {
		return nil
	}
	return ActorOf(ctx).Need(Owner, "set a budget")
}
