// Package report describes a run as commands do, for people and as JSON.
package report

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"operator/agentrunner/rundir"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// Run is a run as commands report it, and as --json spells it.
type Run struct {
	store.Run
	Setup    store.Setup     `json:"setup,omitzero"`
	Branches []store.Branch  `json:"branches"`
	Requests []store.Request `json:"requests"`
	Tasks    []store.Task    `json:"tasks,omitempty"`
	// InForce is the mode of a live turn that has yet to enter or leave the sandbox.
	InForce  store.Mode      `json:"permissions_in_force,omitempty"`
	Servers  []store.Server  `json:"servers,omitempty"`
	Check    *store.Check    `json:"check,omitempty"`
	Services []store.Service `json:"services,omitempty"`
	// Budgets are those that the run spends.
	Budgets []store.Allowance `json:"budgets,omitempty"`
	// Todos has the to-do lists by branch.
	Todos    map[string][]transcript.Todo `json:"todos,omitempty"`
	Files    []string                     `json:"files_changed,omitempty"`
	Worktree *store.Worktree              `json:"worktree,omitempty"`
	Pull     *store.PullRequest           `json:"pull_request,omitempty"`
	Flow     *store.Flow                  `json:"flow,omitempty"`
	OpsDone  *int                         `json:"ops_done,omitempty"`
	OpsTotal *int                         `json:"ops_total,omitempty"`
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

// On reports on a run. machine and stateDir are this command's.
func On(ctx context.Context, st *store.Store, runID, machine, stateDir string) (Run, error) {
	state, err := st.RunState(ctx, runID)
	if err == nil {
		err = st.Unabridge(ctx, state.Requests)
	}
	if err != nil {
		return Run{}, err
	}
	r := Run{Run: state.Run, Setup: state.Setup, Branches: state.Branches, Requests: append([]store.Request{}, state.Requests...), Files: state.Files,
		Budgets: state.Budgets, Tasks: state.Tasks, Todos: state.Todos, Servers: state.Servers, Check: state.Check, Services: state.Services,
		Worktree: state.Worktree, Pull: state.Pull, Flow: state.Flow, Controls: pendingControls(state), CannotContinue: state.CannotContinue}
	if state.Mode() != r.Permissions {
		r.InForce = state.Mode()
	}
	if r.Flow != nil {
		r.OpsDone, r.OpsTotal = new(r.Flow.OpsDone()), new(len(r.Flow.Ops))
	}
	if r.Machine == machine && r.Pruned == "" {
		r.StateRoot, r.ArtifactRoot = rundir.Path(stateDir, r.ID), rundir.ArtifactDir(stateDir, r.Run)
	}
	return r, nil
}

// Waits names the way in which a queued message waits.
func Waits(turn store.Turn) string {
	switch {
	case turn.Held:
		return "held"
	case turn.Steers():
		return "steer"
	}
	return "follow-up"
}

func pendingControls(state store.RunState) []string {
	controls := []string{} // so that JSON says [] rather than null
	for _, turn := range state.InFlight {
		if turn.StopAs != "" {
			controls = append(controls, "stop: "+turn.ID)
		}
		if turn.Waiting {
			controls = append(controls, Waits(turn)+": "+transcript.Headline(turn.Prompt, 80))
		}
	}
	if flow := state.Flow; flow != nil {
		if flow.Paused {
			controls = append(controls, "pause")
		}
		for _, steer := range flow.Steers {
			if len(steer.ReceivedBy) == 0 {
				controls = append(controls, "msg: "+transcript.Headline(steer.Message, 80))
			}
		}
	}
	return controls
}

// Describe lays a run out for people.
func Describe(r Run) (rows []term.Row) {
	field := func(c term.Colour, name, value string) {
		if value != "" {
			rows = append(rows, term.Cells(c, name+":", value))
		}
	}
	field(term.Bold, "Run", r.ID+"  "+r.Title)
	field(Colour(r.Run), "Status", string(r.Status))
	field(term.Plain, "Reason", r.Reason)
	field(term.Plain, "Doing", r.Activity)
	field(term.Plain, "Kind", term.Join(" of ", string(r.Kind), r.Show))
	if r.AttemptOf != "" {
		field(term.Plain, "Attempt", fmt.Sprintf("%d; to compare: operator ctl attempts %s", r.Attempt, r.ID))
	}
	field(term.Plain, "Reviews", r.ReviewOf)
	field(term.Plain, "Tool", term.Join("/", r.Tool, r.Model)+", permissions "+string(r.Permissions))
	if r.InForce != "" {
		field(term.Amber, "In force", string(r.InForce)+", until the next turn")
	}
	for _, server := range r.Servers {
		field(term.Plain, "Server", fmt.Sprintf("port %d at %s", server.Port, server.URL))
	}
	field(term.Plain, "Directory", Place(r.Run))
	for _, item := range r.Setup.Loaded {
		field(term.Plain, "Loaded", item.Kind+" "+item.Name)
	}
	for _, item := range r.Setup.LeftOut {
		field(term.Amber, "Left out", item.Kind+" "+item.Name+" ("+cmp.Or(item.Why, "the project is not trusted")+")")
	}
	field(term.Plain, "Started", r.CreatedAt.Local().Format(term.TimeLayout))
	field(term.Plain, "Usage", Spent(r.Run))
	rows = append(rows, DescribeBudgets(r.ID, r.Budgets)...)
	if flow := r.Flow; flow != nil {
		field(term.Plain, "Ops", OpsDone(flow))
		var ops []term.Row
		for _, op := range flow.Ops {
			ops = append(ops, term.Cells(term.Plain, op.ID, string(op.Status), transcript.Headline(op.Reason, 100)))
		}
		for i, line := range term.Align(ops) {
			rows = append(rows, term.Cells(term.StatusColour(flow.Ops[i].Status), "", line))
		}
		for _, steer := range flow.Steers {
			field(term.Plain, "Message", fmt.Sprintf("%s (received by %s)", transcript.Headline(steer.Message, 80), cmp.Or(strings.Join(steer.ReceivedBy, ", "), "none yet")))
		}
	} else {
		for _, branch := range r.Branches {
			field(term.Plain, "Branch", branch.ID+"  "+branch.Name)
			field(term.Plain, "Terminal", branch.TerminalCommand)
		}
	}
	for _, branch := range r.Branches {
		if todos := r.Todos[branch.ID]; len(todos) > 0 {
			field(term.Plain, "To do", transcript.Progress(todos))
		}
	}
	for _, task := range r.Tasks {
		field(term.StatusColour(task.Status), "Task", task.ID+"  "+string(task.Status)+"  "+task.Title)
		output := strings.TrimSpace(task.Output)
		if last := transcript.Headline(output[strings.LastIndexAny(output, "\r\n")+1:], 100); last != "" {
			rows = append(rows, term.Cells(term.Faint, "", last))
		}
	}
	field(term.Amber, "Pending", strings.Join(r.Controls, "; "))
	for _, req := range r.Requests {
		field(term.Amber, "Request", req.ID+"  "+term.Visible(req.Ask.Summary()))
	}
	for _, file := range r.Files {
		field(term.Plain, "Changed", file)
	}
	if w := r.Worktree; w != nil {
		field(term.Plain, "Worktree", term.Join(", ", w.Path, string(w.State), Review(r.Run), w.Problem))
	}
	rows = append(rows, DescribePull(r.Pull)...)
	if r.Check != nil {
		field(CheckColour(r.Check), "Check", Checked(r.Check))
	}
	for _, s := range r.Services {
		field(term.Plain, "Service", term.Join("  ", s.Name, s.State(), s.URL, s.RunnerID))
	}
	field(term.Plain, "Files", r.StateRoot)
	if r.SaveDir != "" {
		field(term.Plain, "Results", r.SaveDir)
	}
	field(term.Plain, "Pruned", r.Pruned)
	field(term.Plain, "Continue", howToContinue(r))
	return rows
}

func howToContinue(r Run) string {
	switch {
	case HowToRaise(r) != "":
		return HowToRaise(r)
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

// OpsDone says how far a flow has come.
func OpsDone(flow *store.Flow) string {
	if !flow.Planned {
		return "no plan"
	}
	return fmt.Sprintf("%d/%d ops done", flow.OpsDone(), len(flow.Ops))
}

// Background says how many tasks a run has at work, if any.
func Background(run store.Run) string {
	if run.Background == 0 {
		return ""
	}
	return term.Count(run.Background, "background task")
}

// Review says so of a run that awaits review.
func Review(run store.Run) string {
	if run.AwaitsReview {
		return "awaits review"
	}
	return ""
}

// Colour is that of a run's status.
func Colour(run store.Run) term.Colour {
	if run.Verdict() == store.CheckFailed {
		return term.Red
	} else if run.WentWithoutGrant() || run.Verdict() == store.NotChecked {
		return term.Amber
	}
	return term.StatusColour(run.Status)
}

// Spent says what a run consumed.
func Spent(run store.Run) string {
	if run.CostPartial {
		return term.Spent(run.Usage) + " (leaves out turns with no price)"
	}
	return term.Spent(run.Usage)
}

// Place says where a run works.
func Place(run store.Run) string {
	dir := term.Join(":", run.Host, run.Dir)
	if run.Machine != store.DefaultMachine {
		dir = term.Join(" on ", cmp.Or(dir, "the default directory"), run.Machine)
	}
	return dir
}
