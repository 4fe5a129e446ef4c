package faults

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"operator/agentrunner/sandbox"
	"operator/e2e/rig"
)

// soakFaults is how many faults a soak injects, unless OPERATOR_FAULTS says otherwise.
const soakFaults = 10_000

// TestStorm has several people work while faults hit every part of Operator. Each round has a
// machine and a database of its own, and its faults count only if every invariant holds after it.
func TestStorm(t *testing.T) {
	if err := sandbox.Probe(t.Context(), nil); err != nil && os.Getenv("CI") != "true" {
		t.Skip("there is no sandbox: ", err)
	}
	busy(t)
	want, seed := 1, uint64(1)
	if soak {
		var err error
		want, err = strconv.Atoi(cmp.Or(os.Getenv("OPERATOR_FAULTS"), strconv.Itoa(soakFaults)))
		must(t, err)
		seed = rand.Uint64N(1e9)
	}
	if chosen, ok := chosenSeed(t); ok {
		want, seed = 1, chosen
	}
	faults, work := tally{}, tally{}
	for ; faults.total() < want; seed++ {
		var s *storm
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s = newStorm(t, seed)
			s.blow()
			s.check()
		}) || s == nil {
			break
		}
		faults.add(s.faults)
		work.add(s.work)
		t.Logf("%d faults have passed: %s\nMeanwhile: %s", faults.total(), faults, work)
	}
}

// storm is one round.
type storm struct {
	*trial
	seed   uint64
	random *rand.Rand
	// pg is nil in a short round, which leaves the server alone.
	pg *postgres
	// web is the studio of the moment, and trial.studio the first, whose address it has.
	web     *rig.Studio
	runners []*rig.Process
	lines   lines

	// commits counts those that Operator has sent, and trap waits for one of its messages.
	commits atomic.Int64
	trap    atomic.Pointer[trap]
	calm    atomic.Bool
	// moving counts the people who wait for a landing or rewind, and atWork is as of the latest fault.
	moving atomic.Int64
	atWork []worker
	// faults counts those that hit, and work what was done before the last of them.
	faults, work tally

	// outside is a folder that sandboxed commands try to write to, and owners the checkout's own uncommitted work.
	outside, owners string
	// changes is guarded by trial.mu.
	changes []*change
}

func newStorm(t *testing.T, seed uint64) *storm {
	s := &storm{seed: seed, random: rand.New(rand.NewPCG(seed, 0)), faults: tally{}, work: tally{}}
	options := []rig.Option{rig.Config("drain_timeout = '1s'\n[llm]\nmax_concurrent = 6\n")}
	if soak {
		s.pg = ownPostgres(t)
		options = append(options, rig.Database(s.pg.URL()))
	}
	s.trial = newTrial(t, options...)
	s.keepOpen, s.outside = true, filepath.Join(s.Home, "outside")
	must(t, os.Mkdir(s.outside, 0o755))
	s.db.SetMaxIdleConns(6)
	s.Write("edited", "committed\n")
	s.Commit()
	for _, name := range []string{"edited", "staged", "untracked"} {
		s.Write(name, "the owner's\n")
	}
	s.Git("add", "staged")
	s.owners = s.uncommitted()

	s.relay().atMessage(s.onMessage)
	if seed%2 == 0 {
		s.serve("--no-runner")
		s.runners = append(s.runners, s.runner(s.World))
	} else {
		s.serve()
	}
	s.runners = append(s.runners, s.runner(s.World))
	s.web = s.studio
	s.studio.Client.Transport = s.lines.transport()
	return s
}

// blow deals out the round's faults, and returns when everyone has finished what they had begun.
func (s *storm) blow() {
	var people sync.WaitGroup
	defer func() {
		s.calm.Store(true)
		people.Wait()
		if s.studio = s.web; s.t.Failed() {
			s.t.FailNow()
		}
	}()
	stories := []func(person){person.converse, person.landOnce}
	if soak {
		stories = []func(person){person.converse, person.landConfined, person.landTogether, person.landAlone, person.landAlone}
	}
	for i, story := range stories {
		p := person{s, rand.New(rand.NewPCG(s.seed, uint64(i+1)))}
		people.Go(func() {
			for story(p); !s.calm.Load() && !s.t.Failed(); {
				story(p)
			}
		})
	}
	for _, f := range s.deck() {
		rig.Eventually(s.t, "a chance for: "+f.name, func() bool { return s.t.Failed() || s.strike(f) })
		s.faults[f.name]++
	}
	for name, from := range map[string]string{
		"turns completed":                `turns WHERE status = 'completed' AND role <> 'steer'`,
		"turns cut short":                `turns WHERE status IN ('interrupted', 'failed')`,
		"turns completed in the sandbox": `turns WHERE status = 'completed' AND permissions = 'sandbox'`,
		"steering messages":              `turns WHERE role = 'steer'`,
		"fix rounds":                     `turns WHERE status = 'completed' AND fix_round > 0`,
		"cards decided":                  `requests WHERE state IN ('allowed', 'denied') AND NOT automatic`,
		"checks":                         `checks WHERE result IN ('passed', 'failed')`,
		"rewinds":                        `rewinds WHERE NOT pending`,
		"discards":                       `worktrees WHERE state = 'discarded'`,
		"merges":                         `events WHERE ` + saysMerged,
		"merges by Merge all":            `merges WHERE step = 'merged'`,
	} {
		s.work[name] = rows[int](s.trial, `SELECT count(*) FROM `+from)[0]
	}
	if soak && (s.work["merges"] == 0 || s.work["rewinds"] == 0 || 2*s.work["turns completed"] < s.work["turns cut short"]) {
		s.t.Errorf("too little got done for the round to prove anything: %s", s.work)
	}
}

// tally counts by name.
type tally map[string]int

func (c tally) add(other tally) {
	for name, n := range other {
		c[name] += n
	}
}

func (c tally) total() (sum int) {
	for _, n := range c {
		sum += n
	}
	return sum
}

func (c tally) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprint(name, " ", c[name]))
	}
	return strings.Join(parts, "; ")
}
