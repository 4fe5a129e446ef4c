package handlers

import (
	"net/http"
	"strings"

	// Only the encoder of Prometheus's client: the totals are in the database, so its registry would cost start-up time for nothing.
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"operator/store"
)

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) error {
	m, err := s.store.Metrics(r.Context())
	if err != nil {
		return err
	}
	var page exposition
	ended := page.counter("turns_total", "Turns that have ended.")
	inFlight := page.gauge("turns", "Turns that have not ended.")
	tokens := page.counter("tokens_total", "Tokens that tools have reported.")
	cost := page.counter("cost_usd_total", "Cost that tools have reported, in US dollars.")
	// Every series starts at zero, or a rate would miss its first rise.
	for _, tool := range m.Tools {
		for _, status := range store.RunStatuses {
			series := store.Series{Name: store.CountTurns, Tool: tool, Label: string(status)}
			if status.Ended() {
				ended(m.Totals[series], "status", series.Label, "tool", tool)
			} else if status != store.Paused { // which only a flow can be
				inFlight(m.InFlight[series], "status", series.Label, "tool", tool)
			}
		}
		for _, direction := range []string{"input", "output"} {
			tokens(m.Totals[store.Series{Name: store.CountTokens, Tool: tool, Label: direction}], "direction", direction, "tool", tool)
		}
		cost(m.Totals[store.Series{Name: store.CountCost, Tool: tool}], "tool", tool)
	}
	page.histogram("queue_wait_seconds", "Time from queueing a turn to its start.", m.QueueWait)
	page.gauge("oldest_queued_turn_age_seconds", "Age of the oldest queued turn that is not behind another of its conversation.")(m.OldestQueued)
	page.gauge("pending_requests", "Permissions, questions and plans that wait for a person.")(float64(m.PendingRequests))
	page.gauge("oldest_pending_request_age_seconds", "Age of the oldest pending request.")(m.OldestRequest)
	page.histogram("commit_delay_seconds", "Time from a runner receiving the first event of a batch to its commit.", m.CommitDelay)
	page.gauge("open_sessions", "Agent sessions that a runner holds, working or idle.")(float64(m.OpenSessions))
	page.gauge("open_streams", "Event streams of this web server.")(float64(s.streams.Load()))
	page.gauge("runners", "Live runners.")(float64(m.Runners))
	page.gauge("undelivered_alerts", "Alerts that have yet to reach a receiver.")(float64(m.UndeliveredAlerts))
	failures := page.counter("alert_failures_total", "Tries to deliver an alert that failed.")
	for _, format := range []store.AlertFormat{store.FormatJSON, store.FormatNtfy, store.FormatSlack, store.FormatPush} {
		failures(m.Totals[store.Series{Name: store.CountAlertFailures, Label: string(format)}], "format", string(format))
	}
	return page.send(w)
}

// exposition is a page of metrics.
type exposition []*dto.MetricFamily

// sampler adds a value to its metric. labels alternate names and values.
type sampler func(value float64, labels ...string)

func (e *exposition) family(name, help string, kind dto.MetricType) *dto.MetricFamily {
	f := &dto.MetricFamily{Name: new("operator_" + name), Help: &help, Type: &kind}
	*e = append(*e, f)
	return f
}

func (e *exposition) counter(name, help string) sampler {
	f := e.family(name, help, dto.MetricType_COUNTER)
	return func(value float64, labels ...string) {
		f.Metric = append(f.Metric, &dto.Metric{Label: labelPairs(labels), Counter: &dto.Counter{Value: &value}})
	}
}

func (e *exposition) gauge(name, help string) sampler {
	f := e.family(name, help, dto.MetricType_GAUGE)
	return func(value float64, labels ...string) {
		f.Metric = append(f.Metric, &dto.Metric{Label: labelPairs(labels), Gauge: &dto.Gauge{Value: &value}})
	}
}

func (e *exposition) histogram(name, help string, t store.Timing) {
	h := &dto.Histogram{SampleCount: &t.Count, SampleSum: &t.Sum}
	for i, bound := range t.Bounds {
		h.Bucket = append(h.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: &t.AtMost[i]})
	}
	e.family(name, help, dto.MetricType_HISTOGRAM).Metric = []*dto.Metric{{Histogram: h}}
}

func labelPairs(labels []string) (pairs []*dto.LabelPair) {
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, &dto.LabelPair{Name: &labels[i], Value: &labels[i+1]})
	}
	return pairs
}

func (e exposition) send(w http.ResponseWriter) error {
	var text strings.Builder
	for _, f := range e {
		if len(f.Metric) == 0 {
			continue
		}
		if _, err := expfmt.MetricFamilyToText(&text, f); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	write(w, text.String())
	return nil
}
