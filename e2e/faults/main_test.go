// Package faults breaks a running Operator in every way that it promises to
// survive, and then checks the same invariants each time.
//
// OPERATOR_SOAK=1 tries many more seeds, adds the slow faults, and hurries no timeout.
// OPERATOR_FAULTS=N ends the storm of a soak after so many faults, in rounds of 1,000.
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

// hurried is for a test that outwaits a timeout. Any faster, and a busy machine would pass for a frozen one.
func hurried() rig.Option {
	if soak {
		return rig.Speed(1)
	}
	return rig.Speed(5)
}

// seeded runs a test once for each seed.
func seeded(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	busy(t)
	seeds := []uint64{1}
	if seed, ok := chosenSeed(t); ok {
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

func chosenSeed(t *testing.T) (seed uint64, chosen bool) {
	text := os.Getenv("OPERATOR_SEED")
	seed, err := strconv.ParseUint(text, 10, 64)
	if text != "" && err != nil {
		t.Fatalf("OPERATOR_SEED must be a number, not %q", text)
	}
	return seed, text != ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
