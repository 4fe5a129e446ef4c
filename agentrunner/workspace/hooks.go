package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/proc"
	"operator/agentrunner/project"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/sandbox"
	"operator/agentrunner/workspace/command"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

const (
	hookLimit     = 10 * time.Minute
	maxHookOutput = 16 << 10
)

var commitHookNames = []string{"pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit"}

// hookFailure is a hook's refusal of a commit.
type hookFailure struct{ output string }

func (f *hookFailure) Error() string { return "a git hook failed:\n" + f.output }

// hooks runs the git hooks in dir for a run, in the working tree at root.
type hooks struct {
	ws        Worktrees
	run       store.Run
	root, dir string
	// borrowed is true if git would not look in dir by itself.
	borrowed bool
}

// commitHooks returns nil if the project has none, or is not trusted.
func (ws Worktrees) commitHooks(ctx context.Context, state store.RunState) (worktree.Hooks, error) {
	h, err := ws.trustedHooks(ctx, state, func(dir string) bool { return hasHook(dir, commitHookNames...) })
	if h == nil {
		return nil, err
	}
	return h, nil
}

// trustedHooks returns the first folder of hooks that is wanted, or nil.
func (ws Worktrees) trustedHooks(ctx context.Context, state store.RunState, wanted func(dir string) bool) (*hooks, error) {
	w := state.Worktree
	p, err := ws.project(ctx, state.Run)
	if err != nil {
		return nil, err
	}
	if locate.Dir(w.Path).GitDir != locate.Dir(w.Repo).GitDir {
		return nil, fmt.Errorf("%s no longer leads to the project's repository; run `git worktree repair` in %s", w.Path, w.Repo)
	}
	// A folder of hooks that git ignores, as husky's is, may be only in the checkout.
	for _, owner := range []string{w.Path, w.Repo} {
		dir, err := worktree.HooksDir(ctx, owner)
		if err != nil {
			return nil, err
		}
		if !wanted(dir) {
			continue
		}
		if p.TrustedAt == nil {
			ws.say(ctx, state.Run.ID, "The project's git hooks are not run, because it is not trusted.")
			return nil, nil
		}
		for _, root := range slices.Compact([]string{w.Path, owner}) {
			if err := ws.checkHooksTrusted(ctx, p, root, state.Run.Permissions == store.ModeSandbox); err != nil {
				return nil, err
			}
		}
		return &hooks{ws, state.Run, w.Path, dir, owner != w.Path}, nil
	}
	return nil, nil
}

// project outwaits an outage, which would otherwise refuse a merge or skip its hook.
func (ws Worktrees) project(ctx context.Context, run store.Run) (p store.Project, err error) {
	err = store.Persist(ctx, func() (err error) {
		p, err = ws.store.Project(ctx, run.ProjectID)
		return err
	})
	return p, err
}

func hasHook(dir string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && info.Mode()&0o100 != 0
	})
}

// checkHooksTrusted refuses, rather than skips, the hooks of a trusted project that has changed. Otherwise an agent could switch them off.
func (ws Worktrees) checkHooksTrusted(ctx context.Context, p store.Project, root string, confined bool) error {
	if !confined {
		if unseen, err := sandbox.Unseen(ctx, ws.machine.StateDir, root); err != nil {
			return err
		} else if len(unseen) > 0 {
			return fmt.Errorf("the git hooks cannot run, because a sandbox made %s and nobody has looked at it; send the run a message, which shows a card", unseen[0].Path)
		}
	}
	found, err := project.NewProjects(ws.machine).SurveyDir(ctx, p, root)
	if err != nil {
		return err
	}
	var review store.Review
	err = store.Persist(ctx, func() (err error) {
		review, err = ws.store.Review(ctx, p.ID, found)
		return err
	})
	if err == nil && len(review.Changes) > 0 {
		err = fmt.Errorf("the git hooks cannot run, because %s has changed since the project was trusted; see the difference and trust it again, or untrust the project to go without hooks",
			filepath.Join(root, review.Changes[0].Path))
	}
	return err
}

// beforeScript ends its output with a NUL and the message, since a sandbox shares no file with us.
const beforeScript = `sh -ec '
	file=$(mktemp); trap "rm -f \"$file\"" EXIT; printf "%s\n" "$2" >"$file"
	hook() { GIT_EDITOR=: git hook run --ignore-missing "$@"; }
	[ -z "$1" ] || hook "$1"
	hook prepare-commit-msg -- "$file" message
	hook commit-msg -- "$file"
	printf "\000"; cat "$file"' hooks`

// Before implements worktree.Hooks.
func (h hooks) Before(ctx context.Context, hook, message string) (string, error) {
	if !hasHook(h.dir, "prepare-commit-msg", "commit-msg") && (hook == "" || !hasHook(h.dir, hook)) {
		return message, nil
	}
	out, err := h.command(ctx, driver.Command{Script: beforeScript, Args: []string{hook, message}})
	if err != nil {
		return "", err
	}
	end := strings.LastIndexByte(out, 0)
	if message = strings.TrimSpace(out[end+1:]); end < 0 || message == "" {
		return "", errors.New("the git hooks left the message empty, or made it too long")
	}
	return message, nil
}

// After implements worktree.Hooks.
func (h hooks) After(ctx context.Context) { h.notify(ctx, "post-commit") }

// notify runs a hook that cannot refuse anything.
func (h hooks) notify(ctx context.Context, hook string, args ...string) {
	if !hasHook(h.dir, hook) {
		return
	}
	args = append([]string{"hook", "run", hook, "--"}, args...)
	if _, err := h.command(ctx, driver.Command{Script: "git", Args: args}); err != nil {
		h.ws.say(ctx, h.run.ID, fmt.Sprintf("The %s hook undid nothing, but %v", hook, err))
	}
}

// afterMerge runs the checkout's post-merge hook. That would run a sandbox's code outside it, so a sandboxed run has none.
func (ws Worktrees) afterMerge(ctx context.Context, state store.RunState) {
	root := state.Worktree.Repo
	dir, _ := worktree.HooksDir(ctx, root)
	p, err := ws.project(ctx, state.Run)
	if err != nil || p.TrustedAt == nil || dir == "" || !hasHook(dir, "post-merge") {
		return
	}
	if err = ws.checkHooksTrusted(ctx, p, root, false); state.Run.Permissions == store.ModeSandbox {
		err = errors.New("the run is sandboxed")
	}
	squashed := "0"
	if state.Worktree.Landing.Squash {
		squashed = "1"
	}
	if err != nil {
		ws.say(ctx, state.Run.ID, "The post-merge hook was not run: "+err.Error()+".")
	} else {
		hooks{ws, state.Run, root, dir, false}.notify(ctx, "post-merge", squashed)
	}
}

// command returns the end of a command's output. It is confined if the run is.
func (h hooks) command(ctx context.Context, cmd driver.Command) (string, error) {
	limited, cancel := context.WithTimeout(ctx, hookLimit)
	defer cancel()
	var out hookOutput
	err := h.start(limited, cmd, &out)
	said := strings.TrimSpace(strings.ToValidUTF8(string(out[max(0, len(out)-maxHookOutput):]), ""))
	_, exited := errors.AsType[*proc.ExitError](err)
	switch {
	case err == nil || ctx.Err() != nil:
	case limited.Err() != nil:
		err = &hookFailure{fmt.Sprintf("%s\n(It was stopped after %s.)", said, hookLimit)}
	case exited:
		err = &hookFailure{cmp.Or(said, err.Error())}
	}
	return string(out), err
}

func (h hooks) start(ctx context.Context, cmd driver.Command, out io.Writer) error {
	if h.borrowed {
		cmd.Env = []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.hooksPath", "GIT_CONFIG_VALUE_0=" + h.dir}
	}
	shell := command.Shell{Machine: h.ws.machine, Run: h.run, Dir: h.root, Confined: h.run.Permissions == store.ModeSandbox}
	shell.Adjust = func(spec *sandbox.Spec) {
		if h.borrowed {
			spec.Read = append(slices.Clip(spec.Read), h.dir)
			// Husky's hooks run the scripts one folder up.
			if parent := filepath.Dir(h.dir); filepath.Base(parent) == ".husky" {
				spec.Read = append(spec.Read, parent)
			}
		}
	}
	return shell.Exec(ctx, cmd, out)
}

// hookOutput keeps the end of what is written to it, with room for a commit message.
type hookOutput []byte

func (o *hookOutput) Write(p []byte) (int, error) {
	const most = 256 << 10
	if *o = append(*o, p...); len(*o) > 2*most {
		*o = slices.Clone((*o)[len(*o)-most:])
	}
	return len(p), nil
}
