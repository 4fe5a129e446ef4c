// Package faults breaks a running Operator in every way that it promises to
// survive, and then checks the same invariants each time.
//
// OPERATOR_SOAK=1 tries many more seeds and adds the slow faults.
// OPERATOR_SEED=N replays one seed; the scheduler's timing is not replayed.
package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"testing"

	"operator/e2e/rig"
)

const soakSeeds = 12

var soak = os.Getenv("OPERATOR_SOAK") == "1"

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "100") // slots is the limit
	os.Exit(rig.Main(m))
}

// slots bounds the tests that keep a core busy. Those that only outwait a
// timeout call t.Parallel instead, and so all start at once.
var slots = make(chan struct{}, 2*runtime.NumCPU())

func busy(t *testing.T) {
	t.Parallel()
	slots <- struct{}{}
	t.Cleanup(func() { <-slots })
}

// seeded runs a test once for each seed.
func seeded(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	busy(t)
	seeds := []uint64{1}
	if text := os.Getenv("OPERATOR_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("OPERATOR_SEED must be a number, not %q", text)
		}
		seeds[0] = seed
	} else if soak {
		for len(seeds) < soakSeeds {
			seeds = append(seeds, rand.Uint64N(1e9))
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
