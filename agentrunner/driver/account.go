package driver

import (
	"errors"
	"time"
)

// ErrLoggedOut is in the error of a turn whose agent has no valid login. It follows the tool's name.
var ErrLoggedOut = errors.New("is not logged in")

// ErrBlocked is in the error of a turn whose prompt a hook kept from the model. It follows the tool's name.
var ErrBlocked = errors.New("did not take the prompt")

// Throttled says that the agent is waiting out a rate limit by itself, which may take hours.
type Throttled struct{}

func (Throttled) event() {}

// Impatient is a Driver some of whose agents give up on a call of Operator's own tools.
type Impatient interface {
	// MCPPatience is how long the tool waits for such a call, or zero for as long as it takes.
	MCPPatience(tool string) time.Duration
}

// SpentError is in the error of a turn whose account has used up an allowance. It follows the tool's name.
type SpentError struct {
	// ResetsAt is zero if the agent does not say.
	ResetsAt time.Time
	// Rate is true if the API said only that there were too many requests.
	Rate bool
}

func (e SpentError) Error() string {
	if e.Rate {
		return "hit a rate limit"
	} else if e.ResetsAt.IsZero() {
		return "has reached its account's usage limit"
	}
	return "has reached its account's usage limit until " + e.ResetsAt.UTC().Format("2 Jan 15:04 MST")
}
