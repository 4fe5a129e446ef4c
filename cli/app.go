package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"operator/agentrunner"
	"operator/agentrunner/machine"
	"operator/agentrunner/session"
	"operator/cli/config"
	"operator/cli/term"
	"operator/store"
	"operator/store/alert"
	"operator/store/transcript"
)

// app is what commands share. Whatever it opens stays open until the command has ended.
type app struct {
	stdout, stderr *term.Printer
	signals        *term.Signals
	// json is the --json flag of whichever command runs.
	json bool
	// waitForLimits is the flag of a command that follows work, and onLimit what its runner is told.
	waitForLimits bool
	onLimit       store.OnLimit
	// began is true once the command line has been accepted.
	began bool

	// quiet is true for a command that says in its own way, or not at all, how the database stands.
	quiet bool
	// lost is true if a runner has ended with output that is not stored.
	lost bool

	config   config.Config
	urls     databaseURLs
	database database
	store    *store.Store
	alerts   *alert.Sender
	closers  []func()
}

// action is the body of a command.
type action func(ctx context.Context, args []string) error

// bare runs an action that needs no settings.
func (a *app) bare(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.began = true
		return run(cmd.Context(), args)
	}
}

// load reads the settings. It comes before anything is launched.
func (a *app) load() (err error) {
	a.urls = cmp.Or(a.urls, takeDatabaseURLs())
	a.config, err = config.Load()
	return err
}

// configured runs an action once the settings are read and the state directory exists.
func (a *app) configured(run action) func(*cobra.Command, []string) error {
	return a.bare(func(ctx context.Context, args []string) error {
		if err := a.load(); err != nil {
			return err
		}
		for _, warning := range a.config.Warnings {
			a.warn("%s", warning)
		}
		if err := a.config.MakeStateDir(); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

// connected runs an action with the store open and its statuses true.
func (a *app) connected(run action) func(*cobra.Command, []string) error {
	return a.configured(func(ctx context.Context, args []string) error {
		if err := a.connect(ctx); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

// reading is connected for an action that only reads. Where nothing has been
// stored yet, none runs in its place, without a store; if that is nil, the command fails.
func (a *app) reading(run, none action) func(*cobra.Command, []string) error {
	return a.configured(func(ctx context.Context, args []string) error {
		switch err := a.connectToRead(ctx); {
		case errors.Is(err, errNoTables) && none != nil:
			return none(ctx, args)
		case err != nil:
			return err
		}
		return run(ctx, args)
	})
}

// existing is connected for an action on what has been stored, which therefore never creates the tables.
func (a *app) existing(run action) func(*cobra.Command, []string) error { return a.reading(run, nil) }

// showOrSet is connected for an action that only reads unless it is given arguments.
func (a *app) showOrSet(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return a.existing(run)(cmd, args)
		}
		return a.connected(run)(cmd, args)
	}
}

// keepUp keeps statuses true in a process that stays for long without a runner.
func (a *app) keepUp() { a.untilClose(a.store.Upkeep(a.config.StateDir).Run) }

// machine returns this machine. serving is false when it is for this command alone.
func (a *app) machine(serving bool) (*machine.Machine, error) {
	c := a.config
	dir, err := c.DefaultDir()
	if err != nil {
		return nil, err
	}
	hosts := map[string]machine.SSHHost{}
	for name, host := range c.Hosts {
		hosts[name] = machine.SSHHost(host)
	}
	return machine.New(a.store, machine.Config{
		Name: c.Machine, StateDir: c.StateDir, ConfigDir: c.Dir, DefaultDir: dir, DefaultTool: c.Tool,
		MaxConcurrent: c.MaxConcurrent, RequestTimeout: c.RequestTimeout, Retention: c.Retention,
		SessionIdle: c.SessionIdle, MaxIdleSessions: c.MaxIdleSessions,
		Allow: c.Allow, ToolPaths: c.ToolPaths, Hosts: hosts, Serving: serving, OnLimit: a.onLimit,
	})
}

// startRunner starts a runner, which the caller closes. One that is not serving belongs to this command alone.
func (a *app) startRunner(ctx context.Context, serving bool) (*agentrunner.Runner, error) {
	m, err := a.machine(serving)
	if err != nil {
		return nil, err
	}
	a.keepAlerting(ctx, "")
	runner, err := agentrunner.Start(ctx, m)
	if err == nil {
		a.onClose(func() { a.reportUnsaved(runner.Unsaved()) })
	}
	return runner, err
}

// reportUnsaved prints what a runner could not store, since that is its only copy.
func (a *app) reportUnsaved(turns []session.Unsaved) {
	if len(turns) == 0 {
		return
	}
	a.lost = true
	a.stderr.Line(term.Red, "operator: the last of %s could not be stored. %s", term.Count(len(turns), "turn"),
		cmp.Or(a.store.Trouble().Message, "The database does not answer."))
	for _, turn := range turns {
		a.stderr.Line(term.Bold, "\n%s of %s will read as interrupted, and lacks this:", turn.TurnID, turn.RunID)
		a.stderr.Line(term.Plain, "%s", cmp.Or(transcript.Markdown(transcript.Fold(turn.Events)), "How it ended."))
	}
}

// preparer fits runs to this machine's disk, or asks a runner of any other.
func (a *app) preparer(name string) (store.Preparer, error) {
	if name != a.config.Machine {
		return a.store.Prepare, nil
	}
	m, err := a.machine(false)
	if err != nil {
		return nil, err
	}
	return m.Prepare, nil
}

func (a *app) warn(format string, args ...any) { a.stderr.Warn(format, args...) }

func (a *app) onClose(fn func()) { a.closers = append(a.closers, fn) }

// untilClose runs a loop that outlasts signals, since shutting down still needs it.
func (a *app) untilClose(loop func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { loop(ctx) })
	a.onClose(func() {
		cancel()
		done.Wait()
	})
}

func (a *app) close() {
	for _, fn := range slices.Backward(a.closers) {
		fn()
	}
}
