package session

import (
	"fmt"
	"slices"

	"operator/agentrunner/gate"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

const byReview = "a read-only review"

// reviews reports whether the turn's run reviews another's changes. It then loads nothing that
// needs trust, has no set-up, restore point or check, and is granted only what reads.
func (t *turn) reviews() bool { return t.Run.ReviewOf != "" }

// checkReviewer refuses a reviewer that could be held neither by its requests nor by a sandbox.
func (t *turn) checkReviewer() error {
	if t.reviews() && !t.tool.Gated() && !t.confined() {
		return fmt.Errorf("%s may write without asking, so it reviews only in the sandbox; ask for the review again", t.tool.Name)
	}
	return nil
}

// judgeReviewer rules on every call, so that no mode, rule or person can grant one that does more than read.
func (t *turn) judgeReviewer(call transcript.Call, policy gate.Policy) store.Ruling {
	policy.Listed = gate.AllowList{}
	policy.Rules = append(slices.DeleteFunc(policy.Rules, func(r rule.Rule) bool { return r.Effect == rule.Allow }),
		rule.Rule{Effect: rule.Allow, Kind: rule.Set, Pattern: rule.ReadOnly})
	if v := gate.Decide(call, policy); v.Effect == rule.Allow || v.Effect == "" && call.Action == transcript.ActionLaunch && t.confined() {
		return store.Ruling{Effect: rule.Allow, By: byReview}
	}
	return store.Ruling{Effect: rule.Refuse, By: byReview}
}
