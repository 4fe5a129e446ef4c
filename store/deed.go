package store

import (
	"cmp"
	"context"
	"regexp"
	"runtime"
	"strings"
)

// deed is what one transaction does for an actor. Store.change makes it, judges it and writes it to the
// trail, and finds its use case on the call stack. So a new use case is recorded, and is kept from
// a confined member, without a line of its own; useCases only words it better, or exempts it.
type deed struct {
	useCase
	// runID and subject say what it was done to. The run is the first that was locked.
	runID, subject string
	// each, if set, are the runs that it was done to alike. Each has its own entry.
	each []string
	// wrote is false for a change that found nothing to do, such as a second click.
	wrote bool
	// guarded are the runs that must still be in the sandbox at the end.
	guarded []string
	// by, if set, is whom the trail names in place of the context's actor.
	by *Actor
}

// useCase says how a method of Store appears in the trail, and whether it can set anything to work.
type useCase struct {
	// action is empty for bookkeeping.
	action string
	// inert is true if it runs nothing and tells an agent nothing, or else makes its own checks.
	inert bool
}

var useCases = map[string]useCase{
	"CreateRun": {action: "started"}, "StartTicket": {action: "launched a ticket"}, "CreateImported": {action: "imported"},
	"AddTurn": {action: "sent a message"}, "SendQueue": {action: "sent the queue"}, "ChangeQueued": {action: "changed a queued message"},
	"ForkFrom": {action: "forked"}, "ForkToWorktree": {action: "forked"}, "Rewind": {action: "rewound"},
	"SetPermissions": {action: "set the mode"}, "SetRunBudget": {action: "set a budget"}, "SetDailyBudget": {action: "set a daily budget"},
	"UnpauseFlow": {action: "lifted the pause"}, "SteerFlow": {action: "steered"}, "ResumeFlow": {action: "continued"},
	"StartCheck": {action: "ran the check"}, "StartReview": {action: "asked for a review"}, "SendComments": {action: "sent comments"},
	"CloseWorktree": {action: "asked to merge"}, "BeginClosingWorktree": {action: "asked to merge"},
	"PickAttempt": {action: "picked an attempt"}, "BeginPick": {action: "picked an attempt"}, "StartMergeAll": {action: "asked to merge all"},
	"AskPull": {action: "asked to push"}, "BeginPull": {action: "asked to push"}, "ClaimService": {action: "started a service"},
	"CreateSchedule": {action: "made a schedule"}, "EditSchedule": {action: "edited a schedule"}, "EnableSchedule": {action: "switched a schedule"},
	"TriggerSchedule": {action: "triggered a schedule"}, "FireDue": {action: "fired"}, "DeleteSchedule": {action: "deleted a schedule"},
	"TicketWritten": {action: "wrote a ticket"}, "DeleteTicket": {action: "deleted a ticket"}, "FinishTicket": {action: "moved a ticket"},
	"ForgetBoard": {action: "took a project off the board"}, "RemoveMachine": {action: "removed a machine"}, "DeleteRun": {action: "deleted"},
	"TrustProject": {action: "trusted"}, "UntrustProject": {action: "ended trust"}, "SetDefaults": {action: "set defaults"},
	"SetOpenings": {action: "set the sandbox's openings"}, "AddRules": {action: "made a rule"}, "RemoveRule": {action: "removed a rule"},
	"CreateToken": {action: "made a token"}, "RevokeToken": {action: "revoked a token"}, "SandboxMembers": {action: "set members' sandbox"},
	"SignIn": {action: "signed in"}, "SignOut": {action: "signed out"}, "NewSignInCode": {action: "made a sign-in link"},
	"ChooseAlerts": {action: "chose their alerts"}, "AddDevice": {action: "turned on push"}, "RemoveDevice": {action: "turned off push"},
	"SignOutDevice": {action: "signed a device out"}, "TryNow": {action: "tried a held account"}, "NoteToken": {action: "changed the first owner's token"},

	"Stop": {"stopped", true}, "Withdraw": {"withdrew a message", true}, "StopTask": {"stopped a task", true}, "PauseFlow": {"paused", true},
	"StopService": {"stopped a service", true}, "StopMergeAll": {"stopped merging", true}, "StopAutoPush": {"ended automatic pushes", true},
	"RenameRun": {"renamed", true}, "ArchiveRun": {"archived", true}, "MarkReviewed": {"marked as reviewed", true},
	"AddComment": {"commented", true}, "EditComment": {"edited a comment", true}, "DeleteComment": {"deleted a comment", true},
	"WorktreeMerged": {"merged", true}, "WorktreeDiscarded": {"discarded", true},

	// A decision is in the trail as its request.
	"Decide": bookkeeping, "ExpireRequests": bookkeeping, "MarkRead": bookkeeping, "MarkLooked": bookkeeping, "MarkViewed": bookkeeping,
	"ShowLines": bookkeeping, "CatchUp": bookkeeping, "Grow": bookkeeping, "Locate": bookkeeping, "JoinProject": bookkeeping,
	"SyncTickets": bookkeeping, "ResyncTickets": bookkeeping, "PublishMachine": bookkeeping, "Notice": bookkeeping,
	"SaveChangeSets": bookkeeping, "ChangesUnreadable": bookkeeping, "SaveCommands": bookkeeping, "SaveRestorePoint": bookkeeping,
	"SaveTerminalCommand": bookkeeping, "SaveService": bookkeeping, "SaveAccount": bookkeeping, "SettleRewind": bookkeeping,
	"NoteSetUp": bookkeeping, "SetTarget": bookkeeping, "SetBase": bookkeeping, "SetWorktreeBack": bookkeeping, "WorktreeRemoved": bookkeeping,
	"WorktreeCombined": bookkeeping, "AdvanceMerge": bookkeeping, "CloseSessions": bookkeeping, "RemoveRunner": bookkeeping,
	"DrainRunner": bookkeeping, "SavePull": bookkeeping, "PullCommitted": bookkeeping, "PullPushed": bookkeeping, "PullAnswered": bookkeeping,
	"PullUnreachable": bookkeeping, "PullLanded": bookkeeping, "PullLeftWork": bookkeeping, "MarkSaved": bookkeeping, "MarkExported": bookkeeping,
	"Look": bookkeeping, "TestDispatch": bookkeeping, "EndDispatch": bookkeeping, "AlertOrigin": bookkeeping, "AddSender": bookkeeping,
	"MoveTickets": bookkeeping,
}

var (
	bookkeeping = useCase{inert: true}
	storeMethod = regexp.MustCompile(`/store\.\(\*Store\)\.([A-Z]\w*)`)
	laterWord   = regexp.MustCompile(`\B[A-Z]`)
)

// newDeed returns nil for what Operator does by itself.
func newDeed(ctx context.Context) *deed {
	actor := ActorOf(ctx)
	if actor.Via == "" {
		return nil
	}
	name := callingUseCase()
	found, known := useCases[name]
	if !known && !actor.inJob {
		found.action = strings.ToLower(laterWord.ReplaceAllString(name, " $0"))
	}
	return &deed{useCase: found}
}

// callingUseCase is the innermost exported method of Store that is running.
func callingUseCase() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if match := storeMethod.FindStringSubmatch(frame.Function); match != nil {
			return match[1]
		}
	}
	return ""
}

// saw notes a statement that found rows. Asking a runner changes nothing yet.
func (d *deed) saw(query string) {
	if d != nil && !strings.HasPrefix(query, "SELECT") && !strings.HasPrefix(query, "INSERT INTO jobs ") {
		d.wrote = true
	}
}

// aside returns a function that forgets the writes made since, as ones that only follow from others.
func (d *deed) aside() func() {
	if d == nil {
		return func() {}
	}
	wrote := d.wrote
	return func() { d.wrote = wrote }
}

// about names what the deed was done to, or with. It is never a prompt, since the trail outlives those.
func (tx *txn) about(subject string) {
	if d := tx.deed; d != nil && d.subject == "" {
		d.subject = subject
	} else if d != nil {
		d.subject += ": " + subject
	}
}

// did words the deed, where one use case has several.
func (tx *txn) did(action string) {
	if tx.deed != nil {
		tx.deed.action = action
	}
}

// locked is told of each run that the transaction locks.
func (tx *txn) locked(runID string) {
	if d := tx.deed; d != nil {
		d.runID = cmp.Or(d.runID, runID)
		if !d.inert && !ActorOf(tx.ctx).inJob {
			tx.keepInside(runID)
		}
	}
}

// doneTo is told of each of several runs that the deed is done to alike.
func (tx *txn) doneTo(runID string) {
	if tx.locked(runID); tx.deed != nil {
		tx.deed.each = append(tx.deed.each, runID)
	}
}

// conclude judges what the deed has left, and writes it to the trail.
func (tx *txn) conclude() {
	d := tx.deed
	if d == nil {
		return
	}
	for _, runID := range d.guarded {
		tx.checkInside(runID)
	}
	if !d.wrote || d.action == "" {
		return
	}
	if d.each == nil {
		d.each = []string{d.runID}
	}
	a := tx.actor()
	if d.by != nil {
		a = *d.by
	}
	for _, runID := range d.each {
		tx.exec(`INSERT INTO actions (id, person, via, via_id, action, run_id, subject) VALUES ($1, $2, $3, $4, $5, $6, left($7, 1000))`,
			NewID("act"), a.Name, a.Via, a.ViaID, d.action, runID, clean(d.subject))
	}
	tx.notify(TopicTrail)
}

// TicketWritten records that the actor has made or edited a ticket's file, which no transaction holds.
func (s *Store) TicketWritten(ctx context.Context, name string) error {
	return s.change(ctx, func(tx *txn) error {
		if tx.about(name); tx.deed != nil {
			tx.deed.wrote = true
		}
		return nil
	})
}
