package handlers

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"operator/store"
	"operator/store/transcript"
)

func (s *site) scrape() map[string]float64 {
	s.Helper()
	samples := map[string]float64{}
	for line := range strings.Lines(s.get("/metrics").want(http.StatusOK).body) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			var err error
			samples[strings.TrimPrefix(name, "operator_")], err = strconv.ParseFloat(value, 64)
			s.must(err)
		}
	}
	return samples
}

func (s *site) wantMetrics(want map[string]float64) map[string]float64 {
	s.Helper()
	samples := s.scrape()
	for name, value := range want {
		if got, found := samples[name]; !found || got != value {
			s.Errorf("%s is %v (found: %v), want %v", name, got, found, value)
		}
	}
	return samples
}

func TestMetricsCoverOtherProcessesAndOutliveRuns(t *testing.T) {
	s := newSite(t, "")
	anonymous := s.request(http.MethodGet, "/metrics")
	anonymous.Header.Del("Authorization")
	s.send(anonymous).want(http.StatusUnauthorized)
	series := len(s.wantMetrics(map[string]float64{`turns_total{status="failed",tool="demo"}`: 0, "oldest_pending_request_age_seconds": 0, "runners": 1}))

	var agents []*agent
	for range 8 {
		s.submit("work")
		agents = append(agents, s.claim())
	}
	queued := s.submit("later")
	agents[0].ask(command("ls"))
	busy := s.wantMetrics(map[string]float64{
		`turns{status="running",tool="demo"}`: 7, `turns{status="awaiting_input",tool="demo"}`: 1, `turns{status="queued",tool="demo"}`: 1,
		"pending_requests": 1, "open_sessions": 8, "queue_wait_seconds_count": 8, `queue_wait_seconds_bucket{le="300"}`: 8,
	})
	for _, name := range []string{"oldest_pending_request_age_seconds", "oldest_queued_turn_age_seconds", "queue_wait_seconds_sum"} {
		if busy[name] <= 0 {
			t.Errorf("%s is %v", name, busy[name])
		}
	}

	runner, err := store.Open(t.Context(), s.database)
	s.must(err)
	defer runner.Close()
	var ending errgroup.Group
	for _, a := range agents {
		ending.Go(func() error {
			return runner.EndTurn(t.Context(), a.turn, store.Outcome{Status: store.Completed, Usage: transcript.Usage{InputTokens: 100, OutputTokens: 10, CostUSD: new(0.1)}})
		})
	}
	s.must(ending.Wait())
	runner.NoteCommitDelay(5 * time.Millisecond)
	runner.NoteCommitDelay(time.Minute)
	for range 2 {
		_, err = runner.Heartbeat(t.Context(), s.runner.ID)
		s.must(err)
	}
	s.must(s.store.StopRun(t.Context(), queued, ""))
	for _, a := range agents {
		s.must(s.store.DeleteRun(t.Context(), a.turn.RunID))
	}
	after := s.wantMetrics(map[string]float64{
		`turns_total{status="completed",tool="demo"}`: 8, `turns_total{status="cancelled",tool="demo"}`: 1, `turns{status="running",tool="demo"}`: 0,
		`tokens_total{direction="input",tool="demo"}`: 800, `tokens_total{direction="output",tool="demo"}`: 80, `cost_usd_total{tool="demo"}`: 0.8,
		`commit_delay_seconds_bucket{le="0.0025"}`: 0, `commit_delay_seconds_bucket{le="0.005"}`: 1, `commit_delay_seconds_bucket{le="30"}`: 1,
		"commit_delay_seconds_count": 2, "commit_delay_seconds_sum": 60.005, "queue_wait_seconds_count": 8, "pending_requests": 0, "open_sessions": 0,
	})
	if len(after) != series {
		t.Errorf("%d series became %d", series, len(after))
	}
}
