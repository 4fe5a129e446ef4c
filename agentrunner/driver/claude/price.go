package claude

import (
	"encoding/json"

	"operator/agentrunner/driver"
)

// The ids of the requests for the session's cost: before its first priced prompt, and after a reply.
const (
	baselineID = "baseline"
	priceID    = "price"
)

// pricing follows a run's cost, which the CLI itself reports only at the end. It is asked
// only under a budget in dollars, since with a subscription the question goes on to its API.
type pricing struct {
	// billed is the session's cost before the run, or nil if the cost is not followed.
	billed *float64
	// asked is true while an answer is to come, and stale if a reply has ended since.
	asked, stale bool
}

// askBaseline comes before a prompt, which waits for its answer. A resumed session starts with what it had cost. mu is held.
func (s *session) askBaseline() {
	if !s.priced {
		s.priced = true
		s.post(baselineID, control{Subtype: "get_usage", Brief: true})
	}
}

func (s *session) askPrice() {
	if s.price.stale = s.price.asked; s.price.billed != nil && !s.price.asked {
		s.price.asked = true
		s.post(priceID, control{Subtype: "get_usage", Brief: true, Detached: true})
	}
}

// gotPrice takes an answer to either. A CLI that has none still prices the run at its end.
func (s *session) gotPrice(reply answer) {
	var usage struct {
		Session struct {
			Total *float64 `json:"total_cost_usd"`
		}
	}
	_ = json.Unmarshal(reply.Response, &usage)
	total := usage.Session.Total
	if reply.RequestID == baselineID {
		s.price.billed = total
		return
	}
	if s.price.asked = false; s.price.stale {
		s.askPrice()
	}
	s.mu.Lock()
	live := s.turn != nil
	s.mu.Unlock()
	if live && total != nil && s.price.billed != nil && *total > *s.price.billed {
		s.streamed.CostUSD = new(*total - *s.price.billed)
		s.host.Emit(driver.Spent{Usage: s.result.Usage.Plus(s.streamed)})
	}
}
