package store

import (
	"context"
	"slices"
)

// Role is what a person may do. Each includes those before it.
type Role string

// The roles.
const (
	// Viewer reads.
	Viewer Role = "viewer"
	// Member also starts, steers, stops, decides and lands work.
	Member Role = "member"
	// Owner also trusts projects, makes their rules, sets budgets, and manages tokens and alerts.
	Owner Role = "owner"
)

// Roles lists them from the least to the greatest.
var Roles = []Role{Viewer, Member, Owner}

// Includes reports whether r may do all that need may. An unknown role includes none, and none includes it.
func (r Role) Includes(need Role) bool {
	rank := slices.Index(Roles, need)
	return rank >= 0 && slices.Index(Roles, r) >= rank
}

// FirstOwner names the person whose token the server itself holds. The command line acts as them.
const FirstOwner = "owner"

// Via is the way by which a person's will reaches the store.
type Via string

// The ways. An agent acts for whoever allowed its call, and a schedule for whoever set it.
const (
	ViaBrowser  Via = "browser"
	ViaScript   Via = "script"
	ViaTerminal Via = "terminal"
	ViaAgent    Via = "agent"
	ViaSchedule Via = "schedule"
)

// Actor is who a use case is carried out for. It travels in the context, and with a job to its runner.
type Actor struct {
	// Name is a person's.
	Name string `db:"name" json:"name,omitempty"`
	Role Role   `db:"role" json:"role,omitempty"`
	// Via is empty for what Operator does by itself, which the trail leaves out.
	Via Via `db:"-" json:"via,omitempty"`
	// ViaID is the agent's run, or the schedule.
	ViaID string `db:"-" json:"via_id,omitempty"`
	// inJob is true in the runner, after the asking has been judged and recorded.
	inJob bool
}

// Asker is the Actor who asked for a job, as that is stored.
type Asker struct{ Actor }

// Scan implements sql.Scanner.
func (a *Asker) Scan(src any) error { return scanJSON(src, a) }

type actorKey struct{}

// WithActor returns a context whose use cases are a's.
func WithActor(ctx context.Context, a Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, a)
}

// ActorOf returns who acts in ctx. If nobody was named it is the first owner, since
// only the web server acts for people who cannot reach the database themselves.
func ActorOf(ctx context.Context) Actor {
	if a, named := ctx.Value(actorKey{}).(Actor); named {
		return a
	}
	return Actor{Name: FirstOwner, Role: Owner}
}

// Unattributed returns a context for work that a person's command only happens to set off, such as upkeep.
func Unattributed(ctx context.Context) context.Context {
	return WithActor(ctx, ActorOf(context.Background()))
}

// Context is the one in which a runner does the job: that of whoever asked for it.
func (j *Job) Context(ctx context.Context) context.Context {
	if j.Asker.Name == "" {
		return ctx
	}
	j.Asker.inJob = true
	return WithActor(ctx, j.Asker.Actor)
}

// roleOf selects the role of the person that a column names. One whose token has ended counts as a member.
func roleOf(column string) string {
	return `CASE WHEN ` + column + ` IN (SELECT name FROM ` + livePeople + ` p WHERE role = 'owner') THEN 'owner' ELSE 'member' END`
}

// actor is ActorOf, with the person behind an agent looked up. Which card allowed an agent's call is not
// known here, so of all who allowed something in its live turns, the one with the least rights counts.
func (tx *txn) actor() Actor {
	a := ActorOf(tx.ctx)
	if a.Via == ViaAgent && a.Name == "" {
		a.Name = FirstOwner // with no role, should the run be gone
		tx.get(&a, `SELECT name, `+roleOf("d.name")+` AS role FROM (
				SELECT decider AS name, decided_at FROM requests q JOIN turns t ON t.id = q.turn_id
					WHERE q.run_id = $1 AND t.ended_at IS NULL AND state = 'allowed' AND decider <> ''
				UNION ALL SELECT person, NULL FROM runs WHERE id = $1) d
			ORDER BY decided_at IS NULL, role, decided_at DESC LIMIT 1`, a.ViaID)
	}
	return a
}

// Need refuses an actor without the role. what completes "may not", as in "set a budget".
func (a Actor) Need(role Role, what string) error {
	if a.Role.Includes(role) {
		return nil
	}
	return Refuse(Forbidden, "As a %s, %s may not %s; that takes the role %s.", a.Role, a.Name, what, role)
}
