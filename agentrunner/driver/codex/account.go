package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// count adds to the turn's usage. A thread's total includes its earlier turns,
// and the same figures may be reported twice.
func (c *client) count(n notification) {
	th, usage := c.threads[n.ThreadID], n.TokenUsage
	if th == nil {
		return
	}
	used := usage.Last
	if before := th.total; before != nil {
		used = tokens{InputTokens: usage.Total.InputTokens - before.InputTokens, OutputTokens: usage.Total.OutputTokens - before.OutputTokens}
	}
	if th.total = &usage.Total; th == c.root {
		c.host.Emit(driver.Metered{Meter: transcript.Meter{Used: usage.Last.TotalTokens, Size: usage.ModelContextWindow}})
	}
	// On resuming, Codex repeats the figures of the last turn.
	if t := c.turn; t != nil && n.TurnID == th.live {
		t.unanswered = t.unanswered && th != c.root
		t.result.Usage.InputTokens += used.InputTokens
		t.result.Usage.OutputTokens += used.OutputTokens
		c.host.Emit(driver.Spent{Usage: t.result.Usage})
	}
}

// limited takes the news of one allowance, and reports them all.
func (c *client) limited(n notification) {
	news := n.RateLimits
	if news.Primary == nil && news.Secondary == nil {
		return
	}
	for _, w := range []*window{news.Primary, news.Secondary} {
		if w != nil {
			limit := transcript.Limit{Window: strings.TrimSpace(news.LimitName + " " + w.length()), Percent: &w.UsedPercent}
			if w.ResetsAt > 0 {
				limit.ResetsAt = time.Unix(w.ResetsAt, 0)
			}
			c.limits[limit.Window] = limit
		}
	}
	var event driver.Limited
	for _, name := range names(c.limits) {
		event.Limits = append(event.Limits, c.limits[name])
	}
	c.host.Emit(event)
}

func (w window) length() string {
	switch hours := w.WindowDurationMins / 60; {
	case w.WindowDurationMins == 0:
		return ""
	case hours >= 48:
		return fmt.Sprintf("%d days", hours/24)
	case hours >= 2:
		return fmt.Sprintf("%d hours", hours)
	}
	return fmt.Sprintf("%d minutes", w.WindowDurationMins)
}

// retrying takes an error. One that Codex does not retry comes again as the turn ends.
func (c *client) retrying(n notification) {
	switch {
	case !n.WillRetry:
	// Codex has already tried to renew the login by the time it retries.
	case n.Error.status() == http.StatusUnauthorized && c.turn != nil:
		c.cutShort(c.failure(n.Error))
	default:
		c.host.Emit(wire.Retry(cmp.Or(n.Error.AdditionalDetails, "no detail"), strings.TrimPrefix(n.Error.Message, "Reconnecting... ")))
		if n.Error.status() == http.StatusTooManyRequests { // it sleeps out any retry-after, and does not say how long that is
			c.host.Emit(driver.Throttled{})
		}
	}
}

func (e turnError) status() int {
	switch string(e.CodexErrorInfo) {
	case `"unauthorized"`:
		return http.StatusUnauthorized
	case `"rateLimitExceeded"`:
		return http.StatusTooManyRequests
	case `"usageLimitExceeded"`, `"apiKeySpendLimitExceeded"`, `"projectSpendLimitExceeded"`, `"organizationSpendLimitExceeded"`:
		return http.StatusPaymentRequired
	case `"internalServerError"`, `"serverOverloaded"`:
		return http.StatusInternalServerError
	}
	var kinds map[string]struct{ HTTPStatusCode int }
	_ = json.Unmarshal(e.CodexErrorInfo, &kinds)
	for _, kind := range kinds {
		return kind.HTTPStatusCode
	}
	return 0
}

func (c *client) failure(e turnError) error {
	detail := cmp.Or(e.AdditionalDetails, e.Message)
	if e.status() != http.StatusPaymentRequired {
		return wire.APIError(c.spec.Tool, "run `codex login`", e.status(), detail)
	}
	var resetsAt time.Time
	for _, limit := range c.limits {
		if *limit.Percent >= 100 && limit.ResetsAt.After(resetsAt) {
			resetsAt = limit.ResetsAt
		}
	}
	return wire.Spent(c.spec.Tool, resetsAt, detail)
}
