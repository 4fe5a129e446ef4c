package proc_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
)

const systemPath = "PATH=/usr/bin:/bin"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "doomed-runner" {
		doomedRunner(os.Args[2], os.Args[3:])
	}
	os.Exit(m.Run())
}

// doomedRunner holds a lock and runs stubbornTree until a test kills it.
func doomedRunner(dir string, destination []string) {
	lock, _ := os.Create(filepath.Join(dir, "lock"))
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	opts := proc.Options{Dir: dir, Hold: lock}
	var sys driver.System = proc.NewLocal(opts)
	if len(destination) > 0 {
		sys = proc.NewSSH(opts, destination[0])
	}
	p, err := sys.Start(context.Background(), driver.Command{Script: stubbornTree})
	if err != nil {
		panic(err)
	}
	_, _ = io.Copy(os.Stdout, p)
	os.Exit(1)
}

// stubbornTree prints the pids of three processes that ignore SIGTERM and their
// input: the command, a child in another session, and an orphaned daemon.
const stubbornTree = `trap '' TERM HUP PIPE; echo $$
setsid sh -c 'echo $$; exec sleep 60' &
(setsid sh -c 'echo $$; exec sleep 60 >/dev/null 2>&1' &)
sleep 60`

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux guarantees that daemons are ended")
	}
}

func readPids(t *testing.T, r io.Reader, n int) []int {
	t.Helper()
	pids := make([]int, n)
	lines := bufio.NewReader(r)
	for i := range pids {
		line, err := lines.ReadString('\n')
		if pids[i], _ = strconv.Atoi(strings.TrimSpace(line)); pids[i] == 0 {
			t.Fatalf("want a pid, got %q, %v", line, err)
		}
	}
	return pids
}

func alive(pids []int) (left []int) {
	for _, pid := range pids {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
			left = append(left, pid)
		}
	}
	return left
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLocal(t testing.TB, dir string, env ...string) *proc.Local {
	sys := proc.NewLocal(proc.Options{Dir: dir, Env: append([]string{systemPath}, env...)})
	t.Cleanup(func() { sys.Close() })
	return sys
}

func run(t testing.TB, sys driver.System, cmd driver.Command, input string) (string, error) {
	p, err := sys.Start(t.Context(), cmd)
	if err != nil {
		return "", err
	}
	go func() {
		_, _ = io.WriteString(p, input)
		_ = p.CloseStdin()
	}()
	out, err := io.ReadAll(p)
	return string(out), errors.Join(err, p.Wait())
}

type system interface {
	driver.System
	Close() error
}

// testSystem checks what agent.System promises, wherever the commands run.
func testSystem(t *testing.T, open func(t *testing.T, dir string) system) {
	each := func(name string, test func(t *testing.T, sys system, dir string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), "it's a $dir")
			check(t, os.Mkdir(dir, 0o700))
			test(t, open(t, dir), dir)
		})
	}
	each("arguments, environment and input arrive unchanged", func(t *testing.T, sys system, dir string) {
		const odd = "a 'b' \"c\" $(d) \\ !e\n* é"
		input := strings.Repeat("x\x00\r\xff\n", 100_000)
		out, err := run(t, sys, driver.Command{Script: `pwd; cat; printf '[%s]' "$ODD"` + "\n", Args: []string{odd, ""}, Env: []string{"ODD=" + odd}}, input)
		if want := dir + "\n" + input + "[" + odd + "][" + odd + "][]"; out != want || err != nil {
			t.Errorf("got %d bytes ending %q, %v; want %d", len(out), out[max(0, len(out)-80):], err, len(want))
		}
	})
	each("a failure has the status and the end of stderr", func(t *testing.T, sys system, _ string) {
		_, err := run(t, sys, driver.Command{Script: "seq 50000 >&2; echo last words >&2; exit 255"}, "")
		var exit *proc.ExitError
		if !errors.As(err, &exit) || exit.Status != 255 || !strings.HasSuffix(exit.Stderr, "last words") || len(exit.Stderr) > 5000 {
			t.Errorf("got %.200v", err)
		}
	})
	each("a missing program or directory is named", func(t *testing.T, sys system, dir string) {
		_, err := run(t, sys, driver.Command{Script: "no-such-agent --help"}, "")
		if got := fmt.Sprint(err); !strings.Contains(got, "no-such-agent") || !strings.Contains(got, "install it") {
			t.Errorf("missing program: %v", err)
		}
		check(t, os.Remove(dir))
		if _, err = run(t, sys, driver.Command{Script: "true"}, ""); !strings.Contains(fmt.Sprint(err), dir+" does not exist") {
			t.Errorf("missing directory: %v", err)
		}
	})
	each("terminal", func(t *testing.T, sys system, _ string) {
		p := must(sys.Start(t.Context(), driver.Command{Script: `echo $$; stty size </dev/tty; read -r line; echo "got $line $WORD" >&2`, Env: []string{"WORD=two"}, Terminal: true}))
		output := bufio.NewReader(p)
		readPids(t, output, 1)
		must(io.WriteString(p, "one\r"))
		if out := string(must(io.ReadAll(output))); !strings.Contains(out, "50 200") || !strings.Contains(out, "got one two") || p.Wait() != nil {
			t.Errorf("got %q, %v", out, p.Wait())
		}
	})
	for _, terminal := range []bool{false, true} {
		each(fmt.Sprint("Close ends a stubborn tree, terminal ", terminal), func(t *testing.T, sys system, _ string) {
			needLinux(t)
			p := must(sys.Start(t.Context(), driver.Command{Script: stubbornTree, Terminal: terminal}))
			pids := readPids(t, p, 3)
			if err := p.Close(); err == nil || len(alive(pids)) > 0 {
				t.Errorf("Close returned %v and left %v", err, alive(pids))
			}
		})
	}
	each("the context ends a stubborn tree", func(t *testing.T, sys system, _ string) {
		needLinux(t)
		ctx, cancel := context.WithCancel(t.Context())
		p := must(sys.Start(ctx, driver.Command{Script: stubbornTree}))
		pids := readPids(t, p, 3)
		cancel()
		if err := p.Wait(); err == nil || len(alive(pids)) > 0 {
			t.Errorf("Wait returned %v and left %v", err, alive(pids))
		}
	})
	each("a daemon ends with the command", func(t *testing.T, sys system, _ string) {
		needLinux(t)
		out, err := run(t, sys, driver.Command{Script: "setsid sleep 60 & echo $!"}, "")
		if left := alive(readPids(t, strings.NewReader(out), 1)); err != nil || len(left) > 0 {
			t.Errorf("got %v, left %v", err, left)
		}
	})
	each("a command outlives the end of its input", func(t *testing.T, sys system, _ string) {
		if out, err := run(t, sys, driver.Command{Script: "cat; sleep 1.5; echo later"}, "now "); out != "now later\n" || err != nil {
			t.Errorf("got %q, %v", out, err)
		}
	})
	each("closing the system ends processes and removes files", func(t *testing.T, sys system, _ string) {
		path := must(sys.TempFile(t.Context(), "prompt.txt", []byte("secret\x00")))
		if data := must(os.ReadFile(path)); string(data) != "secret\x00" || must(os.Stat(path)).Mode().Perm() != 0o600 {
			t.Errorf("%s holds %q, or is not private", path, data)
		}
		large := strings.Repeat("\x00\xff\n~.\r\x04", 3<<20)
		if file := must(sys.TempFile(t.Context(), "it's large", []byte(large))); string(must(os.ReadFile(file))) != large || must(os.Stat(file)).Mode().Perm() != 0o600 {
			t.Errorf("%s is not what was sent, or is not private", file)
		}
		pids := readPids(t, must(sys.Start(t.Context(), driver.Command{Script: "echo $$; sleep 60"})), 1)
		check(t, sys.Close())
		if _, err := os.Stat(filepath.Dir(path)); err == nil || len(alive(pids)) > 0 {
			t.Errorf("left %s or %v", path, alive(pids))
		}
		if _, err := sys.Start(t.Context(), driver.Command{Script: "true"}); err == nil {
			t.Error("started a command after Close")
		}
	})
	each("reads stay inside the directory", testReadFile)
}

func testReadFile(t *testing.T, sys system, dir string) {
	in := func(name string) string { return filepath.Join(dir, name) }
	check(t, errors.Join(
		os.WriteFile(in("-file"), []byte("inside"), 0o600), os.WriteFile(in("../secret"), []byte("outside"), 0o600),
		os.Symlink("-file", in("link")), os.Symlink("../secret", in("escape")), os.Symlink("..", in("up")), os.Symlink("loop", in("loop")),
		syscall.Mkfifo(in("fifo"), 0o600), os.WriteFile(in("huge"), nil, 0o600), os.Truncate(in("huge"), 1<<30),
	))
	for _, path := range []string{"-file", in("-file"), "link"} {
		if data, err := sys.ReadFile(t.Context(), path); string(data) != "inside" {
			t.Errorf("%s: got %q, %v", path, data, err)
		}
	}
	for _, path := range []string{"../secret", in("../secret"), "escape", "up/secret", "loop", "fifo", "huge", "."} {
		if data, err := sys.ReadFile(t.Context(), path); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %.20q, %v", path, data, err)
		}
	}
	for _, path := range []string{"missing", "missing/too"} {
		if _, err := sys.ReadFile(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestLocal(t *testing.T) {
	t.Parallel()
	testSystem(t, func(t *testing.T, dir string) system { return newLocal(t, dir) })
}

func TestInheritance(t *testing.T) {
	t.Parallel()
	needLinux(t)
	lock := must(os.Create(filepath.Join(t.TempDir(), "held")))
	defer lock.Close()
	sys := proc.NewLocal(proc.Options{Dir: t.TempDir(), Hold: lock, Env: []string{
		"PATH=node_modules/.bin:/usr/bin::/bin:.", "OPERATOR_TOKEN=hidden", "CLAUDECODE=hidden", "KEPT=yes",
	}})
	defer sys.Close()
	out, err := run(t, sys, driver.Command{Script: "env; ls -l /proc/$$/fd/"}, "")
	if err != nil || strings.Contains(out, "hidden") || !strings.Contains(out, "KEPT=yes\n") || !strings.Contains(out, systemPath+"\n") || strings.Contains(out, lock.Name()) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestKilledRunner(t *testing.T) {
	t.Parallel()
	needLinux(t)
	dir := t.TempDir()
	pids := killRunner(t, []string{systemPath}, dir)
	lock := must(os.Open(filepath.Join(dir, "lock")))
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	if left := alive(pids); len(left) > 0 {
		t.Errorf("the lock was released while %v ran", left)
	}
}

// killRunner kills a doomedRunner and returns the pids of its tree.
func killRunner(t *testing.T, env []string, args ...string) []int {
	runner := exec.Command(must(os.Executable()), append([]string{"doomed-runner"}, args...)...)
	runner.Env = env
	out := must(runner.StdoutPipe())
	check(t, runner.Start())
	defer func() {
		_ = runner.Process.Kill()
		_ = runner.Wait()
	}()
	return readPids(t, out, 3)
}

func TestKilledSupervisor(t *testing.T) {
	t.Parallel()
	needLinux(t)
	p := must(newLocal(t, t.TempDir()).Start(t.Context(), driver.Command{Script: "echo $PPID; echo $$; sleep 600 & echo $!; exec sleep 600"}))
	pids := readPids(t, p, 3)
	check(t, syscall.Kill(pids[0], syscall.SIGKILL))
	if err := p.Wait(); !strings.Contains(fmt.Sprint(err), "ended from outside") {
		t.Errorf("got %v", err)
	}
	eventually(t, "the command and its child are gone", func() bool { return len(alive(pids)) == 0 })
}

func BenchmarkSpawn(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			check(b, exec.Command("/usr/bin/true").Run())
		}
	})
	b.Run("supervised", func(b *testing.B) {
		for b.Loop() {
			sys := proc.NewLocal(proc.Options{Dir: "/", Env: []string{systemPath}})
			must(run(b, sys, driver.Command{Script: "/usr/bin/true"}, ""))
			check(b, sys.Close())
		}
	})
}
