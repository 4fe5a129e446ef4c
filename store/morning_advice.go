package store

import (
	"cmp"
	"slices"
	"strings"

	"operator/store/transcript"
)

// NextStep is what a person can best do about a run.
type NextStep string

// The steps.
const (
	NextReview   NextStep = "review"
	NextResolve  NextStep = "resolve"
	NextCheck    NextStep = "check"
	NextContinue NextStep = "continue"
	NextAnswer   NextStep = "answer"
	NextCompare  NextStep = "compare"
	NextUnpause  NextStep = "unpause"
	NextBudget   NextStep = "budget"
	// NextTickets is the board, and NextTools a try of the held account.
	NextTickets NextStep = "tickets"
	NextTools   NextStep = "tools"
	NextOpen    NextStep = "open"
)

// Label is the step as a button says it.
func (n NextStep) Label() string {
	return map[NextStep]string{NextReview: "Review", NextResolve: "Have the agent resolve it", NextCheck: "Run check", NextContinue: "Continue",
		NextAnswer: "Answer", NextCompare: "Compare", NextUnpause: "Resume", NextBudget: "See the budget",
		NextTickets: "See the tickets", NextTools: "Try now", NextOpen: "Open"}[n]
}

// morningFacts is what advice goes by, besides the run.
type morningFacts struct {
	TreeState   TreeState `db:"tree_state"`
	Empty       bool      `db:"empty"`
	SetAsideFor string    `db:"set_aside_for"`
	Unreadable  string    `db:"unreadable"`
	Obstructed  bool      `db:"obstructed"`
	Rivalled    bool      `db:"rivalled"`
	Pulled      bool      `db:"pulled"`
	Holds       bool      `db:"holds"`
	CheckReason string    `db:"check_reason"`
	CheckRan    string    `db:"check_ran"`
	Caution     string    `db:"caution"`
	Checkable   bool      `db:"checkable"`
}

func (r MorningRun) advice(standing Standing) (note string, next NextStep) {
	switch {
	case standing == StandingDone:
		return r.fate(), NextOpen
	case standing == StandingWorking:
		return cmp.Or(r.Activity, r.Wait.Reason, "Its worktree is being closed, or waits its turn in Merge all."), NextOpen
	case standing == StandingDependency:
		return r.Reason, NextTickets
	case r.Wait.Cause == transcript.CauseLimit, r.Wait.Cause == transcript.CauseLoggedOut:
		return r.Reason, NextTools
	case OverBudget(r.Wait.Cause), standing == StandingLimit && OverBudget(r.Cause):
		return r.Reason, NextBudget
	case standing == StandingLimit:
		return r.Reason, NextOpen
	case r.Status == AwaitingInput:
		return r.Activity, NextAnswer
	case r.Status == Paused:
		return "The flow is paused.", NextUnpause
	case standing == StandingFailed && r.TreeState == TreeDiscarded:
		return r.Reason, NextOpen
	case standing == StandingFailed:
		return r.Reason, NextContinue
	case standing == StandingSetAside && r.Obstructed:
		return r.SetAsideFor, NextResolve
	case standing == StandingSetAside:
		return r.SetAsideFor, NextReview
	case r.Rivalled:
		return "It is one of several attempts, and only one may land.", NextCompare
	case standing == StandingCheckFailed:
		return r.CheckRan + ": " + r.CheckReason, NextContinue
	case standing == StandingNotChecked && !r.Checkable:
		return "Neither the run nor its project has a check.", NextReview
	case standing == StandingNotChecked:
		return cmp.Or(r.CheckReason, "No check has seen its files as they are now."), NextCheck
	case standing == StandingReady:
		return r.Caution, NextReview
	case r.Holds:
		return "Its queued messages are held until you send or withdraw them.", NextOpen
	case r.Pulled:
		return "It has a pull request.", NextReview
	case r.Status == Cancelled:
		return "It was stopped before it had finished.", NextContinue
	case r.AwaitsReview:
		return r.Unreadable, NextReview
	case r.TreeState == TreeOpen:
		return "It changed nothing. Close it, or say more.", NextReview
	}
	return "Its ticket waits for you to go on, or to mark it done.", NextOpen
}

func (r MorningRun) fate() string {
	switch {
	case r.ReviewOf != "" && r.Status == Completed:
		return "It reviewed another run."
	case r.TreeState == TreeMerged && r.Empty:
		return "Closed, with nothing to merge."
	case r.TreeState == TreeMerged:
		return "Merged."
	case r.TreeState == TreeDiscarded && r.Status == Completed:
		return "Discarded."
	}
	return cmp.Or(r.Reason, "There is nothing to merge.")
}

// caution names the changes that could have swayed the run's check. A new test weakens none.
func (r Run) caution(changes []Change) string {
	var sentences []string
	for _, sway := range r.Sways(changes) {
		var paths []string
		for _, c := range slices.DeleteFunc(sway.Files, func(c Change) bool { return c.Status == "added" && sway.Bearing == BearsAsTest }) {
			paths = append(paths, c.Path)
		}
		if paths != nil {
			sentences = append(sentences, sway.Bearing.Words()+": "+transcript.Headline(strings.Join(paths, ", "), 80)+".")
		}
	}
	return clean(strings.Join(sentences, " "))
}
