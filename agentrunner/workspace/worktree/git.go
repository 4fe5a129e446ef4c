package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

type setting struct{ key, value string }

// inert switches off each way that git has of running another program under a
// fixed key. The flags at each call cover diff drivers and signing.
var inert = []setting{
	{"core.hooksPath", os.DevNull},
	{"core.fsmonitor", "false"},
	{"gc.auto", "0"},
	{"maintenance.auto", "false"},
	{"submodule.recurse", "false"},
	{"diff.ignoreSubmodules", "dirty"},
	{"status.submoduleSummary", "false"},
	{"merge.verifySignatures", "false"},
	{"merge.autoStash", "false"},
	{"log.showSignature", "false"},
	{"core.quotePath", "false"},
	{"core.safecrlf", "false"},
}

// inertNamed does the same for sections whose names a config chooses. A file
// that needs a merge driver counts as a conflict.
var inertNamed = map[string][]setting{
	"filter": {{"clean", ""}, {"smudge", ""}, {"process", ""}, {"required", "false"}},
	"merge":  {{"driver", "false"}},
	"hook":   {{"enabled", "false"}},
}

// keptVariables are git's variables that describe the user, not a repository.
var keptVariables = []string{"GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM=", "GIT_EXEC_PATH="}

// git runs commands in one working tree.
type git struct {
	dir     string
	env     []string
	filters map[string]bool // those that are configured and switched off
	lock    *os.File
	stdin   string
}

// newGit reads the config that applies in dir, to override its helpers. It can
// differ between the working trees of one repository.
func newGit(ctx context.Context, dir string, lock *os.File, env ...string) (git, error) {
	g := git{dir: dir, lock: lock, filters: map[string]bool{}}
	for _, variable := range os.Environ() {
		kept := slices.ContainsFunc(keptVariables, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
		if kept || !strings.HasPrefix(variable, "GIT_") {
			g.env = append(g.env, variable)
		}
	}
	// Git would take a relative folder of programs from the working tree, which an agent writes.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	g = g.with("PATH=" + strings.Join(path, ":"))
	// A partial clone would otherwise fetch, through helpers of its choosing.
	g = g.with("LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0").with(env...)
	keys, err := g.list(ctx, "config", "--list", "--name-only", "-z")
	if err != nil {
		return git{}, err
	}

	settings := slices.Clone(inert)
	for _, fallback := range []setting{{"user.name", "Operator"}, {"user.email", "operator@localhost"}} {
		if !slices.Contains(keys, fallback.key) {
			settings = append(settings, fallback)
		}
	}
	seen := map[string]bool{}
	for _, key := range keys {
		section, rest, _ := strings.Cut(key, ".")
		dot := strings.LastIndex(rest, ".")
		if dot < 0 {
			continue
		}
		name := rest[:dot]
		if !seen[section+"."+name] {
			seen[section+"."+name] = true
			for _, s := range inertNamed[section] {
				settings = append(settings, setting{section + "." + name + "." + s.key, s.value})
			}
			if section == "filter" {
				known := g.knownFilter(ctx, name, keys)
				if settings = append(settings, known...); known == nil {
					g.filters[name] = true
				} else if name != "lfs" { // even an empty process would win over clean and smudge
					settings = slices.DeleteFunc(settings, func(s setting) bool { return s.key == "filter."+name+".process" })
				}
			}
		}
		if strings.HasSuffix(key, ".mergeoptions") {
			settings = append(settings, setting{key, ""})
		}
	}
	// Unlike -c, these take any name, even one with an equals sign.
	for i, s := range settings {
		g.env = append(g.env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	return g.with(fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings))), nil
}

func (g git) with(env ...string) git {
	g.env = slices.Concat(g.env, env)
	return g
}

func (g git) given(stdin string) git {
	g.stdin = stdin
	return g
}

// gitError is a git command that ran and failed.
type gitError struct {
	code   int
	stderr string
}

func (e *gitError) Error() string {
	if e.stderr == "" {
		return fmt.Sprintf("git exited with status %d", e.code)
	}
	return "git: " + strings.Join(strings.Fields(strings.TrimPrefix(e.stderr, "fatal: ")), " ")
}

// saidNo reports whether git answered a question in the negative, as opposed to failing.
func saidNo(err error) bool {
	failed, ok := errors.AsType[*gitError](err)
	return ok && failed.code == 1
}

// stream runs git in its own session and lets it hold the lock too. So if we
// are interrupted or killed it finishes its step, and a repeat waits for that.
func (g git) stream(ctx context.Context, stdout io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-pager", "-C", g.dir}, args...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.env, strings.NewReader(g.stdin), stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) } // git then removes its lock files
	if g.lock != nil {
		cmd.ExtraFiles = []*os.File{g.lock}
	}
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &gitError{exit.ExitCode(), stderr.String()}
	}
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("git is not on PATH; install it to use worktrees")
	}
	return err
}

func (g git) run(ctx context.Context, args ...string) error {
	return g.stream(ctx, nil, args...)
}

// text returns the output without its last newline, also when git fails.
func (g git) text(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// list splits the output of a command given -z.
func (g git) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.text(ctx, args...)
	if out == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00"), err
}

// resolve returns the object that a name stands for, or "" if there is none.
func (g git) resolve(ctx context.Context, name string) (string, error) {
	id, err := g.text(ctx, "rev-parse", "--quiet", "--verify", name)
	if saidNo(err) {
		return "", nil
	}
	return id, err
}

// contains reports whether commit is in the history of tip.
func (g git) contains(ctx context.Context, tip, commit string) (bool, error) {
	err := g.run(ctx, "merge-base", "--is-ancestor", commit, tip)
	if saidNo(err) {
		return false, nil
	}
	return err == nil, err
}
