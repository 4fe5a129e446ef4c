package acp

import (
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/store/transcript"
)

func usageOf(usage sdk.Usage) transcript.Usage {
	// Agents differ on whether inputTokens includes the cache; the total does.
	return transcript.Usage{InputTokens: max(usage.InputTokens, usage.TotalTokens-usage.OutputTokens), OutputTokens: usage.OutputTokens}
}

// meter takes what an agent says of its context, and of the whole session's cost.
func (s *session) meter(update sdk.SessionUsageUpdate) {
	t := s.turn
	s.host.Emit(driver.Metered{Meter: transcript.Meter{Used: update.Used, Size: update.Size}})
	if cost := update.Cost; cost != nil && cost.Currency == "USD" {
		if s.cost != nil && t.prompting {
			t.settled = t.settled.Plus(transcript.Usage{CostUSD: new(max(cost.Amount-*s.cost, 0))})
		}
		if s.cost = &cost.Amount; t.prompting {
			s.announce()
		}
	}
	if t.prompting {
		t.metered = s.dialect.spent(t.metered, update, t.answered)
		s.spend()
	}
}

// settle ends a prompt's count, with the agent's own figures if it has any.
func (s *session) settle(final *sdk.Usage) {
	t := s.turn
	if final != nil {
		t.metered = usageOf(*final)
	}
	s.spend()
	t.settled, t.metered = t.result.Usage, transcript.Usage{}
}

func (s *session) spend() {
	t := s.turn
	if sum := t.settled.Plus(t.metered); sum != t.result.Usage {
		t.result.Usage = sum
		s.host.Emit(driver.Spent{Usage: sum})
	}
}

// costPrefix marks the session's cost in driver.Saved.File. An agent reports
// only the total, so a later process needs that to tell what its own turn cost.
const costPrefix = "usd:"

func (s *session) announce() {
	saved := driver.Saved{ID: string(s.id)}
	if cost := valueOf(s.cost); cost > 0 {
		saved.File = costPrefix + strconv.FormatFloat(cost, 'f', -1, 64)
	}
	s.host.Emit(driver.SessionStarted{Session: saved, Model: s.options.model.current})
}

func costIn(saved driver.Saved) *float64 {
	if cost, err := strconv.ParseFloat(strings.TrimPrefix(saved.File, costPrefix), 64); err == nil {
		return &cost
	}
	return nil
}
