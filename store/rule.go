package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"operator/store/rule"
	"operator/store/transcript"
)

// maxRules bounds the work of every decision.
const maxRules = 5000

// Rule is a grant or refusal that a person has made for a run or a project. Exactly one of the two is set.
type Rule struct {
	ID string `db:"id" json:"id"`
	rule.Rule
	ProjectID string `db:"project_id" json:"project_id,omitempty"`
	RunID     string `db:"run_id" json:"run_id,omitempty"`
	// CreatedBy is where it was made, as in Decision.By.
	CreatedBy string    `db:"created_by" json:"created_by"`
	CreatedAt time.Time `db:"created_at" json:"created_at"`
	// Uses counts the requests that it has decided.
	Uses   int64      `db:"uses" json:"uses"`
	UsedAt *time.Time `db:"used_at" json:"used_at"`
}

// Scope is how far a decision is remembered. The empty one is not at all.
type Scope string

// The scopes.
const (
	ForRun     Scope = "run"
	ForProject Scope = "project"
)

const selectRules = `SELECT id, effect, kind, pattern, coalesce(project_id, '') AS project_id, coalesce(run_id, '') AS run_id,
	created_by, created_at, uses, used_at FROM rules `

// ProjectRules returns a project's rules and then those of its runs, each oldest first.
func (s *Store) ProjectRules(ctx context.Context, projectID string) ([]Rule, error) {
	return list[Rule](ctx, s, selectRules+`WHERE project_id = $1 OR run_id IS NOT NULL AND (SELECT project_id FROM runs WHERE id = run_id) = $1
		ORDER BY run_id IS NOT NULL, created_at`, clean(projectID))
}

const rulesOfRun = `(run_id = $1 OR project_id = (SELECT project_id FROM runs WHERE id = $1))`

// RulesFor returns the rules that hold in a run: its own and its project's.
func (s *Store) RulesFor(ctx context.Context, runID string) ([]rule.Rule, error) {
	return list[rule.Rule](ctx, s, `SELECT effect, kind, pattern FROM rules WHERE `+rulesOfRun, runID)
}

// AddRules adds a project's rules, one a line, as a person wrote them. They take effect at once, also on requests that wait.
func (s *Store) AddRules(ctx context.Context, projectID string, effect rule.Effect, text, by string) (added []Rule, err error) {
	rules, err := parseRules(effect, rule.Command, text)
	if err != nil {
		return nil, err
	}
	err = s.changeProject(ctx, projectID, func(tx *txn, p Project) error {
		added, err = tx.addRules(Rule{ProjectID: p.ID, CreatedBy: by}, rules)
		return err
	})
	return added, err
}

// parseRules reads one rule a line. One that names no kind has the usual one.
func parseRules(effect rule.Effect, usual rule.Kind, text string) (rules []rule.Rule, err error) {
	if text, err = checkText("rule", text); err != nil {
		return nil, err
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		parsed, err := rule.Parse(effect, usual, line)
		if err != nil {
			return nil, Refuse(Invalid, "%q cannot be a rule: %v.", transcript.Headline(line, 80), err)
		}
		rules = append(rules, parsed)
	}
	return rules, nil
}

// addRules adds rules with the owner and maker that like has.
func (tx *txn) addRules(like Rule, rules []rule.Rule) (added []Rule, err error) {
	var count int
	tx.get(&count, `SELECT count(*) FROM rules WHERE coalesce(project_id, run_id) = $1`, like.ProjectID+like.RunID)
	if count+len(rules) > maxRules {
		return nil, Refuse(TooLarge, "That would pass the limit of 5,000 rules; remove some first.")
	}
	for _, like.Rule = range rules {
		added = append(added, tx.addRule(like))
		tx.about(like.forTrail())
	}
	tx.did("made a rule")
	return added, nil
}

// forTrail leaves out the pattern of a run's rule, which may repeat a command of the run's and must go with it.
func (r Rule) forTrail() string {
	if r.RunID != "" {
		return fmt.Sprintf("%s %s, for the run", r.Effect, r.Kind)
	}
	return string(r.Effect) + " " + r.String()
}

// addRule returns the rule that is already there, if one is.
func (tx *txn) addRule(r Rule) Rule {
	tx.get(&r, `INSERT INTO rules (id, project_id, run_id, effect, kind, pattern, created_by) VALUES ($1, nullif($2, ''), nullif($3, ''), $4, $5, $6, $7)
		ON CONFLICT (coalesce(project_id, run_id), effect, kind, md5(pattern)) DO UPDATE SET uses = rules.uses
		RETURNING id, created_by, created_at, uses, used_at`, NewID("rule"), r.ProjectID, r.RunID, r.Effect, r.Kind, r.Pattern, r.CreatedBy)
	tx.notify(TopicProjects)
	return r
}

// RemoveRule removes the rule with this id or unique prefix of it, and returns it.
func (s *Store) RemoveRule(ctx context.Context, id string) (Rule, error) {
	r, err := resolve[Rule](ctx, s, "rule", id, selectRules+`WHERE id LIKE $1 OR id LIKE 'rule\_' || $1 LIMIT 2`)
	if err != nil {
		return r, err
	}
	return r, s.change(ctx, func(tx *txn) error {
		if r.ProjectID != "" {
			if err := tx.actor().Need(Owner, "remove a project's rules"); err != nil {
				return err
			}
		} else if _, err := tx.lockRun(r.RunID); err != nil {
			return err
		} else if r.Effect == rule.Refuse && tx.confined() {
			return outside("A rule that refuses may be a part of it; ask an owner to remove this one.")
		}
		tx.about(r.forTrail())
		tx.exec(`DELETE FROM rules WHERE id = $1`, r.ID)
		tx.notify(TopicProjects)
		return nil
	})
}

// remember turns a person's decision on a request into rules.
func (tx *txn) remember(run Run, ask transcript.Ask, d Decision) error {
	like := Rule{CreatedBy: d.By}
	switch d.Remember {
	case "":
		return nil
	case ForRun:
		like.RunID = run.ID
	case ForProject:
		like.ProjectID = run.ProjectID
	default:
		return Refuse(Invalid, "remember must be run or project, not %q.", d.Remember)
	}
	effect, text := rule.Refuse, cmp.Or(strings.TrimSpace(d.Rule), strings.Join(ask.Rules, "\n"))
	if d.Allow {
		effect = rule.Allow
	}
	switch {
	case ask.Kind != transcript.AskPermission:
		return Refuse(Invalid, "A question or a plan cannot be remembered; decide it once.")
	case d.Allow && ask.Call.Warning != "":
		return Refuse(Invalid, "The agent marks this call as dangerous, so no rule grants it; allow it once.")
	case text == "":
		return Refuse(Invalid, "No rule is suggested for this request; write one, or decide it once.")
	}
	rules, err := parseRules(effect, rule.KindOf(ask.Call), text)
	if err == nil {
		_, err = tx.addRules(like, rules)
	}
	return err
}

// Ruling is a decision that settings have made in a person's place. Its zero value is none.
type Ruling struct {
	// Effect is rule.Allow or rule.Refuse.
	Effect rule.Effect
	// By names what decided, for the trail.
	By string
	// Rules are those of the run and its project that took part.
	Rules []rule.Rule
}

func (tx *txn) applyRuling(runID string, r Ruling) verdict {
	for _, used := range r.Rules {
		tx.exec(`UPDATE rules SET uses = uses + 1, used_at = now() WHERE `+rulesOfRun+` AND effect = $2 AND kind = $3 AND pattern = $4`,
			runID, used.Effect, used.Kind, used.Pattern)
	}
	v := verdict{state: transcript.StateAllowed, by: clean(r.By), automatic: true}
	if r.Effect == rule.Refuse {
		v.state = transcript.StateDenied
	}
	return v
}

// Reconsider applies what the rules now say to a request that waits: a ruling, or else
// the narrowest mode that grants it.
func (s *Store) Reconsider(ctx context.Context, req Request, passes Mode, ruling Ruling) error {
	return s.changeRun(ctx, req.RunID, func(tx *txn, _ Run) error {
		req, err := tx.request(req.ID)
		if err != nil || req.State != transcript.StatePending || req.Left <= 0 {
			return err
		}
		var mode Mode
		tx.exec(`UPDATE requests SET passes = $2 WHERE id = $1`, req.ID, passes)
		if tx.get(&mode, `SELECT permissions FROM turns WHERE id = $1`, req.TurnID); ruling.Effect != "" {
			tx.settleRequest(req, tx.applyRuling(req.RunID, ruling))
		} else if mode.grants(passes) {
			tx.settleRequest(req, grantedBy(mode))
		}
		return nil
	})
}
