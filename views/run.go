package views

import (
	"cmp"
	"slices"
	"strings"

	"operator/store"
)

// The views of a run's page besides its transcript.
const (
	ViewChanges = "changes"
	ViewDetails = "details"
)

// RunDetail is a run's page.
type RunDetail struct {
	Thread
	View string
	// Review and Changes, which are all of them, are read only for ViewChanges.
	Review  Review
	Changes []store.Change
	Rivals  store.Rivals
	// Accepted is the follow-up that this browser has just sent.
	Accepted string
	// Still keeps a browser without JavaScript from reloading.
	Still bool
}

// Page returns the run's page.
func (d RunDetail) Page() Page {
	return Page{Name: "fleet", Title: d.Run.Title, Body: runDetail(d), Regions: d.Regions(), Refresh: d.refresh(),
		Live: Query("page", "run", "run", d.Run.ID, "branch", d.BranchID, "view", d.View, "changes", d.Review.scope(), "path", d.Review.Chosen.Key, "past", when(d.Past, "true"))}
}

// Regions are the parts of the page that follow the run's state.
func (d RunDetail) Regions() []Region {
	regions := []Region{{"p-head", runHead(d)}}
	if !d.Run.Kind.IsFlow() {
		regions = append(regions, Region{"p-next-mode", modeSelect(d.Thread)})
	}
	switch regions = append(regions, d.regions()...); {
	case d.View == ViewChanges:
		regions = append(regions, d.reviewRegions()...)
	case d.Run.Kind.IsFlow():
		regions = append(regions, Region{"p-facts", runFacts(d)}, Region{"p-graph", flowGraph(d)})
	default:
		regions = append(regions, Region{"p-facts", runFacts(d)})
	}
	if d.Run.Kind.IsFlow() {
		return regions
	}
	return append(append(regions, d.composerRegions()...), Region{"p-branch", branchSelect(d)}, Region{"p-buttons", continueButtons(d)})
}

// refresh is slow while a card waits, since a reload would take away a half-typed answer.
func (d RunDetail) refresh() int {
	switch {
	case d.Still || d.Review.Line > 0 || d.Past || d.Run.Status.Ended():
		return 0
	case d.Run.Status == store.AwaitingInput || d.Run.Status == store.Paused:
		return 60
	}
	return 2
}

func (d RunDetail) acceptedAnchor() string {
	waits := slices.ContainsFunc(d.InFlight, func(t store.Turn) bool { return t.ID == d.Accepted && t.Waiting })
	return "#" + InPage.id(d.Accepted) + when(waits, "-waiting")
}

func (d RunDetail) resumeCommand() string {
	return "operator agent -r '" + cmp.Or(d.branch().ID, "<branch-id>") + "' --prompt '<instruction>'"
}

func (d RunDetail) contextGone() bool {
	return slices.ContainsFunc(d.Branches, func(b store.Branch) bool { return b.SnapshotGone })
}

func (d RunDetail) reviewable() bool {
	return d.Worktree != nil && d.Worktree.State == store.TreeOpen && d.Run.Status.Ended()
}

// revisable holds while comments can be sent. A flow's planner takes them once the flow has ended.
func (d RunDetail) revisable() bool {
	if d.Run.Kind.IsFlow() {
		return d.Run.Status.Ended() && d.Run.Pruned == "" && !d.Review.Closed
	}
	return d.CannotContinue == ""
}

// relative shortens a path inside the run's project.
func relative(file string, state store.RunState) string {
	if state.Worktree != nil {
		file = strings.TrimPrefix(file, state.Worktree.Path+"/")
	}
	return strings.TrimPrefix(file, when(state.Run.Dir != "", state.Run.Dir+"/"))
}
