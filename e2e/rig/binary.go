// Package rig runs the built operator binary for black-box tests. Each test
// gets a World of its own, whose environment is built from nothing, so the only
// agents it can find are demo and the pinned CLIs, pointed at a mock model API.
//
//	func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
//
//	func TestReply(t *testing.T) {
//		w := rig.New(t)
//		run := w.Studio().Submit("Reply with exactly: hello")
//		w.WaitStatus(run, store.Completed)
//	}
package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	_ "operator/cli" // so that go test's cache notices a change to the product
	"operator/e2e/pinned"
	"operator/store/filelock"
	"operator/store/pgtest"
)

const (
	// binaryVariable names a prebuilt binary to test instead of building one.
	binaryVariable = "OPERATOR_TEST_BINARY"
	// speedVariable hurries the binary that is built here, and no other.
	speedVariable = "RIG_SPEED"
)

var buildDir string

// Instrumented passes the tests' race detector on to the binary. That makes each
// of its processes some five times slower, so it suits tests that start few.
var Instrumented bool

// Main runs a package's tests, and is what its TestMain calls. With -short it runs none.
func Main(m *testing.M) int {
	if flag.Parse(); testing.Short() {
		fmt.Println("-short skips the tests of the built binary")
		return 0
	}
	defer func() { os.RemoveAll(buildDir) }()
	return pgtest.Main(m)
}

// Binary returns the path of the binary under test, building it on first use.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	check(tb, err)
	return path
}

var build = sync.OnceValues(func() (path string, err error) {
	if prebuilt := os.Getenv(binaryVariable); prebuilt != "" {
		return filepath.Abs(prebuilt)
	}
	if buildDir, err = os.MkdirTemp("", "operator-rig-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "operator")
	// These are the settings of a release, so that the two share their compiled packages.
	mode, cgo := "-trimpath", "0"
	if info, ok := debug.ReadBuildInfo(); Instrumented && ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		mode, cgo = "-race", "1"
	}
	// Each package of tests is a process of its own. Unlike go build, go run keeps
	// what it links in the build cache, so only the first to hold the lock links.
	lock, err := filelock.Folder(context.Background(), filepath.Join(pinned.Checkout, "e2e", "rig"))
	if err != nil {
		return "", err
	}
	defer filelock.Release(lock)
	cmd := exec.Command("go", "run", mode, "-ldflags=-X operator/store/pace.variable="+speedVariable, "-exec=cp", "operator", path)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED="+cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build operator: %w\n%s", err, output)
	}
	return path, nil
})

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
