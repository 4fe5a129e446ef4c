package cli

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner"
	"operator/cli/config"
	"operator/store"
	"operator/store/localpg"
)

// ensureEvery is how often a process checks that the private Postgres is still up.
const ensureEvery = time.Second

// app is what commands share. Whatever it opens stays open until the command has ended.
type app struct {
	stdout, stderr *printer
	signals        *signals
	// json is the --json flag of whichever command runs.
	json bool
	// began is true once the command line has been accepted.
	began bool

	config      config.Config
	databaseURL string
	store       *store.Store
	closers     []func()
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

// configured runs an action once the settings are read and the state directory exists.
func (a *app) configured(run action) func(*cobra.Command, []string) error {
	return a.bare(func(ctx context.Context, args []string) (err error) {
		if a.config, err = config.Load(); err != nil {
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

// connect opens the store, and settles what runners that died on this host left behind.
func (a *app) connect(ctx context.Context) error {
	if a.databaseURL = a.config.DatabaseURL; a.databaseURL == "" {
		if err := a.joinPrivatePostgres(ctx); err != nil {
			return err
		}
	}
	st, err := store.Open(ctx, a.databaseURL)
	if err != nil {
		return err
	}
	a.store = st
	a.onClose(func() { st.Close() })
	return st.Upkeep(a.config.StateDir).Round(ctx)
}

func (a *app) joinPrivatePostgres(ctx context.Context) error {
	server, err := localpg.Open(ctx, a.config.StateDir, a.stderr)
	if err != nil {
		return err
	}
	a.databaseURL = server.URL()
	a.onClose(func() {
		if err := server.Close(); err != nil {
			a.warn("%v", err)
		}
	})
	a.untilClose(func(ctx context.Context) {
		for failing := false; sleep(ctx, ensureEvery); {
			err := server.Ensure(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				slog.Warn("the private Postgres is down; retrying", "error", err)
			}
			failing = err != nil
		}
	})
	return nil
}

// keepUp keeps statuses true in a process that stays for long without a runner.
func (a *app) keepUp() { a.untilClose(a.store.Upkeep(a.config.StateDir).Run) }

// newRunner returns a runner that has not started. A pinned one belongs to this command alone.
func (a *app) newRunner(pinned bool) (*agentrunner.Runner, error) {
	c := a.config
	dir, err := c.DefaultDir()
	if err != nil {
		return nil, err
	}
	hosts := map[string]agentrunner.SSHHost{}
	for name, host := range c.Hosts {
		hosts[name] = agentrunner.SSHHost(host)
	}
	return agentrunner.New(a.store, agentrunner.Config{
		Machine: c.Machine, StateDir: c.StateDir, ConfigDir: c.Dir, DefaultDir: dir, DefaultTool: c.Tool,
		MaxConcurrent: c.MaxConcurrent, RequestTimeout: c.RequestTimeout, Retention: c.Retention,
		Allow: c.Allow, ToolPaths: c.ToolPaths, Hosts: hosts, Pinned: pinned,
	})
}

// startRunner starts a runner, which the caller closes.
func (a *app) startRunner(ctx context.Context, pinned bool) (*agentrunner.Runner, error) {
	runner, err := a.newRunner(pinned)
	if err != nil {
		return nil, err
	}
	return runner, runner.Start(ctx)
}

func (a *app) warn(format string, args ...any) { a.stderr.line(amber, "warning: "+format, args...) }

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

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
