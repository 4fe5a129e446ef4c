package store

import (
	"context"
	"slices"
	"time"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// morningRows bounds the runs listed of a Standing other than StandingReady.
const morningRows = 50

// Standing is where a run stands for someone who comes back to it.
type Standing string

// The standings. A run has just one.
const (
	StandingReady       Standing = "ready"
	StandingSetAside    Standing = "set-aside"
	StandingCheckFailed Standing = "check-failed"
	StandingNotChecked  Standing = "not-checked"
	StandingNeedsYou    Standing = "needs-you"
	StandingLimit       Standing = "limit"
	StandingDependency  Standing = "dependency"
	StandingFailed      Standing = "failed"
	StandingWorking     Standing = "working"
	StandingDone        Standing = "done"
)

// Standings lists them in the order that they are shown.
var Standings = []Standing{StandingReady, StandingSetAside, StandingCheckFailed, StandingNotChecked, StandingNeedsYou,
	StandingLimit, StandingDependency, StandingFailed, StandingWorking, StandingDone}

// Label is the standing as people read it.
func (s Standing) Label() string {
	return map[Standing]string{StandingReady: "Ready and passing", StandingSetAside: "Set aside", StandingCheckFailed: "Failed its check",
		StandingNotChecked: "Not checked", StandingNeedsYou: "Waiting for you", StandingLimit: "Waiting for a limit",
		StandingDependency: "Waiting for another ticket", StandingFailed: "Failed", StandingWorking: "Still at work", StandingDone: "Done"}[s]
}

// AlwaysShown reports whether its count is worth showing even at zero.
func (s Standing) AlwaysShown() bool {
	return slices.Contains([]Standing{StandingReady, StandingCheckFailed, StandingNeedsYou, StandingLimit, StandingFailed}, s)
}

// Morning is all that is not dealt with, however old, and whatever else has ended since a person last looked.
type Morning struct {
	// Since is a week ago if they never have.
	Since time.Time `json:"since,omitzero"`
	// Until is the time of the latest news here, for MarkLooked. It is zero if there is none.
	Until time.Time `json:"until,omitzero"`
	// Piles has one for each of Standings.
	Piles []Pile `json:"groups"`
	// MergeAll is the latest, while it is under way or news.
	MergeAll *MergeAll `json:"merge_all,omitempty"`
	// LastMergeAll is its id in any case, for NewMergeAll.After.
	LastMergeAll string `json:"-"`
}

// Pile is the runs of one Standing. Its numbers cover all of them, and Runs the first.
type Pile struct {
	Standing Standing `db:"standing" json:"name"`
	Count    int      `db:"count" json:"count"`
	// New counts those with news since the last look, and Unpriced those that used tokens and have no cost.
	New      int `db:"new" json:"new"`
	Unpriced int `db:"unpriced" json:"unpriced"`
	transcript.Usage
	Runs []MorningRun `json:"runs"`
}

// Pile returns that of a standing.
func (m Morning) Pile(s Standing) Pile { return m.Piles[slices.Index(Standings, s)] }

// EmptyMorning is one with no runs.
func EmptyMorning() (m Morning) {
	for _, standing := range Standings {
		m.Piles = append(m.Piles, Pile{Standing: standing, Runs: []MorningRun{}})
	}
	return m
}

// Empty reports whether there is nothing to show.
func (m Morning) Empty() bool {
	return m.MergeAll == nil && !slices.ContainsFunc(m.Piles, func(p Pile) bool { return p.Count > 0 })
}

// Merging reports whether a Merge all is under way.
func (m Morning) Merging() bool { return m.MergeAll != nil && m.MergeAll.Active }

// ToMerge returns the runs that are ready or, so that asking twice starts nothing, those of the Merge all under way.
func (m Morning) ToMerge() (runs []SeenRun, err error) {
	if m.Merging() {
		for _, merge := range m.MergeAll.Merges {
			runs = append(runs, SeenRun{RunID: merge.RunID})
		}
	} else if runs = m.Pile(StandingReady).Mergeable(); runs == nil && m.Pile(StandingReady).Count > 0 {
		err = outside("Every run that is ready is outside it; ask an owner.")
	} else if runs == nil {
		err = Refuse(Conflict, "No run is ready and passing.")
	}
	return runs, err
}

// Mergeable returns the listed runs of a pile that Merge all would take.
func (p Pile) Mergeable() (seen []SeenRun) {
	for _, run := range p.Runs {
		if run.Mergeable {
			seen = append(seen, SeenRun{run.ID, run.Tree, run.Target})
		}
	}
	return seen
}

// MorningRun is a run, with what decides its next step.
type MorningRun struct {
	Run
	New bool `db:"new" json:"new"`
	// Mergeable is true if the actor's Merge all would take it. Tree and Target are then what it would merge, and where.
	Mergeable bool   `db:"mergeable" json:"mergeable,omitempty"`
	Tree      string `db:"tree" json:"tree,omitempty"`
	Target    string `db:"target" json:"target,omitempty"`
	Files     int    `db:"files" json:"files,omitempty"`
	// Note says how it came to stand where it does, and Next what to do about it.
	Note string   `db:"-" json:"note,omitempty"`
	Next NextStep `db:"-" json:"next"`
	// RequestID is its oldest pending request.
	RequestID string `db:"request_id" json:"request_id,omitempty"`

	morningFacts `json:"-"`
}

// runsWithWork joins runs r with their worktrees w, changes c and tickets k.
const runsWithWork = `runs r LEFT JOIN worktrees w ON w.run_id = r.id LEFT JOIN change_sets c ON c.run_id = w.run_id AND c.scope = 'all'
	LEFT JOIN LATERAL (SELECT * FROM tickets k WHERE r.kind = 'ticket' AND ` + ticketOfRun + ` LIMIT 1) k ON true`

const (
	// hasRival is true while another attempt at the task has landed or still could.
	hasRival = `(r.attempt_of <> '' AND NOT r.attempt_landed AND EXISTS (SELECT FROM runs o JOIN worktrees ow ON ow.run_id = o.id WHERE o.attempt_of <> '' AND o.attempt_of = r.attempt_of
		AND o.id <> r.id AND (o.attempt_landed OR ow.state IN ('open', 'merging'))))`
	hasPull    = `EXISTS (SELECT FROM pull_requests p WHERE p.run_id = r.id AND p.git_branch = w.git_branch AND (p.pushed_at IS NOT NULL OR p.asks > p.answered))`
	hasChanges = `(w.state = 'open' AND w.changes <> '[]')`
	// mayMerge is true of work that Merge all takes.
	mayMerge = `(r.status = 'completed' AND r.check_result = 'passed' AND r.review_of = '' AND ` + hasChanges + ` AND c.tree <> '' AND c.problem = ''
		AND NOT ` + hasRival + ` AND NOT ` + hasPull + `)`
	// holding selects the runs whose queue waits for a person.
	holding = `SELECT run_id FROM turns WHERE ended_at IS NULL AND held`
	// setAsideFor is why the work was set aside or refused a merge, unless it has had a turn since.
	setAsideFor = `coalesce(nullif(w.problem, ''), (SELECT reason FROM merges WHERE run_id = r.id AND step = 'set_aside' AND tries > 0 AND updated_at >= r.updated_at
		ORDER BY updated_at DESC LIMIT 1), '')`
)

// standings gives the runs of the morning since $1, each with its standing. Conversations count only while they hold work.
const standings = `SELECT r.id, r.updated_at, r.cost_usd, r.input_tokens, r.output_tokens, row_number() OVER (ORDER BY ` + mergeOrder + `) AS place, CASE
		WHEN r.status IN ('awaiting_input', 'paused') THEN 'needs-you'
		WHEN r.status = 'queued' THEN (SELECT CASE WHEN w.cause IN ('slot', 'no_runner') THEN 'working' WHEN w.cause = 'dependency' THEN 'dependency'
			WHEN w.cause = 'logged_out' THEN 'needs-you' ELSE 'limit' END` + fromWait + `)
		WHEN r.urgency > 0 OR w.state IN ('merging', 'discarding') OR EXISTS (SELECT FROM merges WHERE run_id = r.id AND NOT ended) THEN 'working'
		WHEN w.state = 'merged' AND NOT w.empty OR w.state IN ('merged', 'discarded') AND r.status NOT IN ` + failureStatuses + ` THEN 'done'
		WHEN r.status <> 'completed' AND r.cause IN ('budget', 'daily_budget') AND coalesce(w.state = 'open', true) THEN 'limit'
		WHEN r.status IN ` + failureStatuses + ` THEN 'failed'
		WHEN ` + hasChanges + ` AND ` + setAsideFor + ` <> '' THEN 'set-aside'
		WHEN r.check_result = 'failed' THEN 'check-failed'
		WHEN ` + mayMerge + ` THEN 'ready'
		WHEN ` + hasChanges + ` AND r.status = 'completed' AND r.check_result <> 'passed' THEN 'not-checked'
		WHEN ` + hasChanges + ` OR coalesce(nullif(k.move_to, ''), k.folder) = 'in-progress' OR k.id IS NOT NULL AND w.state = 'open'
			OR r.id IN (` + holding + `) THEN 'needs-you'
		ELSE 'done' END AS standing
	FROM ` + runsWithWork + ` WHERE r.id = ANY(ARRAY(
		SELECT id FROM runs WHERE NOT archived AND urgency > 0
		UNION SELECT id FROM runs WHERE NOT archived AND urgency = 0 AND updated_at > $1 AND NOT dock
		UNION ` + unlanded + ` UNION ` + holding + `
		UNION SELECT run_id FROM tickets WHERE run_id IS NOT NULL AND coalesce(nullif(move_to, ''), folder) = 'in-progress'))`

// Morning reads it for the actor, and changes nothing.
func (s *Store) Morning(ctx context.Context) (m Morning, err error) {
	m = EmptyMorning()
	err = s.view(ctx, func(tx *txn) error {
		tx.get(&m.Since, `SELECT coalesce((SELECT looked_at FROM looks WHERE person = $1), date_trunc('hour', now()) - interval '7 days')`, ActorOf(ctx).Name)
		type pile struct {
			Pile
			Latest time.Time      `db:"latest"`
			IDs    pq.StringArray `db:"ids"`
		}
		piles := all[pile](tx, `SELECT standing, count(*), count(*) FILTER (WHERE updated_at > $1) AS new, max(updated_at) AS latest,
				count(*) FILTER (WHERE cost_usd IS NULL AND input_tokens + output_tokens > 0) AS unpriced,
				sum(cost_usd) AS cost_usd, sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
				(array_agg(id ORDER BY CASE WHEN standing IN ('done', 'failed') THEN updated_at END DESC, place))[1:CASE standing WHEN 'ready' THEN $2::int ELSE $3::int END] AS ids
			FROM (`+standings+`) t GROUP BY standing`, m.Since, MaxMerges, morningRows)
		for _, p := range piles {
			p.Runs = tx.morningRuns(p.IDs, p.Standing, m.Since)
			m.Piles[slices.Index(Standings, p.Standing)] = p.Pile
			m.noteNews(p.Latest)
		}
		last := tx.mergeAll("")
		for _, merge := range last.Merges {
			if m.noteNews(merge.UpdatedAt); last.Active || merge.UpdatedAt.After(m.Since) {
				m.MergeAll = &last
			}
		}
		m.LastMergeAll = last.ID
		return nil
	})
	return m, err
}

func (m *Morning) noteNews(at time.Time) {
	if at.After(m.Since) && at.After(m.Until) {
		m.Until = at
	}
}

func (tx *txn) morningRuns(ids []string, standing Standing, since time.Time) []MorningRun {
	runs := allRuns[MorningRun](tx, `SELECT `+runColumns+`, r.updated_at > $2 AS new, coalesce(`+mayMerge+` AND (w.problem = '' OR w.obstacle <> 'conflict'), false) AS mergeable,
			coalesce(c.tree, '') AS tree, coalesce(w.target, '') AS target, coalesce(c.count, 0) AS files, r.id IN (`+holding+`) AS holds,
			coalesce(w.state, '') AS tree_state, coalesce(w.empty, false) AS empty, `+setAsideFor+` AS set_aside_for, coalesce(c.problem, '') AS unreadable,
			coalesce(w.problem <> '' AND w.obstacle <> '', false) AS obstructed, `+hasRival+` AS rivalled, `+hasPull+` AS pulled,
			coalesce(latest.reason, '') AS check_reason, coalesce(latest.command, '') AS check_ran, coalesce(w.caution, '') AS caution,
			r.terms::json->>'check' IS NOT NULL OR r.file_check <> '' OR r.commands::json->>'check' IS NOT NULL AS checkable,
			coalesce((SELECT id FROM requests WHERE run_id = r.id AND state = 'pending' ORDER BY created_at LIMIT 1), '') AS request_id
		FROM `+runsWithWork+` LEFT JOIN LATERAL (SELECT command, reason FROM checks WHERE run_id = r.id ORDER BY created_at DESC LIMIT 1) latest ON true
		WHERE r.id = ANY($1) ORDER BY array_position($1, r.id)`, texts(ids), since)
	confined := ActorOf(tx.ctx).Role == Member && tx.confined()
	for i := range runs {
		runs[i].Note, runs[i].Next = runs[i].advice(standing)
		if confined && runs[i].Mergeable { // one run outside would have the whole Merge all refused
			runs[i].Mergeable = !tx.leavesSandbox(runs[i].ID)
		}
	}
	return runs
}

// MarkLooked records that the actor has seen the news up to a Morning's Until or, if that is zero, up to now. It never goes back.
func (s *Store) MarkLooked(ctx context.Context, until time.Time) error {
	return s.change(ctx, func(tx *txn) error {
		if now := tx.now(); until.IsZero() || until.After(now) {
			until = now
		}
		tx.exec(`INSERT INTO looks (person, looked_at) VALUES ($1, $2) ON CONFLICT (person) DO UPDATE SET looked_at = greatest(looks.looked_at, $2)`, ActorOf(ctx).Name, until)
		tx.notify(TopicLooks)
		return nil
	})
}

// TopicLooks is when anyone last looked at the morning.
const TopicLooks Topic = "looks"
