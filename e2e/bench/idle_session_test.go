package bench

import (
	"strconv"
	"strings"
	"testing"

	"operator/agentrunner/proc/supervisor"
	"operator/e2e/rig"
	"operator/store"
)

// The same turns are run with their sessions closed and then kept open, so that only the sessions differ.
func BenchmarkIdleSessions(b *testing.B) {
	const sessions = 12
	w := newWorld(b)
	w.Env = append(w.Env, "OPERATOR_MAX_IDLE_SESSIONS="+strconv.Itoa(sessions))
	s, perMinute := settledStudio(b, w), statementMeter(b, w)
	db, _ := database(b, w)
	measure := func(open int) (statements, memory float64) {
		for range sessions {
			w.WaitStatus(s.Submit("Reply with exactly: ready", "tool", "claude", "keep_open", strconv.FormatBool(open > 0)), store.Completed)
		}
		statements = perMinute()
		rig.Eventually(b, "the sessions to be open", func() bool {
			var held int
			return db.Get(&held, `SELECT count(*) FROM branches WHERE holder <> ''`) == nil && held == open
		})
		return statements, mib(s.PID, "RssAnon")
	}
	statements, memory := measure(0)
	statementsOpen, memoryOpen := measure(sessions)
	b.ReportMetric(statements, "per-min-closed")
	b.ReportMetric(statementsOpen, "per-min-open")
	b.ReportMetric((memoryOpen-memory)/sessions, "MiB-each")

	supervisors := 0.0
	for pid, command := range w.Processes() {
		if strings.Contains(command, supervisor.Subcommand+" "+supervisor.Pipes) {
			supervisors += mib(pid, "RssAnon")
		}
	}
	b.ReportMetric(supervisors/sessions, "supervisor-MiB-each")
}
