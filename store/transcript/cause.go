package transcript

// Cause is the code of a reason. The reason itself is prose for people, and
// nothing branches on it. A turn that completed has neither, unless one of its requests expired.
type Cause string

// Why a turn ended.
const (
	// CauseError is a failure that the agent, its launch or its model reported.
	CauseError Cause = "error"
	// CauseBlocked is a prompt that a hook kept from the model.
	CauseBlocked Cause = "blocked"
	// CauseStopped is a person's Stop.
	CauseStopped Cause = "stopped"
	// CauseWithdrawn is a follow-up that a person took back while it waited.
	CauseWithdrawn      Cause = "withdrawn"
	CauseTimeout        Cause = "timeout"
	CauseRequestExpired Cause = "request_expired"
	CauseLaunchDenied   Cause = "launch_denied"
	// CauseSetup is a worktree whose set-up failed, and CauseCheck a check on request that did not pass.
	CauseSetup Cause = "setup"
	CauseCheck Cause = "check"
	// CauseBadAnswer is an answer that broke its schema, even after a correction.
	CauseBadAnswer Cause = "bad_answer"
	// CauseNotStarted is a turn that was dropped because of how an earlier one ended.
	CauseNotStarted Cause = "not_started"
	// CauseUnconfirmed is a message that steered a turn which ended before the agent confirmed it.
	CauseUnconfirmed Cause = "unconfirmed"
	CauseFlood       Cause = "output_limit"
	CausePanic       Cause = "panic"
	// CauseDatabase is a database that was away, or refused the turn's output.
	CauseDatabase     Cause = "database"
	CauseShutdown     Cause = "shutdown"
	CauseRunnerDied   Cause = "runner_died"
	CauseRunnerSilent Cause = "runner_silent"
	CauseRestored     Cause = "restored"
)

// A budget that is used up ends a turn, and keeps the next from starting: a run's, or a project's for the day.
const (
	CauseBudget      Cause = "budget"
	CauseDailyBudget Cause = "daily_budget"
)

// CauseOpEnded marks the notice that repeats, for a whole flow, how an op's turn ended.
const CauseOpEnded Cause = "op_ended"

// Why a turn has not started. CauseLimit and CauseLoggedOut also end one.
const (
	CauseSlot     Cause = "slot"
	CauseNoRunner Cause = "no_runner"
	// CauseLimit is an account that has used up an allowance, and CauseLoggedOut one with no valid login.
	CauseLimit     Cause = "usage_limit"
	CauseLoggedOut Cause = "logged_out"
)

// OfAccount reports whether the cause lies with a tool's account rather than with the work.
func (c Cause) OfAccount() bool { return c == CauseLimit || c == CauseLoggedOut }

// CutShort opens the prompt of a turn that continues one which a limit, a lapsed login or a restart ended. That turn's instruction follows.
const CutShort = "The last turn was cut short from outside, and any question that it left open is unanswered. See what has been done already, and do the rest of this:"
