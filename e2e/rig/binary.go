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
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	_ "operator/cli" // so that go test's cache notices a change to the product
	"operator/store/pgtest"
)

// binaryVariable names a prebuilt binary to test instead of building one.
const binaryVariable = "OPERATOR_TEST_BINARY"

var buildDir string

// Instrumented passes the tests' race detector on to the binary. That makes each
// of its processes some five times slower, so it suits tests that start few.
var Instrumented bool

// Main runs a package's tests, and is what its TestMain calls.
func Main(m *testing.M) int {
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
	cmd := exec.Command("go", "build", mode, "-buildvcs=false", "-ldflags=-w", "-o", path, "operator")
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED="+cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
