package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"operator/agentrunner"
	"operator/store"
)

// runReport is a run as commands report it, and as --json spells it.
type runReport struct {
	store.Run
	Branches []store.Branch  `json:"branches"`
	Requests []store.Request `json:"requests"`
	Files    []string        `json:"files_changed,omitempty"`
	Worktree *store.Worktree `json:"worktree,omitempty"`
	Flow     *store.Flow     `json:"flow,omitempty"`
	OpsDone  *int            `json:"ops_done,omitempty"`
	OpsTotal *int            `json:"ops_total,omitempty"`
	// Controls are those that have been given and have yet to take their whole effect.
	Controls       []string `json:"pending_controls"`
	CannotContinue string   `json:"cannot_continue,omitempty"`
	// StateRoot and ArtifactRoot are empty for another machine's run.
	StateRoot    string `json:"state_root,omitempty"`
	ArtifactRoot string `json:"artifact_root,omitempty"`

	// The rest is known only to the command that started the work.
	BranchID string `json:"branch_id,omitempty"`
	TurnID   string `json:"turn_id,omitempty"`
	Result   string `json:"result,omitempty"`
	PID      int    `json:"pid,omitempty"`
	Log      string `json:"log,omitempty"`
}

// runID returns the run that a typed id names.
func (a *app) runID(ctx context.Context, id string) (string, error) {
	ref, err := a.store.Resolve(ctx, id)
	return ref.RunID, err
}

func (a *app) reportOn(ctx context.Context, runID string) (runReport, error) {
	state, err := a.store.RunState(ctx, runID)
	if err != nil {
		return runReport{}, err
	}
	r := runReport{Run: state.Run, Branches: state.Branches, Requests: orEmpty(state.Requests), Files: state.Files,
		Worktree: state.Worktree, Flow: state.Flow, Controls: orEmpty(pendingControls(state)), CannotContinue: state.CannotContinue}
	if r.Flow != nil {
		r.OpsDone, r.OpsTotal = new(r.Flow.OpsDone()), new(len(r.Flow.Ops))
	}
	if r.Machine == a.config.Machine && r.Pruned == "" {
		r.StateRoot, r.ArtifactRoot = agentrunner.RunDir(a.config.StateDir, r.ID), agentrunner.ArtifactDir(a.config.StateDir, r.Run)
	}
	return r, nil
}

func pendingControls(state store.RunState) (controls []string) {
	for _, turn := range state.InFlight {
		if turn.StopAs != "" {
			controls = append(controls, "stop: "+turn.ID)
		}
		if turn.Waiting {
			controls = append(controls, "follow-up: "+store.Headline(turn.Prompt, 80))
		}
	}
	if flow := state.Flow; flow != nil {
		if flow.Paused {
			controls = append(controls, "pause")
		}
		for _, steer := range flow.Steers {
			if len(steer.ReceivedBy) == 0 {
				controls = append(controls, "msg: "+store.Headline(steer.Message, 80))
			}
		}
	}
	return controls
}

// describe lays a run out for people.
func describe(r runReport) (rows []row) {
	field := func(c colour, name, value string) {
		if value != "" {
			rows = append(rows, cells(c, name+":", value))
		}
	}
	field(bold, "Run", r.ID+"  "+r.Title)
	field(statusColour(r.Status), "Status", string(r.Status))
	field(plain, "Reason", r.Reason)
	field(plain, "Doing", r.Activity)
	field(plain, "Kind", join(" of ", string(r.Kind), r.Show))
	field(plain, "Tool", join("/", r.Tool, r.Model)+", permissions "+string(r.Permissions))
	field(plain, "Directory", place(r.Run))
	field(plain, "Started", r.CreatedAt.Local().Format(timeLayout))
	field(plain, "Usage", spent(r.Usage))
	if flow := r.Flow; flow != nil {
		field(plain, "Ops", opsDone(flow))
		var ops []row
		for _, op := range flow.Ops {
			ops = append(ops, cells(plain, op.ID, string(op.Status), store.Headline(op.Reason, 100)))
		}
		for i, line := range align(ops) {
			rows = append(rows, cells(statusColour(flow.Ops[i].Status), "", line))
		}
		for _, steer := range flow.Steers {
			field(plain, "Message", fmt.Sprintf("%s (received by %s)", store.Headline(steer.Message, 80), cmp.Or(strings.Join(steer.ReceivedBy, ", "), "none yet")))
		}
	} else {
		for _, branch := range r.Branches {
			field(plain, "Branch", branch.ID+"  "+branch.Name)
		}
	}
	field(amber, "Pending", strings.Join(r.Controls, "; "))
	for _, req := range r.Requests {
		field(amber, "Request", req.ID+"  "+visible(req.Ask.Summary()))
	}
	for _, file := range r.Files {
		field(plain, "Changed", file)
	}
	if w := r.Worktree; w != nil {
		field(plain, "Worktree", join(", ", w.Path, string(w.State), w.Problem))
	}
	field(plain, "Files", r.StateRoot)
	if r.SaveDir != "" {
		field(plain, "Results", r.SaveDir)
	}
	field(plain, "Pruned", r.Pruned)
	field(plain, "Continue", howToContinue(r))
	return rows
}

func howToContinue(r runReport) string {
	switch {
	case r.Status == store.Paused:
		return "operator ctl resume " + r.ID
	case !r.Status.Ended() || r.Kind.IsFlow() && r.Status == store.Completed && r.CannotContinue != "":
		return ""
	case r.CannotContinue != "":
		return r.CannotContinue
	case r.Kind.IsFlow():
		return "operator flow --resume " + r.ID
	}
	return "operator agent -r " + r.ID + " --prompt '<instruction>'"
}

func opsDone(flow *store.Flow) string {
	if !flow.Planned {
		return "no plan"
	}
	return fmt.Sprintf("%d/%d ops done", flow.OpsDone(), len(flow.Ops))
}

// place says where a run works.
func place(run store.Run) string {
	dir := join(":", run.Host, run.Dir)
	if run.Machine != store.DefaultMachine {
		dir = join(" on ", cmp.Or(dir, "the default directory"), run.Machine)
	}
	return dir
}

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// list prints value as JSON, or else rows under their heading, or none if there is only that.
func (a *app) list(value any, rows []row, none string) error {
	switch {
	case a.json:
		return a.stdout.json(value)
	case len(rows) == 1:
		a.stdout.line(plain, "%s", none)
	default:
		a.stdout.table(rows...)
	}
	return nil
}

// confirm prints value as JSON, or else a line that says what was done.
func (a *app) confirm(value any, format string, args ...any) error {
	if a.json {
		return a.stdout.json(value)
	}
	a.stdout.line(plain, format, args...)
	return nil
}
