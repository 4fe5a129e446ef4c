package store

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"operator/store/cadence"
	"operator/store/transcript"
)

// TopicSpending is anything that a turn spends, and any change of a budget.
const TopicSpending Topic = "spending"

// warnAt is the share of a budget at which it warns.
const warnAt = 0.8

// Allowance is a budget with what has been spent of it: a run's, or a project's for today.
// A run spends its own, its project's, and those of the runs whose agents started it.
type Allowance struct {
	// Exactly one of RunID and ProjectID names its owner.
	RunID     string `db:"run_id" json:"run_id,omitempty"`
	ProjectID string `db:"project_id" json:"project_id,omitempty"`
	// USD and Tokens are the limits. Zero is none.
	USD    float64 `db:"usd" json:"usd,omitempty"`
	Tokens int64   `db:"tokens" json:"tokens,omitempty"`
	// SpentUSD is nil while no price has been reported.
	SpentUSD    *float64 `db:"spent_usd" json:"spent_usd,omitempty"`
	SpentTokens int64    `db:"spent_tokens" json:"spent_tokens"`
	// Zone is that of a daily budget's day, which ends at Until.
	Zone  string      `db:"zone" json:"zone,omitempty"`
	Until *time.Time  `db:"until" json:"until,omitempty"`
	State BudgetState `db:"-" json:"state"`
	// Warned is true once a run has been told that it is low.
	Warned bool `db:"warned" json:"-"`
	// Uncounted are the tools in use that report nothing of what it limits. It is read for pages and reports.
	Uncounted []string `db:"-" json:"uncounted_tools,omitempty"`
}

// BudgetState says how much of a budget is left.
type BudgetState string

// The states. Low is from 80%.
const (
	BudgetOK     BudgetState = "ok"
	BudgetLow    BudgetState = "low"
	BudgetUsedUp BudgetState = "used_up"
)

// Daily reports whether it is a project's.
func (a Allowance) Daily() bool { return a.ProjectID != "" }

// Budget returns the limits.
func (a Allowance) Budget() Budget { return Budget{USD: a.USD, Tokens: a.Tokens} }

// Cause is that of a turn which it stops or holds back.
func (a Allowance) Cause() transcript.Cause {
	if a.Daily() {
		return transcript.CauseDailyBudget
	}
	return transcript.CauseBudget
}

// OverBudget reports whether a cause is that of either kind of budget.
func OverBudget(cause transcript.Cause) bool {
	return cause == transcript.CauseBudget || cause == transcript.CauseDailyBudget
}

func (a Allowance) dollars() float64 { return *cmp.Or(a.SpentUSD, new(0.0)) }

func (a Allowance) state() BudgetState {
	reached := func(share float64) bool {
		return a.USD > 0 && a.dollars() >= nanoDollars(a.USD*share) || a.Tokens > 0 && float64(a.SpentTokens) >= float64(a.Tokens)*share
	}
	switch {
	case reached(1):
		return BudgetUsedUp
	case reached(warnAt):
		return BudgetLow
	}
	return BudgetOK
}

// Progress says how much is spent of what.
func (a Allowance) Progress() string {
	var parts []string
	if a.Tokens > 0 {
		parts = append(parts, strings.TrimSuffix(spentTokens(a.SpentTokens), " tokens")+" of "+Budget{Tokens: a.Tokens}.String())
	}
	if limit := (Budget{USD: a.USD}).String(); a.USD > 0 && a.SpentUSD == nil && a.SpentTokens > 0 {
		parts = append(parts, "an unknown part of "+limit)
	} else if a.USD > 0 {
		parts = slices.Insert(parts, 0, SpentDollars(a.dollars())+" of "+limit)
	}
	return strings.Join(parts, " and ")
}

// Raised is a budget to offer in its place, with as much room again where it is low.
func (a Allowance) Raised() Budget {
	b := a.Budget()
	if b.USD > 0 && a.dollars() >= nanoDollars(b.USD*warnAt) {
		b.USD = nanoDollars(min(2*b.USD*math.Round(a.dollars()/b.USD), maxBudgetUSD))
	}
	if b.Tokens > 0 && float64(a.SpentTokens) >= float64(b.Tokens)*warnAt {
		b.Tokens *= 2 * int64(math.Round(float64(a.SpentTokens)/float64(b.Tokens)))
	}
	return b
}

// Gap says which tools the budget cannot stop, if any.
func (a Allowance) Gap() string {
	tools := strings.Join(a.Uncounted, ", ")
	switch {
	case tools == "":
		return ""
	case a.Tokens == 0:
		return fmt.Sprintf(`No price is reported by %s, so %s does not limit it. Add tokens, as in "%s, 2M tokens".`, tools, a.Budget(), a.Budget())
	}
	return fmt.Sprintf("Little or no usage is reported by %s, so %s does not limit it. Give its runs a timeout or, if it has a price, dollars.", tools, a.Budget())
}

// name is what a run that spends it calls it.
func (a Allowance) name(runID string) string {
	switch {
	case a.Daily():
		return "The project's daily budget"
	case a.RunID != runID:
		return "The budget that it shares with " + a.RunID
	}
	return "The run's budget"
}

// usedUp is why a run may not go on, or empty.
func (a Allowance) usedUp(runID string) string {
	switch {
	case a.State != BudgetUsedUp:
		return ""
	case a.Daily():
		return fmt.Sprintf("%s is used up until midnight (%s): %s.", a.name(runID), a.Zone, a.Progress())
	}
	return fmt.Sprintf("%s is used up: %s.", a.name(runID), a.Progress())
}

const (
	selectBudgets = `SELECT coalesce(run_id, '') AS run_id, coalesce(project_id, '') AS project_id, usd, tokens, spent_usd, spent_tokens, zone, until, warned FROM budgets `
	// payers are the ids under which the run r may have a budget.
	payers = `(r.started_by || r.id || r.project_id)`
	// budgetState selects the BudgetState of the project p.
	budgetState = `coalesce((SELECT CASE WHEN until > now() THEN state ELSE 'ok' END FROM budgets WHERE id = p.id), '') AS budget_state`
	// budgetHeld is the case of heldBack for budgets. A check costs nothing, and an agent that
	// began a turn is spending already, which only a claimed turn can count and stop.
	budgetHeld = `SELECT CASE WHEN g.until IS NULL THEN 'budget' ELSE 'daily_budget' END,
			CASE WHEN g.run_id <> r.id THEN 'Started by ' || g.run_id || ', whose budget it shares. ' ELSE '' END || g.reason, g.until
		FROM budgets g WHERE g.id = ANY(` + payers + `) AND g.reason <> '' AND coalesce(g.until > now(), true) AND t.role NOT IN ('check', 'own')`
)

// allowances returns the budgets that a run spends as they stand now: those of runs, then its project's.
func (tx *txn) allowances(runID, lock string) []Allowance {
	return tx.budgetsWhere(`id = ANY((SELECT `+payers+` FROM runs r WHERE r.id = $1)::text[]) ORDER BY budgets.run_id, id `+lock, runID)
}

func (tx *txn) budgetsWhere(condition string, args ...any) []Allowance {
	found := all[Allowance](tx, selectBudgets+`WHERE `+condition, args...)
	for i := range found {
		tx.reckon(&found[i])
	}
	return found
}

// reckon gives a budget its state and, to a daily one, today's spending.
func (tx *txn) reckon(a *Allowance) {
	if a.Daily() {
		_, zone, err := cadence.FindZone(a.Zone)
		if err != nil {
			zone = time.UTC
		}
		now := tx.now().In(zone)
		until := midnight(now, 1)
		a.Warned, a.Until = a.Warned && a.Until != nil && a.Until.Equal(until), &until
		tx.get(a, `SELECT sum(cost_usd) AS spent_usd, coalesce(sum(input_tokens + output_tokens), 0) AS spent_tokens
			FROM spending WHERE project_id = $1 AND quarter >= $2`, a.ProjectID, midnight(now, 0))
	}
	a.State = a.state()
}

// midnight is the start of the day that is some days after t's, in t's zone.
func midnight(t time.Time, days int) time.Time {
	noon := time.Date(t.Year(), t.Month(), t.Day()+days, 12, 0, 0, 0, t.Location())
	start := time.Date(noon.Year(), noon.Month(), noon.Day(), 0, 0, 0, 0, t.Location())
	if start.Day() != noon.Day() { // the clocks skip this midnight
		_, start = start.ZoneBounds()
	}
	return start
}

// saveBudget stores a locked budget, with the reason that heldBack reads, and reports whether it has only now run out.
func (tx *txn) saveBudget(a Allowance) bool {
	reason := a.usedUp(a.RunID)
	if reason != "" {
		reason += " Raise it to go on now."
	}
	id := a.RunID + a.ProjectID
	heldBefore := tx.exists(`SELECT FROM budgets WHERE id = $1 AND reason <> '' AND coalesce(until > now(), true)`, id)
	tx.exec(`UPDATE budgets SET usd = $2, tokens = $3, spent_usd = $4, spent_tokens = $5, zone = $6, until = $7, warned = $8, reason = $9, state = $10 WHERE id = $1`,
		id, a.USD, a.Tokens, a.SpentUSD, a.SpentTokens, a.Zone, a.Until, a.Warned && a.State != BudgetOK, reason, a.State)
	if heldBefore || reason != "" {
		tx.waitsChanged()
	}
	return reason != "" && !heldBefore
}

// shownAllowances are a run's budgets, each with those of its tools that it cannot count.
func (tx *txn) shownAllowances(run Run) []Allowance {
	found := tx.allowances(run.ID, "")
	for i := range found {
		found[i].Uncounted = tx.uncounted(found[i], run.Machine, all[string](tx, `SELECT DISTINCT tool FROM branches WHERE run_id = $1 AND tool <> '' ORDER BY tool`, run.ID))
	}
	return found
}

// uncounted returns those of a machine's tools that report nothing of what a budget limits.
// Claude Code always has a price. Any other tool has if its latest spending had one.
func (tx *txn) uncounted(a Allowance, machine string, tools []string) []string {
	var m Machine
	tx.get(&m, selectMachines+`WHERE name = $1`, machine)
	return slices.DeleteFunc(tools, func(name string) bool {
		tool := Tool{Name: name, Protocol: name}
		if at := slices.IndexFunc(m.Tools, func(t Tool) bool { return t.Name == name }); at >= 0 {
			tool = m.Tools[at]
		}
		if name == "opencode" && a.USD == 0 { // it reports the tokens of only a turn's last call
			return false
		}
		if a.Tokens > 0 && name != "opencode" || tool.Protocol == "claude" {
			return !tool.Plain()
		}
		priced := name == "opencode"
		tx.get(&priced, `SELECT coalesce(cost_usd > 0, false) FROM spending WHERE tool = $1 AND quarter > now() - interval '30 days' ORDER BY quarter DESC, cost_usd DESC NULLS LAST LIMIT 1`, name)
		return priced
	})
}

// warnUncounted tells a run, once for each budget and tool, that the budget does not limit the tool.
func (tx *txn) warnUncounted(run Run, tool string, budgets []Allowance) {
	for _, a := range budgets {
		item := fmt.Sprintf("gap-%.12x", sha256.Sum256([]byte(run.ID+a.RunID+a.ProjectID+tool)))
		if a.Uncounted = tx.uncounted(a, run.Machine, []string{tool}); tool != "" && len(a.Uncounted) > 0 && !tx.exists(`SELECT FROM events WHERE item = $1`, item) {
			tx.warn(run.ID, item, a.name(run.ID)+" has a gap. "+a.Gap())
		}
	}
}

func (tx *txn) warn(runID, item, text string) {
	tx.emit(transcript.Event{RunID: runID, Item: item, Opens: true, Type: transcript.EventNotice, Body: transcript.Body{Text: text, Warning: true}})
}

// openBudgets gives a new run its own budget, and those of the run whose agent started it.
func (tx *txn) openBudgets(run Run, n PreparedRun) {
	if n.StartedBy != "" {
		tx.exec(`UPDATE runs SET started_by = r.started_by || r.id FROM runs r WHERE runs.id = $1 AND r.id = $2`, run.ID, n.StartedBy)
	}
	if n.Budget.Limits() {
		tx.exec(`INSERT INTO budgets (id, run_id, usd, tokens) VALUES ($1, $1, $2, $3)`, run.ID, n.Budget.USD, n.Budget.Tokens)
	}
	tx.warnUncounted(run, run.Tool, tx.allowances(run.ID, ""))
}
