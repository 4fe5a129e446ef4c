package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"operator/store/cadence"
	"operator/store/transcript"
)

// Schedule starts a run at set times.
type Schedule struct {
	ID      string        `db:"id" json:"id"`
	Name    string        `db:"name" json:"name"`
	Machine string        `db:"machine" json:"machine"`
	Cron    string        `db:"cron" json:"cron,omitempty"`
	Zone    string        `db:"zone" json:"zone,omitempty"`
	Every   time.Duration `db:"every" json:"every_ns,omitempty"`
	At      *time.Time    `db:"once_at" json:"at,omitempty"`
	Run     ScheduledRun  `db:"run" json:"run"`
	Enabled bool          `db:"enabled" json:"enabled"`
	// Person last said what it does. Its runs are theirs, and have their rights.
	Person string `db:"person" json:"person"`
	Role   Role   `db:"role" json:"-"`
	// NextAt is nil when the schedule is disabled or will not fire again.
	NextAt    *time.Time `db:"next_at" json:"next_at"`
	CreatedAt time.Time  `db:"created_at" json:"created_at"`
	// Served is false while its machine has no runner to fire it.
	Served bool `db:"served" json:"served"`
}

// ScheduledRun is the run that a schedule starts.
type ScheduledRun struct{ CheckedRun }

// Scan implements sql.Scanner.
func (r *ScheduledRun) Scan(src any) error { return scanJSON(src, r) }

// Cadence returns when the schedule fires.
func (s Schedule) Cadence() cadence.Spec {
	spec := cadence.Spec{Cron: s.Cron, Zone: s.Zone, Every: s.Every}
	if s.At != nil {
		spec.At = *s.At
	}
	return spec
}

// InZone returns t as the clocks of the schedule's zone show it.
func (s Schedule) InZone(t time.Time) time.Time {
	if zone, err := time.LoadLocation(s.Zone); err == nil {
		return t.In(zone)
	}
	return t.Local()
}

// Stalled reports whether the schedule has times left, and no runner to fire them.
func (s Schedule) Stalled() bool { return s.NextAt != nil && !s.Served }

// next returns the first firing time after now, or nil. An interval keeps its
// phase, so that it does not drift.
func (s Schedule) next(now time.Time) *time.Time {
	if s.Every > 0 && s.NextAt != nil && !s.NextAt.After(now) {
		now = now.Add(-(now.Sub(*s.NextAt) % s.Every))
	}
	if at, ok := s.Cadence().Next(now); ok {
		return &at
	}
	return nil
}

// NewSchedule asks for a schedule, with exactly one of Cron, Every and At as a person typed it.
type NewSchedule struct {
	Name                  string
	Cron, Every, At, Zone string
	// Run's Key makes creating the schedule idempotent.
	Run CheckedRun
}

var selectSchedules = `SELECT id, name, machine, cron, zone, every, once_at, run, enabled, next_at, created_at, person, ` + roleOf("person") + ` AS role,
	EXISTS (SELECT FROM runners WHERE machine = schedules.machine AND NOT pinned AND NOT draining) AS served FROM schedules `

// CreateSchedule adds a schedule, after checking that its run could start now.
func (s *Store) CreateSchedule(ctx context.Context, n NewSchedule, prepare Preparer) (schedule Schedule, err error) {
	spec, err := When{n.Cron, n.Every, n.At, n.Zone}.parse(time.Now())
	if err = cmp.Or(err, checkBudget(ctx, n.Run.Budget)); err != nil {
		return schedule, err
	}
	run, err := scheduledRun(ctx, n.Run, prepare)
	if err != nil {
		return schedule, err
	}
	name, err := scheduleName(n.Name, run)
	if err != nil {
		return schedule, err
	}
	key := run.Key
	run.Key = ""
	schedule = Schedule{ID: NewID("sch"), Cron: spec.Cron, Zone: spec.Zone, Every: spec.Every}
	if !spec.At.IsZero() {
		schedule.At = &spec.At
	}
	err = s.change(ctx, func(tx *txn) error {
		if err := tx.checkStart(run); err != nil {
			return err
		}
		tx.about(name)
		tx.exec(`INSERT INTO schedules (id, name, machine, cron, zone, every, once_at, run, key, next_at, person)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, nullif($9, ''), $10, $11) ON CONFLICT (key) DO NOTHING`,
			schedule.ID, name, run.Machine, spec.Cron, spec.Zone, spec.Every, schedule.At, asJSON{run}, key, cmp.Or(schedule.At, schedule.next(tx.now())),
			tx.actor().Name)
		tx.get(&schedule, selectSchedules+`WHERE id = $1 OR key = $2`, schedule.ID, key)
		tx.notify(TopicSchedules)
		if schedule.Run.Prompt != run.Prompt {
			return errKeyReused
		}
		return nil
	})
	return schedule, err
}

// scheduledRun returns a run with its machine's defaults filled in. The rest is prepared afresh at each firing.
func scheduledRun(ctx context.Context, run CheckedRun, prepare Preparer) (NewRun, error) {
	if run.Kind == KindOperator || run.Kind == KindTicket {
		return NewRun{}, Refuse(Invalid, "A schedule starts an agent, a flow or a play.")
	}
	if run.Expand {
		return NewRun{}, Refuse(Invalid, "A schedule's text is never expanded; leave out expand.")
	}
	prepared, err := prepare(ctx, run)
	prepared.Terms = run.Terms // each firing gets the project's defaults of its day
	if run.Kind.IsPlay() {     // what the person left open stays the playbook's to say
		prepared.Tool, prepared.Model, prepared.MaxOps = CanonicalTool(run.Tool), run.Model, run.MaxOps
	}
	if run.Several() { // each has its own
		prepared.Model = ""
	}
	return prepared.NewRun, err
}

func scheduleName(typed string, run NewRun) (string, error) {
	name := cmp.Or(strings.TrimSpace(typed), transcript.Headline(run.Prompt, 80), run.Playbook)
	return name, checkLine("name", name, maxTitle)
}

// Schedules returns every schedule, the next to fire first.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) {
	return list[Schedule](ctx, s, selectSchedules+`ORDER BY next_at NULLS LAST, created_at DESC`)
}

// Schedule finds a schedule by its name, its id, or a unique prefix of its id.
func (s *Store) Schedule(ctx context.Context, id string) (Schedule, error) {
	if named, err := list[Schedule](ctx, s, selectSchedules+`WHERE name = $1`, clean(id)); len(named) == 1 {
		return named[0], err
	} else if len(named) > 1 {
		return Schedule{}, Refuse(Invalid, "More than one schedule is named %q; give its id.", id)
	}
	return resolve[Schedule](ctx, s, "schedule", id, selectSchedules+`WHERE id LIKE $1 OR id LIKE 'sch\_' || $1 LIMIT 2`)
}

func (s *Store) changeSchedule(ctx context.Context, id string, fn func(tx *txn, schedule Schedule) error) error {
	return s.change(ctx, func(tx *txn) error {
		var schedule Schedule
		if !tx.get(&schedule, selectSchedules+`WHERE id = $1 FOR UPDATE`, clean(id)) {
			return Refuse(NotFound, "There is no schedule %q.", id)
		}
		tx.about(schedule.Name)
		tx.notify(TopicSchedules)
		return fn(tx, schedule)
	})
}

// EnableSchedule turns a schedule on or off. Times that passed while it was off are not caught up.
func (s *Store) EnableSchedule(ctx context.Context, id string, enabled bool) error {
	return s.changeSchedule(ctx, id, func(tx *txn, schedule Schedule) error {
		if schedule.Enabled == enabled {
			return nil
		}
		var next *time.Time
		if tx.about(onOrOff(enabled)); enabled {
			if err := tx.checkStart(schedule.Run.NewRun); err != nil {
				return err
			}
			if next = schedule.next(tx.now()); next == nil {
				return Refuse(Conflict, "This schedule's time is in the past; trigger it, or edit its time.")
			}
		}
		tx.exec(`UPDATE schedules SET enabled = $2, next_at = $3 WHERE id = $1`, id, enabled, next)
		return nil
	})
}

// DeleteSchedule removes a schedule and its firings. Its runs stay.
func (s *Store) DeleteSchedule(ctx context.Context, id string) error {
	return s.changeSchedule(ctx, id, func(tx *txn, _ Schedule) error {
		tx.exec(`DELETE FROM schedules WHERE id = $1`, id)
		return nil
	})
}
