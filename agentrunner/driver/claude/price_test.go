package claude_test

import (
	"math"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
)

func TestTheCostIsFollowedDuringATurn(t *testing.T) {
	a := pinned(t)
	first := a.Run("Reply with exactly: one")
	a.Turn.Session = drivertest.Events[driver.SessionStarted](first)[0].Session
	reply, s := *first.Usage.CostUSD, a.Open()
	for _, gate := range []string{"a", "b"} { // neither turn counts what came before it
		s.Send(driver.Input{Text: "run: until [ -e " + gate + " ]; do sleep 0.02; done", Priced: true})
		so := drivertest.Await(s, func(e driver.Spent) bool { return e.Usage.CostUSD != nil })
		a.Write(gate, "")
		if end := s.End().Usage; math.Abs(*so.Usage.CostUSD-reply) > 1e-9 || math.Abs(*end.CostUSD-2*reply) > 1e-9 {
			t.Errorf("a reply costs %v, and the turn %v after one and %v after two", reply, *so.Usage.CostUSD, *end.CostUSD)
		}
	}
}
