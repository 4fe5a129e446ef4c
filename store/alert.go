package store

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"operator/store/transcript"
)

// TopicAlerts is the outbox, the receivers and how they fare.
const TopicAlerts Topic = "alerts"

// AlertEvent is a sort of thing that people can be told of.
type AlertEvent string

// The events.
const (
	AlertNeedsYou AlertEvent = "needs_you"
	AlertFinished AlertEvent = "finished"
	AlertFailed   AlertEvent = "failed"
	AlertReview   AlertEvent = "ready_for_review"
	// AlertLimit is a usage limit or a budget that has been reached.
	AlertLimit AlertEvent = "limit"
	// AlertTest cannot be chosen, and is never in the outbox.
	AlertTest AlertEvent = "test"
)

// AlertEvents lists those that can be chosen.
var AlertEvents = []AlertEvent{AlertNeedsYou, AlertFinished, AlertFailed, AlertReview, AlertLimit}

var eventAliases = map[string]AlertEvent{"review": AlertReview, "budget": AlertLimit}

// Label is the event as people read it.
func (e AlertEvent) Label() string {
	if e == AlertLimit {
		return "Limit or budget reached"
	}
	return strings.ToUpper(string(e[:1])) + strings.ReplaceAll(string(e[1:]), "_", " ")
}

// ParseAlertEvents reads names, each of which may be several with commas between, and returns them in the order of AlertEvents.
func ParseAlertEvents(names []string) ([]AlertEvent, error) {
	chosen := map[AlertEvent]bool{}
	for name := range strings.SplitSeq(strings.Join(names, ","), ",") {
		word := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
		event, aliased := eventAliases[word]
		if !aliased {
			event = AlertEvent(word)
		}
		if word != "" && !slices.Contains(AlertEvents, event) {
			return nil, Refuse(Invalid, "%q is not an event; they are needs_you, finished, failed, ready_for_review and limit", transcript.Headline(name, 40))
		}
		chosen[event] = true
	}
	return slices.DeleteFunc(slices.Clone(AlertEvents), func(e AlertEvent) bool { return !chosen[e] }), nil
}

// Alert is one thing that a receiver is to be told.
type Alert struct {
	// ID is the same at every try, and for every receiver of the same event.
	ID        string     `db:"id"`
	Event     AlertEvent `db:"event"`
	RunID     string     `db:"run_id"`
	RequestID string     `db:"request_id"`
	// Status and Cause are the run's, if it has ended or waits for a person.
	Status Status           `db:"status"`
	Cause  transcript.Cause `db:"cause"`
	// Title is in Operator's own words. RunTitle and Detail are one line each, and may be an agent's.
	Title    string `db:"title"`
	RunTitle string `db:"run_title"`
	Detail   string `db:"detail"`
	// Path is that of the page to open.
	Path      string    `db:"path"`
	CreatedAt time.Time `db:"created_at"`
	// Rejections counts the tries at which the receiver was well, but would not take this alert.
	Rejections int `db:"rejections"`
}

// audience chooses receivers. Each gets the first of the events that it has chosen, unless it has chosen toldAlready.
type audience struct {
	events      []AlertEvent
	toldAlready AlertEvent
}

func those(events ...AlertEvent) audience { return audience{events: events} }

// alert puts an alert in the outbox of each receiver that wants it. The caller holds the run's lock.
// The id comes from the transaction, which therefore tells of one event once however often it settles the run.
// A receiver that is locked is being deleted, and waiting for that could deadlock.
func (tx *txn) alert(run Run, to audience, a Alert) {
	if a.Path == "" {
		a.Path = "/runs/" + run.ID
	}
	if tx.exec(`INSERT INTO alerts (receiver_id, id, event, run_id, request_id, run_title, status, cause, title, detail, path)
		SELECT v.id, 'alt_' || left(encode(sha256(convert_to(concat($1::text, $2::text, first.event, now()), 'UTF8')), 'hex'), 20), first.event, $1, $2, $3, $4, $5, $6, $7, $8
		FROM (SELECT id, `+chosenEvents+` AS events FROM receivers v WHERE `+receiverLives+` FOR KEY SHARE SKIP LOCKED) v,
			LATERAL (SELECT event FROM unnest($9::text[]) WITH ORDINALITY e (event, n) WHERE coalesce(event = ANY(v.events), true) ORDER BY n LIMIT 1) first
		WHERE $10 = '' OR $10 <> ALL(v.events) ON CONFLICT DO NOTHING`,
		run.ID, a.RequestID, alertLine(run.Caption(), 120), a.Status, a.Cause, a.Title, alertLine(a.Detail, 300), a.Path, eventNames(to.events), to.toldAlready) > 0 {
		tx.notify(TopicAlerts)
	}
}

// alertLine also drops the marks that would make a command read in another order than it runs.
func alertLine(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, transcript.Headline(text, limit))
}

// alertRequest tells of a request that is pending, once its run has been settled.
func (tx *txn) alertRequest(run Run, req Request) {
	if !tx.hasReceivers {
		return
	}
	title := "Permission required"
	switch req.Ask.Kind {
	case transcript.AskQuestion:
		title = "The agent has a question"
	case transcript.AskPlan:
		title = "Plan approval required"
	}
	tx.alert(run, those(AlertNeedsYou), Alert{RequestID: req.ID, Status: AwaitingInput, Title: title, Detail: req.Ask.Summary(), Path: "/requests/" + req.ID})
}

// alertEnd tells how a run ended that has just been settled. A person who stopped it knows.
func (tx *txn) alertEnd(runID string) {
	run, _ := tx.run1(runID)
	var last Turn
	tx.get(&last, `SELECT id, role, status, cause, reason, left(btrim(result, E' \n'), 2000) AS result FROM turns
		WHERE run_id = $1 AND ended_at IS NOT NULL AND NOT waiting ORDER BY ended_at DESC LIMIT 1`, runID)
	if run.Status == Cancelled || run.Cause == transcript.CauseRestored || last.Role == transcript.RoleTerminal || last.Status == Cancelled && !run.Kind.IsFlow() {
		return
	}
	to, a := those(AlertFailed), Alert{Status: run.Status, Cause: run.Cause, Title: "Run " + strings.ToLower(run.Status.Label()), Detail: run.Reason}
	checked := last.Role == transcript.RoleCheck && !run.Kind.IsFlow()
	switch {
	case run.Verdict() == CheckFailed || checked && run.CheckResult == CheckFailed:
		a.Title, a.Cause = "Check failed", transcript.CauseCheck
		tx.get(&a.Detail, `SELECT left(command, 200) || ': ' || reason FROM checks WHERE run_id = $1 ORDER BY created_at DESC LIMIT 1`, runID)
	case checked && last.Status == Completed && tx.merging(runID).TurnID == last.ID: // only a step of a Merge all
		return
	case checked:
		if a.Title, a.Detail = run.CheckResult.Words(), last.Reason; last.Status == Completed {
			to = those(AlertFinished)
		}
	case OverBudget(run.Cause):
		a.Title, to.toldAlready = "Stopped by a budget", AlertLimit
	case run.Cause == transcript.CauseLimit:
		a.Title, to = "Usage limit reached", those(AlertLimit, AlertFailed)
	case run.Status != Completed:
	case run.ReviewOf == "" && run.AwaitsReview:
		a.Title, a.Path, to = "Ready for review", "/runs/"+runID+"?view=changes", those(AlertReview, AlertFinished)
	case run.Kind == KindTicket && !run.Dock:
		a.Title, to = "Ready for review", those(AlertReview, AlertFinished)
	default:
		a.Title, to = "Run finished", those(AlertFinished)
	}
	if a.Detail == "" && !checked {
		a.Detail = last.Result
	}
	tx.alert(run, to, a)
}

// alertHeld tells of a budget or an account that has just run out under a run.
func (tx *txn) alertHeld(run Run, cause transcript.Cause, reason string) {
	to, a := those(AlertLimit), Alert{Cause: cause, Title: "Budget reached", Detail: reason}
	switch cause {
	case transcript.CauseLimit:
		a.Title = "Usage limit reached"
	case transcript.CauseLoggedOut:
		a.Title, to = "A tool is logged out", those(AlertNeedsYou)
	}
	tx.alert(run, to, a)
}

func eventNames(events []AlertEvent) any {
	names := make([]string, len(events))
	for i, event := range events {
		names[i] = string(event)
	}
	return texts(names)
}

// ChooseAlerts sets which events reach the actor's devices.
func (s *Store) ChooseAlerts(ctx context.Context, events []AlertEvent) error {
	return s.change(ctx, func(tx *txn) error {
		person := ActorOf(ctx).Name
		if tx.exec(`INSERT INTO alert_choices (person, events) SELECT name, $2 FROM people WHERE name = $1 FOR KEY SHARE
			ON CONFLICT (person) DO UPDATE SET events = excluded.events`, person, eventNames(events)) == 0 {
			return errRevoked
		}
		tx.exec(`DELETE FROM alerts a USING receivers v WHERE v.id = a.receiver_id AND v.person = $1 AND a.event <> ALL($2)`, person, eventNames(events))
		tx.notify(TopicAlerts)
		return nil
	})
}

// ChosenAlerts returns the events that reach the actor's devices.
func (s *Store) ChosenAlerts(ctx context.Context) ([]AlertEvent, error) {
	return list[AlertEvent](ctx, s, `SELECT unnest(coalesce((SELECT events FROM alert_choices WHERE person = $1), $2))`, ActorOf(ctx).Name, eventNames(AlertEvents))
}
