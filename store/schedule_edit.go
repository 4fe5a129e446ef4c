package store

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"operator/store/cadence"
)

// ScheduleEdit changes the fields of a schedule that were sent, and keeps the rest.
type ScheduleEdit struct {
	// Sent reports whether a field was given, even empty, by its name in a form.
	Sent func(field string) bool
	Name string
	When
	// Run's Args are added to the schedule's, or replace them if "args" was sent.
	Run NewRun
}

// When is a schedule's times as a person types them.
type When struct{ Cron, Every, At, Zone string }

func (w When) parse(now time.Time) (cadence.Spec, error) {
	spec, err := cadence.Parse(w.Cron, w.Every, w.At, w.Zone, now)
	if err != nil {
		return spec, Refuse(Invalid, "The schedule cannot be used: %v.", err)
	}
	return spec, nil
}

// When returns the schedule's times as they would be typed.
func (s Schedule) When() When {
	w := When{Cron: s.Cron, Zone: s.Zone, Every: TypedDuration(s.Every)}
	if s.At != nil {
		w.At = strings.TrimSuffix(s.InZone(*s.At).Format(time.DateTime), ":00")
	}
	return w
}

// TypedDuration is d as a person would type it: exactly, without the units that are zero at its end.
func TypedDuration(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	}
	return d.String()
}

// EditSchedule changes a schedule and keeps its firings. Its next time moves only if its
// times change, and its run is checked against the machine only if that changes.
func (s *Store) EditSchedule(ctx context.Context, id string, e ScheduleEdit, prepare Preparer) (edited Schedule, err error) {
	seen, err := s.Schedule(ctx, id)
	if err != nil {
		return edited, err
	}
	checked, err := e.run(seen.Run.NewRun).Check()
	if err != nil {
		return edited, err
	}
	run := checked.NewRun
	if run.Budget != seen.Run.Budget {
		if err := ActorOf(ctx).Need(Owner, "set a budget"); err != nil {
			return edited, err
		}
	}
	if !sameRun(run, seen.Run.NewRun) {
		if run, err = scheduledRun(ctx, checked, prepare); err != nil {
			return edited, err
		}
	}
	err = s.changeSchedule(ctx, seen.ID, func(tx *txn, schedule Schedule) error {
		if !sameRun(schedule.Run.NewRun, seen.Run.NewRun) {
			return Refuse(Conflict, "This schedule was edited by someone else just now; look at it, and send this again.")
		}
		if err := cmp.Or(tx.checkStart(schedule.Run.NewRun), tx.checkStart(run)); err != nil {
			return err
		} else if !sameRun(run, schedule.Run.NewRun) {
			schedule.Person = tx.actor().Name
		}
		if e.Sent("name") {
			if schedule.Name, err = scheduleName(e.Name, run); err != nil {
				return err
			}
		}
		if err := schedule.retime(e.when(schedule.When()), tx.now()); err != nil {
			return err
		}
		tx.exec(`UPDATE schedules SET (name, machine, cron, zone, every, once_at, run, next_at, person) = ($2, $3, $4, $5, $6, $7, $8, $9, $10) WHERE id = $1`,
			schedule.ID, schedule.Name, run.Machine, schedule.Cron, schedule.Zone, schedule.Every, schedule.At, asJSON{run}, schedule.NextAt, schedule.Person)
		tx.get(&edited, selectSchedules+`WHERE id = $1`, schedule.ID)
		return nil
	})
	return edited, err
}

func take[T any](e ScheduleEdit, field string, into *T, sent T) {
	if e.Sent(field) {
		*into = sent
	}
}

func (e ScheduleEdit) when(w When) When {
	if strings.TrimSpace(e.Cron+e.Every+e.At) != "" { // one kind of time replaces another
		w = When{Zone: w.Zone}
	}
	take(e, "cron", &w.Cron, e.Cron)
	take(e, "every", &w.Every, e.Every)
	take(e, "at", &w.At, e.At)
	take(e, "zone", &w.Zone, e.Zone)
	return w
}

// run applies the edit to n. What only made sense with a value that is replaced goes with that value.
func (e ScheduleEdit) run(n NewRun) NewRun {
	was, sent := n, e.Run
	take(e, "kind", &n.Kind, sent.Kind)
	if !e.Sent("kind") && sent.Playbook != "" || n.Kind == KindShowPlay {
		n.Kind = KindPlay // and a show-play again, if it keeps its show
	}
	if !n.Kind.IsPlay() {
		n.Playbook, n.Show = "", ""
	}
	if !n.Kind.IsFlow() {
		n.MaxOps, n.MaxConcurrent, n.DryRun, n.SaveDir = 0, 0, false, ""
	} else {
		n.Effort, n.Plan = "", false
	}
	take(e, "tool", &n.Tool, sent.Tool)
	if CanonicalTool(n.Tool) != was.Tool || sent.Several() {
		n.Model, n.Effort = "", ""
	}
	take(e, "playbook", &n.Playbook, sent.Playbook)
	if n.Args = (map[string]string{}); n.Playbook == was.Playbook && !e.Sent("args") {
		maps.Copy(n.Args, was.Args)
	}
	maps.Copy(n.Args, sent.Args)
	take(e, "prompt", &n.Prompt, sent.Prompt)
	take(e, "model", &n.Model, sent.Model)
	take(e, "effort", &n.Effort, sent.Effort)
	take(e, "plan", &n.Plan, sent.Plan)
	take(e, "expand", &n.Expand, sent.Expand)
	take(e, "cwd", &n.Dir, sent.Dir)
	take(e, "host", &n.Host, sent.Host)
	take(e, "machine", &n.Machine, sent.Machine)
	take(e, "permissions", &n.Permissions, sent.Permissions)
	take(e, "timeout", &n.Timeout, sent.Timeout)
	take(e, "worktree", &n.Worktree, sent.Worktree)
	if !n.Worktree {
		n.Base = ""
	}
	take(e, "base", &n.Base, sent.Base)
	n.Terms = n.Taking(sent.Terms, e.Sent)
	take(e, "max_ops", &n.MaxOps, sent.MaxOps)
	take(e, "max_concurrent", &n.MaxConcurrent, sent.MaxConcurrent)
	take(e, "dry_run", &n.DryRun, sent.DryRun)
	take(e, "save", &n.SaveDir, sent.SaveDir)
	take(e, "show", &n.Show, sent.Show)
	return n
}

// sameRun compares runs as they are stored.
func sameRun(a, b NewRun) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return string(first) == string(second)
}

// retime gives the schedule its times. Those that it already has may be in the
// past, and an interval that stays keeps its phase.
func (s *Schedule) retime(w When, now time.Time) error {
	if w == s.When() {
		return nil
	}
	spec, err := w.parse(now)
	if err != nil {
		return err
	}
	same := spec.Every > 0 && spec.Every == s.Every
	s.Cron, s.Zone, s.Every, s.At = spec.Cron, spec.Zone, spec.Every, nil
	if !spec.At.IsZero() {
		s.At = &spec.At
	}
	if s.Enabled && !same {
		next, _ := spec.Next(now) // Parse has seen that there is one
		s.NextAt = &next
	}
	return nil
}
