package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/project/locate"
)

// Probe proves that a sandbox can be opened here, and that it confines. Its error says how to put that right.
// env is as in Spec.
func Probe(ctx context.Context, env []string) error {
	if env == nil {
		env = os.Environ()
	}
	if runtime.GOOS != "linux" {
		return errors.New("it needs Linux; start a runner on a Linux machine, and send the work there")
	}
	bwrap, err := environment(env).program("bwrap", "")
	if err != nil {
		return errors.New("bubblewrap is not installed; run `sudo apt install bubblewrap`, or `sudo dnf install bubblewrap`")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := try(ctx, env); err != nil {
		return fmt.Errorf("%w; %s", err, remedy(bwrap, func(path string) string {
			data, err := os.ReadFile(path)
			if err != nil {
				return ""
			}
			return cmp.Or(strings.TrimSpace(string(data)), "present")
		}))
	}
	return nil
}

func try(ctx context.Context, env []string) error {
	dir, err := os.MkdirTemp("", "operator-probe-")
	if err != nil {
		return err
	}
	defer removeAll(dir) //nolint:errcheck // it is temporary
	dir = RealPath(dir)
	home, work := filepath.Join(dir, "home"), filepath.Join(dir, "work")
	if err := cmp.Or(tree(dir).write("home/key", nil), tree(dir).write("work/.mcp.json", nil)); err != nil {
		return err
	}
	var said strings.Builder
	err = Run(ctx, Spec{Place: locate.Place{Root: work, Checkout: work}, Dir: work, StateDir: filepath.Join(dir, "state"), Env: append(environment(env).only([]string{"PATH"}), "HOME="+home)},
		driver.Command{Script: `[ ! -e ~/key ] && [ ! -w .mcp.json ] && [ ! -w /usr ] && [ ! -w /proc/sys/kernel/core_pattern ] && [ "$PPID" = 1 ] && : >made`}, &said)
	if err == nil && !exists(filepath.Join(work, "made")) {
		err = errors.New("its command did not run")
	}
	return err
}

// remedy names the likeliest cure, by the kernel's settings.
func remedy(bwrap string, read func(path string) string) string {
	switch {
	case read("/.dockerenv") != "" || read("/run/.containerenv") != "":
		return "this container must be allowed namespaces and a /proc of its own: start it with " +
			"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	case read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor keeps bubblewrap from making namespaces: write `abi <abi/4.0>, profile bwrap " + bwrap +
			" flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, then run `sudo systemctl reload apparmor`"
	case read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are switched off: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case read("/proc/sys/user/max_user_namespaces") == "0":
		return "user namespaces are switched off: run `sudo sysctl user.max_user_namespaces=15000`"
	}
	return "it needs Linux 5.8 or later, with user namespaces that no service setting such as RestrictNamespaces forbids"
}
