package follow

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

const maxIndent = 16

// narrator turns one run's log into a reply on stdout and activity on stderr.
type narrator struct {
	*Console
	Started
	// submitted is what the command sent. Once that has steered a turn, Started names that turn instead.
	submitted store.Submission
	steered   bool
	lastEnded string
	state     store.RunState
	// shared is true when other runs are shown too.
	shared bool

	reply reply
	// roles holds the role of each turn whose prompt has been seen.
	roles       map[string]transcript.Role
	said        map[string]bool
	indents     map[string]string
	queuedSince time.Time
	queuedFor   transcript.Cause
}

func (c *Console) newNarrator(run Started, shared bool) *narrator {
	return &narrator{Console: c, Started: run, submitted: run.Submission, shared: shared, reply: reply{out: c.Stdout},
		roles: map[string]transcript.Role{}, said: map[string]bool{}, indents: map[string]string{}}
}

func (n *narrator) refresh(ctx context.Context) error {
	state, err := n.Store.RunState(ctx, n.RunID)
	if err == nil {
		err = n.Store.Unabridge(ctx, state.Requests)
	}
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
		events, more, err := n.Store.EventsAfter(ctx, n.RunID, n.Cursor)
		if err == nil && slices.ContainsFunc(events, n.aheadOfState) {
			err = n.refresh(ctx)
		}
		if err != nil {
			return err
		}
		for _, e := range events {
			n.show(e)
			n.Cursor = e.Seq
		}
		if len(events) == 0 || !more && n.Cursor >= n.state.Run.LastSeq {
			n.showState()
			return nil
		}
	}
}

func (n *narrator) aheadOfState(e transcript.Event) bool {
	return e.Seq > n.state.Run.LastSeq && !e.Type.Streams()
}

func (n *narrator) greet() {
	run := n.state.Run
	ids := "Run " + run.ID
	if !run.Kind.IsFlow() {
		ids += ", branch " + n.BranchID
	}
	n.say(term.Faint, "", ids+": "+term.Join(" in ", term.Join("/", run.Tool, run.Model), report.Place(run)))
}

func (n *narrator) show(e transcript.Event) {
	isFlow := n.state.Run.Kind.IsFlow()
	if e.Role == transcript.RoleSteer && e.Item == n.TurnID {
		n.TurnID, n.steered = e.TurnID, true
		n.say(term.Faint, "", "The message has reached the agent, whose turn goes on.")
	}
	if e.Type == transcript.EventEnd {
		n.lastEnded = e.TurnID
	} else if (e.FixRound > 0 || e.Continues) && n.lastEnded == n.TurnID && !isFlow { // the command lasts through fix rounds and continuations
		n.TurnID, n.BranchID = e.TurnID, e.BranchID
	}
	if !isFlow && e.TurnID != "" && e.TurnID != n.TurnID {
		return
	}
	who := ""
	if isFlow {
		who = n.speaker(e)
	}
	indent := n.indent(e)
	switch e.Type {
	case transcript.EventDelta, transcript.EventBlock, transcript.EventMessage:
		if !isFlow && !n.shared && !n.Apart && !n.JSON && !e.Thinking && e.Parent == "" {
			n.reply.add(e)
		}
	case transcript.EventPrompt:
		if e.FixRound > 0 && !e.Continues {
			n.say(term.Amber, who, fmt.Sprintf("The check failed, and goes back to the agent: fix round %d of %d.", e.FixRound, n.state.Run.Terms.Rounds()))
		}
	case transcript.EventStatus:
		if isFlow && e.Status == store.Running && n.first(e.TurnID) {
			n.say(term.Blue, who, "started")
		}
	case transcript.EventCall, transcript.EventResult:
		if n.first(e.Item) {
			n.say(term.Faint, who, indent+"> "+e.Call.Summary())
		}
		if e.Failed {
			n.say(term.Red, who, indent+"  failed: "+transcript.Headline(e.Text, 160))
		}
	case transcript.EventRequest:
		if r := e.Request; r.State != transcript.StatePending {
			n.say(term.Faint, who, indent+"  "+verdict(r))
		}
	case transcript.EventNotice:
		if e.Warning {
			n.say(term.Red, who, "Warning: "+e.Text)
		} else if e.Cause != transcript.CauseOpEnded {
			n.say(term.Amber, who, e.Text)
		}
	case transcript.EventUnknown:
		if n.first("unknown " + e.Kind) {
			n.say(term.Faint, who, "Unknown message: "+e.Kind)
		}
	case transcript.EventEnd:
		n.say(term.StatusColour(e.Status), who, term.Join(": ", ending(e), e.Reason))
	}
}

// indent sets a subagent's steps, and the decisions on them, in from its call.
func (n *narrator) indent(e transcript.Event) string {
	if e.Opens && e.Parent != "" {
		if n.indents[e.Item] = n.indents[e.Parent]; e.Type != transcript.EventRequest && len(n.indents[e.Item]) < maxIndent {
			n.indents[e.Item] += "    "
		}
	}
	return n.indents[e.Item]
}

// speaker names the part of a flow that an event is from.
func (n *narrator) speaker(e transcript.Event) string {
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
	if n.roles[e.TurnID] == transcript.RolePlan {
		return "planner"
	}
	return "synthesis"
}

func ending(e transcript.Event) string {
	text := e.Status.Label()
	if e.Duration > 0 {
		text += " after " + term.Span(e.Duration)
	}
	return term.Join(", ", text, term.Spent(e.Usage))
}

func verdict(r transcript.RequestLine) string {
	text := string(r.State)
	if r.Decider != "" {
		text += " (" + r.Decider + ")"
	} else if r.DecidedBy != "" {
		text += " (" + r.DecidedBy + ")"
	}
	return term.Join(": ", text, transcript.Headline(r.Reason+strings.Join(r.Answers, "; "), 160))
}

func (n *narrator) showPlan() {
	if flow := n.state.Flow; flow.Planned && !flow.DryRun && n.first("plan") {
		n.say(term.Bold, "", "Plan of "+term.Count(len(flow.Ops), "op"))
		n.Stderr.Table(planRows(flow)...)
	}
}

func planRows(flow *store.Flow) (rows []term.Row) {
	for _, op := range flow.Ops {
		after := ""
		if len(op.DependsOn) > 0 {
			after = "after " + strings.Join(op.DependsOn, ", ")
		}
		rows = append(rows, term.Cells(term.Plain, "  "+op.ID, transcript.Headline(op.Task, 60), term.Join("; ", op.Tool, after)))
	}
	return rows
}

// showState says what the log does not: why nothing is happening, and how far a flow has come.
func (n *narrator) showState() {
	run := n.state.Run
	if run.Status != store.Queued {
		n.queuedSince = time.Time{}
	} else if n.queuedSince.IsZero() || n.queuedFor != run.Wait.Cause {
		n.queuedSince, n.queuedFor = time.Now(), run.Wait.Cause
	} else if time.Since(n.queuedSince) > LookEvery/2 {
		n.sayOnce(run.Reason)
	}
	if turn, _ := n.ownTurn(); turn.Waiting && turn.Steers() {
		n.sayOnce("Message accepted; it arrives when the agent's current step ends.")
	} else if turn.Waiting && !turn.Held {
		n.sayOnce(term.Join(" ", "Follow-up accepted; it starts when the current turn has ended.", turn.Note))
	}
	if todos := n.state.Todos[n.BranchID]; run.Status.Live() && len(todos) > 0 && n.first(transcript.Progress(todos)) {
		n.say(term.Faint, "", "To do: "+transcript.Progress(todos))
	}
	flow := n.state.Flow
	if flow == nil {
		return
	}
	n.showPlan()
	for _, op := range flow.Ops {
		if op.Status == store.Skipped && n.first("skipped "+op.ID) {
			n.say(term.Amber, op.ID, "Skipped: "+op.Reason)
		}
	}
	if progress := report.OpsDone(flow); flow.OpsDone() > 0 && !run.Status.Ended() && n.first(progress) {
		n.say(term.Faint, "", progress)
	}
	paused := fmt.Sprintf(`The flow is paused, and this command waits. To go on: operator ctl resume %s`, run.ID)
	if run.Status == store.Paused {
		n.sayOnce(paused)
	} else {
		delete(n.said, paused)
	}
}

// summarise says what came of the run, and what can be done next.
func (n *narrator) summarise(run report.Run) {
	if !run.Status.Ended() {
		n.say(term.Amber, "", "The run is still "+string(run.Status)+". To follow it: operator monitor "+run.ID+" --watch")
	}
	if parts := run.Setup.NeedsTrust(); parts != "" && run.Host == "" {
		n.say(term.Amber, "", "Left out until the project is trusted: "+parts+". To see what they run: operator project trust")
	}
	if c := run.Check; c != nil && (c.TurnID == run.TurnID || run.Kind.IsFlow() || c.Failed()) {
		if (c.Failed() || n.Checking) && c.Output != "" {
			n.say(term.Plain, "", strings.TrimRight(c.Output, "\n"))
		}
		n.say(report.CheckColour(c), "", report.Checked(c))
	}
	raise := report.HowToRaise(run)
	if n.Checking || n.Apart && raise == "" {
		return
	}
	if run.Kind.IsFlow() && !n.Apart {
		n.summariseFlow(run)
	}
	if raise != "" {
		n.say(term.Amber, "", "To raise the budget and go on: "+raise)
	} else if run.Kind.IsFlow() {
		n.offerResume(run)
	} else if run.Cause.OfAccount() && run.CannotContinue == "" {
		n.say(term.Amber, "", "To go on once that is over, or now with --tool: operator ctl continue "+run.ID)
	} else if run.CannotContinue == "" && !run.Wait.HeldBack() {
		n.say(term.Faint, "", "To continue: operator agent -r '"+run.BranchID+"' --prompt '<instruction>'")
	}
	if run.Worktree != nil && run.Worktree.State == store.TreeOpen && !n.Apart && !run.Wait.HeldBack() {
		n.say(term.Plain, "", "To review the worktree: operator ctl changes "+run.ID+", then merge or discard")
	}
}

func (n *narrator) summariseFlow(run report.Run) {
	flow := run.Flow
	if flow == nil {
		return
	}
	if !n.JSON && flow.DryRun {
		for _, op := range flow.Ops {
			n.Stdout.Line(term.Bold, "%s", term.Join(" after ", term.Join(" on ", op.ID, op.Tool), strings.Join(op.DependsOn, ", ")))
			n.Stdout.Line(term.Plain, "%s", term.Indent(op.Task, "    "))
		}
	} else if !n.JSON && run.Result != "" {
		n.Stdout.Line(term.Plain, "%s", strings.TrimRight(run.Result, "\n"))
	}
	n.say(report.Colour(run.Run), "", term.Join("\n", term.Join(", ", run.Status.Label(), report.OpsDone(flow), report.Spent(run.Run)), run.Reason))
	if flow.OpsDone() > 0 && run.ArtifactRoot != "" {
		n.say(term.Plain, "", "Results: "+run.ArtifactRoot)
	}
}

func (n *narrator) offerResume(run report.Run) {
	if run.Flow != nil && run.CannotContinue == "" {
		n.say(term.Plain, "", "To continue: operator flow --resume "+run.ID)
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
		n.say(term.Amber, "", text)
	}
}

func (n *narrator) say(c term.Colour, who, text string) {
	if n.shared {
		who = transcript.Headline(n.state.Run.Title, 30)
	}
	if run := n.state.Run; n.shared && run.Attempt > 0 {
		who += fmt.Sprintf(" #%d %s", run.Attempt, run.Tool)
	}
	if who != "" {
		text = "[" + who + "] " + text
	}
	n.aside(c, text)
}
