package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lib/pq"

	"operator/store/cadence"
	"operator/store/transcript"
)

// MaxSpendingDays bounds a report of spending.
const MaxSpendingDays = 366

// charge enters what a turn has consumed beyond the stored figures in turn, which the caller replaces
// with usage under the run's lock. A repeated report therefore adds nothing. It returns the run's budgets, or nil if nothing was added.
func (tx *txn) charge(run Run, turn Turn, usage transcript.Usage) []Allowance {
	more := transcript.Usage{InputTokens: usage.InputTokens - turn.InputTokens, OutputTokens: usage.OutputTokens - turn.OutputTokens}
	if usage.CostUSD != nil && (turn.CostUSD == nil || *turn.CostUSD != *usage.CostUSD) {
		more.CostUSD = new(nanoDollars(*usage.CostUSD) - nanoDollars(*cmp.Or(turn.CostUSD, new(0.0))))
	}
	if more == (transcript.Usage{}) {
		return nil
	}
	tx.exec(`INSERT INTO spending (project_id, quarter, tool, dir, input_tokens, output_tokens, cost_usd)
		SELECT $1::text, to_timestamp(floor(extract(epoch FROM clock_timestamp()) / 900) * 900), tool, coalesce((SELECT dir FROM projects WHERE id = $1::text), ''), $3, $4, $5
		FROM branches WHERE id = $2`+addToSpending, run.ProjectID, turn.BranchID, more.InputTokens, more.OutputTokens, more.CostUSD)
	tx.countUsage(turn, more)
	tx.notify(TopicSpending)
	budgets := tx.allowances(run.ID, "FOR NO KEY UPDATE")
	for i := range budgets {
		a := &budgets[i]
		if !a.Daily() { // today's is read from the ledger
			if a.SpentTokens += more.InputTokens + more.OutputTokens; more.CostUSD != nil {
				a.SpentUSD = new(nanoDollars(a.dollars() + *more.CostUSD))
			}
			a.State = a.state()
			tx.notify(TopicState(a.RunID))
		}
		if a.State != BudgetOK && !a.Warned {
			a.Warned = true
			tx.warn(run.ID, NewID("note"), cmp.Or(a.usedUp(run.ID), a.name(run.ID)+" is 80% spent: "+a.Progress()+"."))
			tx.notify(TopicProjects)
		}
		if tx.saveBudget(*a) {
			tx.alertHeld(run, a.Cause(), a.usedUp(run.ID))
		}
		tx.notify(TopicState(run.ID))
	}
	return budgets
}

const addToSpending = ` ON CONFLICT (project_id, quarter, tool) DO UPDATE SET input_tokens = spending.input_tokens + excluded.input_tokens,
	output_tokens = spending.output_tokens + excluded.output_tokens, cost_usd = coalesce(spending.cost_usd + excluded.cost_usd, spending.cost_usd, excluded.cost_usd)`

// inheritSpending moves a project's ledger to the one that takes its place, and its daily budget unless that has one.
func (tx *txn) inheritSpending(formerID, projectID string) {
	tx.exec(`WITH moved AS (DELETE FROM spending WHERE project_id = $1 RETURNING *)
		INSERT INTO spending (project_id, quarter, tool, dir, input_tokens, output_tokens, cost_usd)
		SELECT p.id, quarter, m.tool, p.dir, input_tokens, output_tokens, cost_usd FROM moved m, projects p WHERE p.id = $2`+addToSpending, formerID, projectID)
	tx.exec(`UPDATE budgets SET id = $2, project_id = $2 WHERE id = $1 AND NOT EXISTS (SELECT FROM budgets WHERE id = $2)`, formerID, projectID)
	for _, a := range tx.budgetsWhere(`id = $1 FOR NO KEY UPDATE`, projectID) {
		tx.saveBudget(a)
	}
}

// Spending is what was spent in some days, that of deleted runs included.
type Spending struct {
	// Zone is the time zone of the days.
	Zone string `json:"zone"`
	// Lines are the newest day first.
	Lines []SpendingLine `json:"lines"`
	// Budgets are the projects' daily ones.
	Budgets []DailyBudget `json:"daily_budgets"`
}

// SpendingLine is what one tool spent in one project on one day. Its cost is nil if no price was reported.
type SpendingLine struct {
	Day string `db:"day" json:"day"`
	// ProjectID is empty if the project is gone, and Dir too if it is not known.
	ProjectID string `db:"project_id" json:"project_id,omitempty"`
	Dir       string `db:"dir" json:"dir"`
	Tool      string `db:"tool" json:"tool"`
	transcript.Usage
}

// Project is the project's name.
func (l SpendingLine) Project() string {
	if l.Dir == "" && l.ProjectID == "" {
		return "deleted runs"
	}
	return Project{Dir: l.Dir}.Name()
}

// DailyBudget is a project's budget for today.
type DailyBudget struct {
	Allowance
	Dir string `json:"dir"`
	// Stopped counts the runs that it stopped today and that have not gone on.
	Stopped int `json:"stopped_runs"`
}

// Total sums the lines, and names the tools that its cost leaves out.
func (s Spending) Total() (total transcript.Usage, unpriced []string) {
	for _, line := range s.Lines {
		if total = total.Plus(line.Usage); line.CostUSD == nil {
			unpriced = append(unpriced, line.Tool)
		}
	}
	slices.Sort(unpriced)
	return total, slices.Compact(unpriced)
}

// Spending reads the last days, today included, of one project or, if that is empty, of all. An empty zone is this machine's.
func (s *Store) Spending(ctx context.Context, projectID string, days int, zoneName string) (spent Spending, err error) {
	var zone *time.Location
	if spent.Zone, zone, err = findZone(zoneName); err != nil {
		return spent, err
	} else if days < 1 || days > MaxSpendingDays {
		return spent, Refuse(Invalid, "days must be from 1 to %d.", MaxSpendingDays)
	}
	err = s.view(ctx, func(tx *txn) error {
		var starts, names []string
		for now, day := tx.now().In(zone), 1-days; day <= 0; day++ {
			start := midnight(now, day)
			starts, names = append(starts, start.Format(time.RFC3339)), append(names, start.Format(time.DateOnly))
		}
		spent.Lines = all[SpendingLine](tx, `SELECT day, coalesce(p.id, '') AS project_id, coalesce(p.dir, s.dir) AS dir, s.tool, input_tokens, output_tokens, cost_usd FROM (
				SELECT ($2::text[])[width_bucket(quarter, $1::timestamptz[])] AS day, project_id, tool, max(dir) AS dir,
					sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens, sum(cost_usd) AS cost_usd
				FROM spending WHERE quarter >= $3 AND $4 IN ('', project_id) GROUP BY 1, 2, 3
			) s LEFT JOIN projects p ON p.id = s.project_id ORDER BY day DESC, 3, 2, s.tool`, pq.Array(starts), pq.Array(names), starts[0], clean(projectID))
		spent.Budgets = tx.dailyBudgets(projectID)
		return nil
	})
	return spent, err
}

func findZone(typed string) (string, *time.Location, error) {
	name, zone, err := cadence.FindZone(typed)
	if err != nil {
		return "", nil, Refuse(Invalid, "There is no time zone %q; name one such as Europe/Paris or UTC.", transcript.Headline(typed, 60))
	}
	return name, zone, nil
}

// DailyBudgets returns the daily budget of a project, if it has one, or with no id those of all.
func (s *Store) DailyBudgets(ctx context.Context, projectID string) (found []DailyBudget, err error) {
	err = s.view(ctx, func(tx *txn) error {
		found = tx.dailyBudgets(projectID)
		return nil
	})
	return found, err
}

func (tx *txn) dailyBudgets(projectID string) []DailyBudget {
	found := []DailyBudget{}
	for _, a := range tx.budgetsWhere(`project_id IS NOT NULL AND $1 IN ('', id) ORDER BY id`, clean(projectID)) {
		p, _ := tx.project(a.ProjectID, "")
		a.Uncounted = tx.uncounted(a, p.Machine, all[string](tx, `SELECT tool FROM spending WHERE project_id = $1 AND quarter > now() - interval '7 days'
			UNION SELECT coalesce(nullif($2, ''), default_tool) FROM machines WHERE name = $3 ORDER BY 1`, p.ID, p.Tool, p.Machine))
		found = append(found, DailyBudget{a, p.Dir, len(tx.stoppedToday(p.ID))})
	}
	return found
}
