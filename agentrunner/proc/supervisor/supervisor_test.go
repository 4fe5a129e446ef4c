package supervisor_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	_ "github.com/alecthomas/chroma/v2/lexers"
	_ "github.com/santhosh-tekuri/jsonschema/v6"

	"operator/agentrunner/proc/supervisor"
)

// One more import can silently move this package behind the slow ones.
func TestTakesOverBeforeSlowPackagesInitialise(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	defer ours.Close()
	cmd := exec.Command(self, supervisor.Subcommand, supervisor.Pipes, "/bin/echo", "supervised")
	cmd.Env, cmd.ExtraFiles = []string{"GODEBUG=inittrace=1"}, []*os.File{theirs}
	out, err := cmd.CombinedOutput()
	trace := string(out)
	if err != nil || !strings.Contains(trace, "init os @") || !strings.HasSuffix(trace, "supervised\n") ||
		strings.Contains(trace, "chroma/v2/lexers @") || strings.Contains(trace, "jsonschema/v6 @") {
		t.Errorf("got %v after:\n%s", err, trace)
	}
}
