package pinned

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// AsOrdinaryUser runs the tests that match a pattern again, as the user nobody. It skips unless this is root.
// Each of programs is VARIABLE=path; the variable names a copy that this user can run.
func AsOrdinaryUser(tb testing.TB, pattern string, programs ...string) {
	tb.Helper()
	const nobody = 65534
	if os.Getuid() != 0 {
		tb.Skip("the other tests already run as an ordinary user")
	}
	dir, err := os.MkdirTemp("/tmp", "operator-nobody-")
	check(tb, err)
	defer os.RemoveAll(dir)
	check(tb, os.Chown(dir, nobody, nobody))
	install := func(path string) string {
		// Written by this process, the file could stay open in another test's fork, and be too busy to run.
		copied := filepath.Join(dir, filepath.Base(path))
		check(tb, exec.Command("install", "-m", "755", path, copied).Run())
		return copied
	}
	self, err := os.Executable()
	check(tb, err)
	cmd := exec.CommandContext(tb.Context(), install(self), "-test.run", pattern, "-test.timeout", "20m", "-test.v")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "PATH=/usr/local/bin:/usr/bin:/bin"}
	if tool, err := exec.LookPath("go"); err == nil {
		cmd.Env[2] += ":" + filepath.Dir(tool)
	}
	for _, name := range []string{"OPERATOR_SOAK", "GORACE"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	for _, program := range programs {
		name, path, _ := strings.Cut(program, "=")
		cmd.Env = append(cmd.Env, name+"="+install(path))
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%v:\n%s", err, output)
	} else if strings.Count(string(output), "--- SKIP") > 1 {
		tb.Skipf("this machine gives that user less:\n%s", output)
	}
}
