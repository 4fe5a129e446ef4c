package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"operator/agentrunner/gate"
	"operator/e2e/rig"
	"operator/store/rule"
	"operator/store/transcript"
)

// BenchmarkRules times what a runner adds to a request: it reads the run's rules and decides by the last of them.
func BenchmarkRules(b *testing.B) {
	w := rig.New(b)
	w.Write("src/keep", "")
	w.Commit()
	var texts []string
	for n := range 333 {
		texts = append(texts, fmt.Sprint("make target", n), fmt.Sprintf("edit:folder%d/", n))
	}
	for n := range 333 {
		texts = append(texts, fmt.Sprint("git refused", n))
	}
	w.Run(slices.Concat([]string{"project", "rules", "add", "--refuse"}, texts[666:])...).Want(0)
	w.Run(slices.Concat([]string{"project", "rules", "add"}, texts[:666], []string{"make test"})...).Want(0)
	run := w.Run("agent", "history").Want(0).ID("run")

	call := transcript.Call{Action: transcript.ActionCommand, Target: "cd src && CI=1 make test 2>&1"}
	var took times
	for range 500 {
		start := time.Now()
		rules, err := w.Store().RulesFor(b.Context(), run)
		check(b, err)
		verdict := gate.Decide(call, gate.Policy{Rules: rules, Root: w.Project, Dir: w.Project, Git: true})
		if took = append(took, time.Since(start)); len(rules) != 1000 || verdict.Effect != rule.Allow {
			b.Fatalf("%d rules gave %+v", len(rules), verdict)
		}
	}
	b.ReportMetric(took.ms(50), "p50-ms")
	b.ReportMetric(took.ms(95), "p95-ms")
}
