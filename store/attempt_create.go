package store

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"operator/store/transcript"
)

const (
	maxAttempts = 8
	// NoAttempts is the Terms.Attempts that asks for one plain run, whatever the project's default.
	NoAttempts = "none"
)

// Several reports whether the terms ask for attempts.
func (t Terms) Several() bool { return t.Attempts != "" && t.Attempts != NoAttempts }

// agents returns each attempt's TOOL[/MODEL].
func (t Terms) agents() []string {
	if !t.Several() {
		return nil
	}
	return strings.Split(t.Attempts, ",")
}

func (t *Terms) parseAttempts(text string) error {
	if t.Attempts = strings.ToLower(text); text == "" || t.Attempts == NoAttempts {
		return nil
	}
	agents := strings.Split(text, ",")
	if len(agents) > maxAttempts {
		return Refuse(Invalid, "attempts names %d agents, which is over the limit of %d.", len(agents), maxAttempts)
	}
	for i, agent := range agents {
		agents[i] = strings.TrimSpace(agent)
		tool, model, _ := strings.Cut(agents[i], "/")
		if strings.Trim(tool, "0123456789") == "" || strings.Contains(tool, " ") {
			return Refuse(Invalid, "attempts must name a TOOL or TOOL/MODEL for each, as in claude,codex,codex, not %q.", transcript.Headline(text, 60))
		}
		if err := cmp.Or(checkLine("tool", tool, 100), checkModel(model)); err != nil {
			return err
		}
	}
	t.Attempts = strings.Join(agents, ",")
	return nil
}

// checkAttempts gives attempts their worktrees, and the run the first one's tool in place of any other.
func (n *NewRun) checkAttempts() error {
	switch {
	case !n.Several():
		return nil
	case n.Host != "":
		return Refuse(Invalid, "Attempts need worktrees, which are not offered over SSH; start a runner on %s to get them.", n.Host)
	case n.Kind == KindOperator, n.Kind == KindTicket && !n.Worktree:
		return Refuse(Invalid, "A conversation or paired ticket has one agent; leave out attempts.")
	case n.Model != "":
		return Refuse(Invalid, "Each attempt has its own model; leave out model, and name it in attempts as TOOL/MODEL.")
	}
	n.Tool, _, _ = strings.Cut(n.agents()[0], "/")
	n.Worktree = true
	return nil
}

// PreparedAttempt is what one attempt has of its own.
type PreparedAttempt struct {
	Tool  string `json:"tool"`
	Model string `json:"model,omitempty"`
	// Tools and Tree are as in Prepared.
	Tools []string `json:"tools,omitempty"`
	Tree  *Tree    `json:"tree"`
}

// WithAttempts prepares a run and then each of its attempts, all from the commit that was found first.
func (prepare Preparer) WithAttempts(ctx context.Context, n CheckedRun) (PreparedRun, error) {
	p, err := prepare(ctx, n)
	if err != nil || !p.Several() {
		return p, err
	}
	for _, agent := range p.agents() {
		n.Tool, n.Model, _ = strings.Cut(agent, "/")
		n.Attempts, n.Base = NoAttempts, p.Prepared.Tree.Base
		one, err := prepare(ctx, n)
		if err != nil {
			return p, err
		}
		p.Prepared.Attempts = append(p.Prepared.Attempts, PreparedAttempt{one.Tool, one.Model, one.Prepared.Tools, one.Prepared.Tree})
	}
	return p, nil
}

// Each returns the runs that p stands for: its attempts, or else itself.
func (p PreparedRun) Each() (runs []PreparedRun) {
	for i, a := range p.Prepared.Attempts {
		one := p
		one.Tool, one.Model, one.Prepared.Tools, one.Prepared.Tree, one.Prepared.Attempts = a.Tool, a.Model, a.Tools, a.Tree, nil
		if i > 0 {
			one.Key = ""
		}
		if p.SaveDir != "" {
			one.SaveDir = path.Join(p.SaveDir, fmt.Sprintf("attempt-%d", i+1))
		}
		runs = append(runs, one)
	}
	if runs == nil {
		return []PreparedRun{p}
	}
	return runs
}

// createAttempts returns the first one's submission. That one holds the key for all.
func (tx *txn) createAttempts(p PreparedRun, from origin) (first Submission, err error) {
	for i, one := range p.Each() {
		sub, err := tx.createRun(one, from)
		if first = cmp.Or(first, sub); err != nil ||
			tx.exec(`UPDATE runs SET attempt_of = $2, attempt = $3 WHERE id = $1 AND attempt_of = ''`, sub.RunID, first.RunID, i+1) == 0 {
			return first, err
		}
	}
	return first, nil
}
