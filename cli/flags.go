package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner/textfile"
	"operator/cli/config"
	"operator/store"
	"operator/store/cadence"
)

// duration is a flag that also takes days.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := cadence.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// String is empty for zero, so that help shows no default.
func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *duration) Type() string { return "duration" }

func (a *app) addJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "report as JSON")
	return cmd
}

// runFlags are the flags that describe a run, shared by every command that starts one.
type runFlags struct {
	run                store.NewRun
	prompt, promptFile string
}

func (f *runFlags) add(a *app, cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.prompt, "prompt", "", "the prompt's `TEXT`, in place of the argument")
	flags.StringVar(&f.promptFile, "prompt-file", "", "read the prompt from `FILE`; - is stdin")
	flags.StringVar(&f.run.Tool, "tool", "", "the agent CLI, as `TOOL[/MODEL]`")
	flags.StringVar(&f.run.Model, "model", "", "the `MODEL`, or one of the tool's aliases for it")
	flags.StringVar(&f.run.Dir, "cwd", "", "work in `DIR` (default the current directory)")
	flags.StringVar((*string)(&f.run.Permissions), "permissions", "", "the `MODE`: ask (the default), edits (file edits need no card), sandbox (confined, with no cards) or all")
	flags.Var((*duration)(&f.run.Timeout), "timeout", "end the work as timed_out after this `DURATION`, such as 30m")
	flags.BoolVar(&f.run.Worktree, "worktree", false, "work in a git worktree of the run's own, for review before merging")
	flags.StringVar(&f.run.Base, "base", "", "start the worktree from the git branch, tag or commit `REF` (default the checkout's)")
	addTerms(cmd, &f.run.Terms)
	flags.StringVar(&f.run.Host, "host", "", "run the agent over SSH on [hosts.`NAME`]")
	flags.StringVar(&f.run.Machine, "machine", "", "leave the work to the runners of the machine `NAME`")
	flags.StringVar(&f.run.Title, "title", "", "the run's title `TEXT` (default the prompt's first line)")
	_ = cmd.RegisterFlagCompletionFunc("permissions", oneOf(store.Modes...))
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	_ = cmd.MarkFlagDirname("cwd")
	a.addJSON(cmd)
}

func (f *runFlags) addFlow(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.run.MaxOps, "max-ops", 0, "allow at most `N` ops in the plan (default 12)")
	flags.IntVar(&f.run.MaxConcurrent, "max-concurrent", 0, "run at most `N` ops at once (default the machine's cap)")
	flags.StringVar(&f.run.SaveDir, "save", "", "write the results to `DIR` (default the run's artifacts/)")
	flags.StringVar(&f.run.Show, "show", "", "group a play's run under `NAME` in Fleet")
	_ = cmd.MarkFlagDirname("save")
}

// newRun reads [TOOL[/MODEL]] PROMPT and the flags.
func (f *runFlags) newRun(ctx context.Context, a *app, kind store.Kind, args []string) (checked store.CheckedRun, err error) {
	n := f.run
	n.Kind, n.Machine = kind, cmp.Or(n.Machine, a.config.Machine)
	flagged := f.prompt != "" || f.promptFile != ""
	if len(args) > 2 {
		return checked, usage("there are too many arguments; put the prompt in quotes")
	}
	if len(args) == 2 || len(args) == 1 && (flagged || a.namesTool(args[0])) {
		if n.Tool != "" {
			return checked, usage("name the tool once, with --tool or as the first argument; a prompt of several words needs quotes")
		}
		n.Tool, args = args[0], args[1:]
	}
	if n.Tool != "" && n.Several() {
		return checked, usage("--attempts names the tools; leave out %q, or add it there", n.Tool)
	}
	if tool, model, ok := strings.Cut(n.Tool, "/"); ok {
		n.Tool, n.Model = tool, cmp.Or(n.Model, model)
	}
	if n.Prompt, err = f.readPrompt(ctx, args, n.Playbook == ""); err != nil {
		return checked, err
	}
	// Paths on another machine or host mean what they mean there.
	if n.Machine == a.config.Machine {
		if n.Host == "" {
			n.Dir, err = config.Path(n.Dir)
		}
		if n.SaveDir != "" && err == nil {
			n.SaveDir, err = config.Path(n.SaveDir)
		}
	}
	if err != nil {
		return checked, usage("%v", err)
	}
	return n.Check()
}

// namesTool tells a lone argument that is a tool, and so a forgotten prompt, from a prompt.
func (a *app) namesTool(arg string) bool {
	if strings.ContainsAny(arg, " \n") {
		return false
	}
	tool, _, _ := strings.Cut(arg, "/")
	_, err := a.catalog().Get(tool)
	return err == nil
}

func (f *runFlags) readPrompt(ctx context.Context, args []string, required bool) (string, error) {
	given := slices.DeleteFunc(append([]string{f.prompt, f.promptFile}, args...), func(s string) bool { return s == "" })
	switch {
	case len(given) > 1:
		return "", usage("give one prompt, in quotes: as an argument, with --prompt or with --prompt-file")
	case len(given) == 0 && required:
		return "", usage("the prompt is missing; give it as an argument, with --prompt or with --prompt-file")
	case f.promptFile != "":
		return readText(ctx, f.promptFile)
	}
	return strings.Join(given, ""), nil
}

// readText reads a file or, for "-", stdin, which a signal must be able to cut short.
func readText(ctx context.Context, path string) (string, error) {
	type result struct {
		text string
		err  error
	}
	read := make(chan result, 1)
	go func() {
		var from io.ReadCloser = os.Stdin
		var r result
		if path != "-" {
			if from, r.err = os.Open(path); r.err != nil {
				read <- r
				return
			}
			defer from.Close()
		}
		r.text, r.err = textfile.Read(from)
		if errors.Is(r.err, textfile.ErrTooLarge) {
			r.err = errors.New("the prompt is longer than the limit of 256 KiB; put the bulk in a file, and name that in a shorter one")
		}
		read <- r
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case r := <-read:
		if r.err != nil {
			return "", usage("%v", r.err)
		}
		return r.text, nil
	}
}

// given returns those of the flags that were set, as they are typed.
func given(cmd *cobra.Command, flags ...string) (set []string) {
	for _, flag := range flags {
		if cmd.Flags().Changed(flag) {
			set = append(set, "--"+flag)
		}
	}
	return set
}
