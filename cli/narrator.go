package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"operator/store"
)

const synthesisFile = "synthesis.md"

// opEndNotice matches the notice that repeats what the end of an op's turn has said.
var opEndNotice = regexp.MustCompile(`^Op [a-z0-9_-]+: `)

// narrator turns one run's log into a reply on stdout and activity on stderr.
type narrator struct {
	*app
	started
	state store.RunState
	// shared is true when other runs are shown too.
	shared bool

	reply reply
	// roles holds the role of each turn whose prompt has been seen.
	roles       map[string]store.Role
	said        map[string]bool
	queuedSince time.Time
}

func (a *app) newNarrator(run started, shared bool) *narrator {
	return &narrator{app: a, started: run, shared: shared, reply: reply{out: a.stdout},
		roles: map[string]store.Role{}, said: map[string]bool{}}
}

func (n *narrator) refresh(ctx context.Context) error {
	state, err := n.store.RunState(ctx, n.RunID)
	if err == nil {
		n.state = state
	}
	return err
}

func (n *narrator) ownTurn() (store.Turn, bool) {
	for _, turn := range n.state.InFlight {
		if turn.ID == n.TurnID && !n.state.Run.Kind.IsFlow() {
			return turn, true
		}
	}
	return store.Turn{}, false
}

// catchUp shows the log at least as far as the state has come, and then the state.
func (n *narrator) catchUp(ctx context.Context) error {
	if n.state.Run.ID == "" {
		if err := n.refresh(ctx); err != nil {
			return err
		}
	}
	if n.first("greeting") {
		n.greet()
	}
	for {
		events, more, err := n.store.EventsAfter(ctx, n.RunID, n.cursor)
		if err == nil && slices.ContainsFunc(events, n.aheadOfState) {
			err = n.refresh(ctx)
		}
		if err != nil {
			return err
		}
		for _, e := range events {
			n.show(e)
			n.cursor = e.Seq
		}
		if len(events) == 0 || !more && n.cursor >= n.state.Run.LastSeq {
			n.showState()
			return nil
		}
	}
}

func (n *narrator) aheadOfState(e store.Event) bool {
	return e.Seq > n.state.Run.LastSeq && e.Type != store.EventDelta && e.Type != store.EventBlock
}

func (n *narrator) greet() {
	run := n.state.Run
	ids := "Run " + run.ID
	if !run.Kind.IsFlow() {
		ids += ", branch " + n.BranchID
	}
	n.say(faint, "", ids+": "+join(" in ", join("/", run.Tool, run.Model), place(run)))
}

func (n *narrator) show(e store.Event) {
	isFlow := n.state.Run.Kind.IsFlow()
	if !isFlow && e.TurnID != "" && e.TurnID != n.TurnID {
		return
	}
	who := ""
	if isFlow {
		who = n.speaker(e)
	}
	switch e.Type {
	case store.EventDelta, store.EventBlock, store.EventMessage:
		if !isFlow && !n.shared && !n.json && !e.Thinking {
			n.reply.add(e)
		}
	case store.EventStatus:
		if isFlow && e.Status == store.Running && n.first(e.TurnID) {
			n.say(blue, who, "started")
		}
	case store.EventCall, store.EventResult:
		if n.first(e.Item) {
			n.say(faint, who, "> "+e.Call.Summary())
		}
		if e.Failed {
			n.say(red, who, "  failed: "+store.Headline(e.Text, 160))
		}
	case store.EventRequest:
		if r := e.Request; r.State != store.StatePending {
			n.say(faint, who, "  "+verdict(r))
		}
	case store.EventNotice:
		if !isFlow || !opEndNotice.MatchString(e.Text) {
			n.say(amber, who, e.Text)
		}
	case store.EventEnd:
		n.say(statusColour(e.Status), who, join(": ", ending(e), e.Reason))
	}
}

// speaker names the part of a flow that an event is from.
func (n *narrator) speaker(e store.Event) string {
	flow := n.state.Flow
	if flow == nil || e.BranchID == "" {
		return ""
	}
	if i := slices.IndexFunc(flow.Ops, func(op store.Op) bool { return op.BranchID == e.BranchID }); i >= 0 {
		n.showPlan()
		return flow.Ops[i].ID
	}
	if e.Role != "" {
		n.roles[e.TurnID] = e.Role
	}
	if n.roles[e.TurnID] == store.RolePlan {
		return "planner"
	}
	return "synthesis"
}

func ending(e store.Event) string {
	text := e.Status.Label()
	if e.Duration > 0 {
		text += " after " + span(e.Duration)
	}
	return join(", ", text, spent(e.Usage))
}

func verdict(r store.RequestLine) string {
	text := string(r.State)
	if r.DecidedBy != "" {
		text += " (" + r.DecidedBy + ")"
	}
	return join(": ", text, store.Headline(r.Reason+strings.Join(r.Answers, "; "), 160))
}

func (n *narrator) showPlan() {
	if flow := n.state.Flow; flow.Planned && !flow.DryRun && n.first("plan") {
		n.say(bold, "", "Plan of "+count(len(flow.Ops), "op"))
		n.stderr.table(planRows(flow)...)
	}
}

func planRows(flow *store.Flow) (rows []row) {
	for _, op := range flow.Ops {
		after := ""
		if len(op.DependsOn) > 0 {
			after = "after " + strings.Join(op.DependsOn, ", ")
		}
		rows = append(rows, cells(plain, "  "+op.ID, store.Headline(op.Task, 60), join("; ", op.Tool, after)))
	}
	return rows
}

// showState says what the log does not: why nothing is happening, and how far a flow has come.
func (n *narrator) showState() {
	run := n.state.Run
	if run.Status != store.Queued {
		n.queuedSince = time.Time{}
	} else if n.queuedSince.IsZero() {
		n.queuedSince = time.Now()
	} else if time.Since(n.queuedSince) > lookEvery/2 {
		n.sayOnce(run.Reason)
	}
	if turn, _ := n.ownTurn(); turn.Waiting {
		n.sayOnce("Follow-up accepted; it starts when the current turn has ended.")
	}
	flow := n.state.Flow
	if flow == nil {
		return
	}
	n.showPlan()
	for _, op := range flow.Ops {
		if op.Status == store.Skipped && n.first("skipped "+op.ID) {
			n.say(amber, op.ID, "Skipped: "+op.Reason)
		}
	}
	if progress := opsDone(flow); flow.OpsDone() > 0 && !run.Status.Ended() && n.first(progress) {
		n.say(faint, "", progress)
	}
	paused := fmt.Sprintf(`The flow is paused, and this command waits. To go on: operator ctl resume %s`, run.ID)
	if run.Status == store.Paused {
		n.sayOnce(paused)
	} else {
		delete(n.said, paused)
	}
}

// summarise says what came of the run, and what can be done next.
func (n *narrator) summarise(run runReport) {
	if !run.Status.Ended() {
		n.say(amber, "", "The run is still "+string(run.Status)+". To follow it: operator monitor "+run.ID+" --watch")
	}
	if run.Kind.IsFlow() {
		n.summariseFlow(run)
	} else if run.CannotContinue == "" {
		n.say(faint, "", "To continue: operator agent -r '"+run.BranchID+"' --prompt '<instruction>'")
	}
	if run.Worktree != nil && run.Worktree.State == store.TreeOpen {
		n.say(plain, "", "To review the worktree: operator ctl changes "+run.ID+", then merge or discard")
	}
}

func (n *narrator) summariseFlow(run runReport) {
	flow := run.Flow
	if flow == nil {
		return
	}
	if !n.json && flow.DryRun {
		for _, op := range flow.Ops {
			n.stdout.line(bold, "%s", join(" after ", join(" on ", op.ID, op.Tool), strings.Join(op.DependsOn, ", ")))
			n.stdout.line(plain, "%s", indent(op.Task, "    "))
		}
	} else if !n.json && run.Result != "" {
		n.stdout.line(plain, "%s", strings.TrimRight(run.Result, "\n"))
	}
	n.say(statusColour(run.Status), "", join("\n", join(", ", run.Status.Label(), opsDone(flow), spent(run.Usage)), run.Reason))
	if flow.OpsDone() > 0 && run.ArtifactRoot != "" {
		n.say(plain, "", "Results: "+run.ArtifactRoot)
	}
	if run.CannotContinue == "" {
		n.say(plain, "", "To continue: operator flow --resume "+run.ID)
	}
}

// first reports whether key is new.
func (n *narrator) first(key string) bool {
	seen := n.said[key]
	n.said[key] = true
	return !seen
}

func (n *narrator) sayOnce(text string) {
	if n.first(text) {
		n.say(amber, "", text)
	}
}

func (n *narrator) say(c colour, who, text string) {
	if n.shared {
		who = store.Headline(n.state.Run.Title, 30)
	}
	if who != "" {
		text = "[" + who + "] " + text
	}
	n.aside(c, text)
}

// aside prints a line on stderr that does not run into a reply on the same terminal.
func (a *app) aside(c colour, text string) {
	if a.stdout.terminal {
		a.stdout.endLine()
	}
	a.stderr.line(c, "%s", text)
}
