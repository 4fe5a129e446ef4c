package claude

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// worthWaiting is the longest wait for an allowance's reset that is left to the CLI's retries.
const worthWaiting = time.Minute

var windows = map[string]string{"five_hour": "5 hours", "seven_day": "7 days", "seven_day_opus": "7 days, Opus",
	"seven_day_sonnet": "7 days, Sonnet", "seven_day_overage_included": "7 days, with extra usage", "overage": "extra usage"}

// count adds to the turn's usage. A reply's is reported several times as it grows.
func (s *session) count(reply string, t *tokens) {
	if t == nil {
		return
	}
	before := s.replies[reply]
	now := transcript.Usage{InputTokens: max(before.InputTokens, t.Input+t.CacheRead+t.CacheWrite), OutputTokens: max(before.OutputTokens, t.Output)}
	if s.replies[reply] = now; now != before {
		s.streamed.InputTokens += now.InputTokens - before.InputTokens
		s.streamed.OutputTokens += now.OutputTokens - before.OutputTokens
		s.host.Emit(driver.Spent{Usage: s.result.Usage.Plus(s.streamed)})
	}
}

// account replaces what was counted of a run with the CLI's own figures.
func (s *session) account(line resultLine) {
	usage, cost := transcript.Usage{}, 0.0
	for _, model := range line.Models {
		usage.InputTokens += model.InputTokens + model.CacheReadInputTokens + model.CacheCreationInputTokens
		usage.OutputTokens += model.OutputTokens
		cost += model.CostUSD
		usage.CostUSD = &cost
	}
	if s.price.billed != nil {
		s.price.billed = new(max(*s.price.billed, line.TotalCost))
	}
	// The result leaves out a reply that was cut short.
	usage.InputTokens, usage.OutputTokens = max(usage.InputTokens, s.streamed.InputTokens), max(usage.OutputTokens, s.streamed.OutputTokens)
	s.result.Usage, s.streamed = s.result.Usage.Plus(usage), transcript.Usage{}
	s.measure(transcript.Meter{Size: line.Totals[s.model].ContextWindow})
}

// measure reports the context with whichever figures have changed.
func (s *session) measure(now transcript.Meter) {
	now = transcript.Meter{Used: cmp.Or(now.Used, s.meter.Used), Size: cmp.Or(now.Size, s.meter.Size)}
	if now != s.meter {
		s.meter = now
		s.host.Emit(driver.Metered{Meter: now})
	}
}

func (s *session) limited(_ context.Context, line limitLine) error {
	info := line.Info
	limit := transcript.Limit{Window: cmp.Or(windows[info.RateLimitType], strings.ReplaceAll(info.RateLimitType, "_", " ")), ResetsAt: moment(info.ResetsAt)}
	if info.Utilization != nil {
		limit.Percent = new(*info.Utilization * 100)
	}
	if s.spent = nil; info.Status == "rejected" {
		limit.Percent = new(100.0)
		if !info.IsUsingOverage {
			s.spent = &limit.ResetsAt
		}
	}
	if limit == (transcript.Limit{}) {
		return nil
	}
	s.limits[limit.Window] = limit
	s.host.Emit(driver.Limited{Limits: slices.SortedFunc(maps.Values(s.limits), func(a, b transcript.Limit) int { return cmp.Compare(a.Window, b.Window) })})
	return nil
}

func moment(seconds float64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}

func (s *session) spentError(detail string) error { return wire.Spent(s.spec.Tool, *s.spent, detail) }

// retry reports a failure of the API, and ends the run if trying again is of no use.
func (s *session) retry(_ context.Context, line retryLine) error {
	cause := cmp.Or(http.StatusText(line.Status), line.Error)
	if line.Status != 0 {
		cause = fmt.Sprintf("%d %s", line.Status, cause)
	}
	if line.Limit != nil {
		s.spent = new(moment(line.Limit.ResetsAt))
	}
	limited, next := line.Status == http.StatusTooManyRequests, time.Now().Add(time.Duration(line.Delay)*time.Millisecond)
	switch {
	// One retry lets the CLI renew an expired token; minutes of them change nothing.
	case line.Status == http.StatusUnauthorized && line.Attempt > 1:
		s.fatal = failure(s.spec.Tool, line.Status, cause)
	case limited && s.spent != nil && time.Until(*s.spent) > worthWaiting:
		s.fatal = s.spentError(cause)
	case limited && time.Until(next) > worthWaiting: // the API's retry-after, and up to a quarter more
		s.fatal = wire.Spent(s.spec.Tool, next, cause)
	case line.MaxRetries > 0 && line.Attempt > line.MaxRetries: // with namesResets, some failures are retried for ever
		s.fatal = failure(s.spec.Tool, line.Status, cause)
	default:
		s.host.Emit(wire.Retry(cause, fmt.Sprintf("%d/%d", line.Attempt, line.MaxRetries)))
		if limited {
			s.host.Emit(driver.Throttled{})
		}
		return nil
	}
	s.interrupt()
	return nil
}

// subagentRetry takes a call's progress, of which only a subagent's retry is news.
func (s *session) subagentRetry(ctx context.Context, line struct {
	Retry *retryLine `json:"subagent_retry"`
}) error {
	if line.Retry == nil || !s.running {
		return nil
	}
	return s.retry(ctx, *line.Retry)
}

// apiFailed takes the message that the CLI makes up for a failure of the API.
func (s *session) apiFailed(code, detail string) {
	switch code {
	case "authentication_failed":
		s.fatal = cmp.Or(s.fatal, failure(s.spec.Tool, http.StatusUnauthorized, detail))
	case "billing_error":
		s.fatal = cmp.Or(s.fatal, wire.Spent(s.spec.Tool, time.Time{}, detail))
	}
}
