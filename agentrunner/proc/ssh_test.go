package proc_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/e2e/sshtest"
)

func clientEnv(server *sshtest.Server) []string {
	return []string{"PATH=" + server.Bin + ":/usr/bin:/bin"}
}

func newSSH(t *testing.T, server *sshtest.Server, destination, dir string) *proc.SSH {
	sys := proc.NewSSH(proc.Options{Dir: dir, Env: clientEnv(server)}, destination)
	t.Cleanup(func() { sys.Close() })
	return sys
}

func TestSSH(t *testing.T) {
	t.Parallel()
	server := sshtest.Start(t, []string{systemPath, "HOME=" + t.TempDir()})
	testSystem(t, func(t *testing.T, dir string) system { return newSSH(t, server, server.Destination, dir) })
}

func TestSSHPreflight(t *testing.T) {
	t.Parallel()
	home := must(filepath.EvalSymlinks(t.TempDir()))
	check(t, os.MkdirAll(home+"/my project", 0o700))
	check(t, os.MkdirAll(home+"/.local/bin", 0o700))
	check(t, os.WriteFile(home+"/.local/bin/mine", nil, 0o700))
	server := sshtest.Start(t, []string{systemPath, "HOME=" + home})
	for _, c := range []struct {
		destination, dir, program string
		err                       error
		want                      string
	}{
		{server.Destination, "~/my project", "mine", nil, home + "/my project"},
		{server.Destination, "", "~/.local/bin/mine", nil, home},
		{server.Destination, "~/gone", "cat", proc.ErrDirMissing, "~/gone"},
		{server.Destination, "~", "no-such-agent", proc.ErrToolMissing, "/usr/bin"},
		{sshtest.Untrusted, "~", "cat", proc.ErrUnreachable, "Host key verification failed"},
	} {
		dir, err := newSSH(t, server, c.destination, c.dir).Preflight(t.Context(), c.program)
		if !errors.Is(err, c.err) || err == nil && dir != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %q, %v", c, dir, err)
		}
	}
	for _, destination := range []string{"", "-V", "a b", "a;b"} {
		if _, err := newSSH(t, server, destination, "~").Preflight(t.Context(), "cat"); !strings.Contains(fmt.Sprint(err), "not an SSH destination") {
			t.Errorf("%q: got %v", destination, err)
		}
	}
	noClient := proc.NewSSH(proc.Options{Env: []string{"PATH=" + t.TempDir()}}, server.Destination)
	defer noClient.Close()
	if _, err := noClient.Preflight(t.Context(), "cat"); !strings.Contains(fmt.Sprint(err), "install the OpenSSH client") {
		t.Errorf("without ssh: %v", err)
	}
	server.Close()
	if _, err := newSSH(t, server, server.Destination, "~").Preflight(t.Context(), "cat"); !errors.Is(err, proc.ErrUnreachable) {
		t.Errorf("with the host down: %v", err)
	}
}

func TestSSHKeepsValuesOutOfArguments(t *testing.T) {
	t.Parallel()
	needLinux(t)
	server := sshtest.Start(t, []string{systemPath, "HOME=" + t.TempDir(), "DATABASE_URL=hidden"})
	sys := newSSH(t, server, server.Destination, "~")
	secret := fmt.Sprint("value-", time.Now().UnixNano())
	cmd := driver.Command{Script: `echo "$KEY$DATABASE_URL."; cat /proc/[0-9]*/cmdline 2>/dev/null | grep -c "$(echo "$KEY" | sed 's/-/[-]/')"; true`, Env: []string{"KEY=" + secret}}
	if out, err := run(t, sys, cmd, ""); out != secret+".\n0\n" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestSSHLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	needLinux(t)
	start := func(t *testing.T, sys *proc.SSH) (driver.Process, []int) {
		p := must(sys.Start(t.Context(), driver.Command{Script: stubbornTree}))
		return p, readPids(t, p, 3)
	}
	for name, fault := range map[string]func(*testing.T, *sshtest.Server, *proc.SSH) []int{
		"dropped connection": func(t *testing.T, server *sshtest.Server, sys *proc.SSH) []int {
			p, pids := start(t, sys)
			server.Drop()
			if err := p.Wait(); !errors.Is(err, proc.ErrConnectionLost) {
				t.Errorf("got %v", err)
			}
			return pids
		},
		"silent network": func(t *testing.T, server *sshtest.Server, sys *proc.SSH) []int {
			sys.SetSilenceLimit(2 * time.Second)
			p := must(sys.Start(t.Context(), driver.Command{Script: "sleep 4; " + stubbornTree}))
			// That the pids arrive shows that heartbeats kept it alive past the limit.
			pids := readPids(t, p, 3)
			server.Stall()
			t.Cleanup(server.Drop)
			return pids
		},
		"killed runner": func(t *testing.T, server *sshtest.Server, _ *proc.SSH) []int {
			return killRunner(t, clientEnv(server), t.TempDir(), server.Destination)
		},
		"killed runner on a shared connection": func(t *testing.T, server *sshtest.Server, _ *proc.SSH) []int {
			// A socket's path must be shorter than t.TempDir's.
			bin := must(os.MkdirTemp("", "mux"))
			t.Cleanup(func() { os.RemoveAll(bin) })
			check(t, os.WriteFile(bin+"/ssh", fmt.Appendf(nil, "#!/bin/sh\nexec '%s/ssh' -S '%s/socket' \"$@\"", server.Bin, bin), 0o700))
			must(newLocal(t, bin).Start(t.Context(), driver.Command{Script: "./ssh -MN " + server.Destination}))
			eventually(t, "the master listens", func() bool { _, err := os.Stat(bin + "/socket"); return err == nil })
			return killRunner(t, []string{"PATH=" + bin}, t.TempDir(), server.Destination)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			temp := t.TempDir()
			server := sshtest.Start(t, []string{systemPath, "HOME=" + t.TempDir(), "TMPDIR=" + temp})
			pids := fault(t, server, newSSH(t, server, server.Destination, "~"))
			eventually(t, "the host is clean", func() bool { return len(alive(pids)) == 0 && len(must(os.ReadDir(temp))) == 0 })
		})
	}
}
