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
	// Changes is read only for ViewChanges.
	Changes []store.Change
	// Accepted is the follow-up that this browser has just sent.
	Accepted string
	// Still keeps a browser without JavaScript from reloading.
	Still bool
}

// Page returns the run's page.
func (d RunDetail) Page() Page {
	return Page{Name: "fleet", Title: d.Run.Title, Body: runDetail(d), Regions: d.Regions(), Refresh: d.refresh(),
		Live: Query("page", "run", "run", d.Run.ID, "branch", d.BranchID, "view", d.View, "past", when(d.Past, "true"))}
}

// Regions are the parts of the page that follow the run's state.
func (d RunDetail) Regions() []Region {
	regions := []Region{{"p-head", runHead(d)}}
	if !d.Run.Kind.IsFlow() {
		regions = append(regions, Region{"p-permissions", modeSelect(d.Run.Permissions)})
	}
	if d.View == ViewChanges {
		return append(regions, Region{"p-review", review(d)}, Region{"p-changes", changes(d.Changes)})
	}
	regions = append(append(regions, d.regions()...), Region{"p-facts", runFacts(d)})
	if d.Run.Kind.IsFlow() {
		return append(regions, Region{"p-graph", flowGraph(d)})
	}
	return append(regions, Region{"p-branch", branchSelect(d)}, Region{"p-buttons", continueButtons(d)})
}

// refresh is slow while a card waits, since a reload would take away a half-typed answer.
func (d RunDetail) refresh() int {
	switch {
	case d.Still || d.Past || d.Run.Status.Ended():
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

// relative shortens a path inside the run's project.
func relative(file string, state store.RunState) string {
	if state.Worktree != nil {
		file = strings.TrimPrefix(file, state.Worktree.Path+"/")
	}
	return strings.TrimPrefix(file, when(state.Run.Dir != "", state.Run.Dir+"/"))
}
