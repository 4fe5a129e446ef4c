package cli

import (
	"cmp"
	"context"
	"log"

	"github.com/spf13/cobra"

	"operator/agentrunner"
	"operator/cli/config"
	"operator/cli/term"
	"operator/store"
)

const signalHelp = `Ctrl-C ends live turns as interrupted; they can be continued later. SIGTERM
first lets them finish, for up to drain_timeout. A second signal ends the wait.`

// runnerFlags are the flags of the commands that serve a machine.
type runnerFlags struct {
	machine       string
	maxConcurrent int
}

func (f *runnerFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.machine, "machine", "", "the `NAME` of the machine to serve (default local)")
	cmd.Flags().IntVar(&f.maxConcurrent, "max-concurrent", 0, "run at most `N` turns at once on the machine (default 4)")
}

func (f runnerFlags) apply(c *config.Config) error {
	if f.maxConcurrent < 0 {
		return usage("--max-concurrent must be 1 or more")
	}
	c.Machine, c.MaxConcurrent = cmp.Or(f.machine, c.Machine), cmp.Or(f.maxConcurrent, c.MaxConcurrent)
	return store.CheckMachine(c.Machine)
}

func (a *app) runnerCommand() *cobra.Command {
	var f runnerFlags
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Carry out a machine's turns, without a web server",
		Long: `Carry out a machine's turns and jobs, and fire its schedules. Any number of
runners can share one database; those with the same name are interchangeable.

` + signalHelp,
		Example: "  OPERATOR_DATABASE_URL=postgres://db.example.com/operator operator runner --machine build",
		Args:    cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error {
			log.SetFlags(log.LstdFlags)
			if err := f.apply(&a.config); err != nil {
				return err
			}
			if err := a.connect(ctx); err != nil {
				return err
			}
			runner, err := a.startRunner(ctx, true)
			if err != nil {
				return err
			}
			a.stdout.Line(term.Bold, "Serving the machine %s, up to %s at once.", a.config.Machine, term.Count(a.config.MaxConcurrent, "turn"))
			<-ctx.Done()
			a.windDown(runner)
			return nil
		}),
	}
	f.add(cmd)
	return cmd
}

// windDown ends a runner as the signal that arrived asks.
func (a *app) windDown(runner *agentrunner.Runner) {
	if !a.signals.CtrlC() {
		a.stderr.Line(term.Plain, "Draining: live turns have %s to finish. Signal again to interrupt them.", term.Span(a.config.DrainTimeout))
		grace, cancel := context.WithTimeout(a.signals.Second, a.config.DrainTimeout)
		defer cancel()
		runner.Drain(grace)
	}
	a.stderr.Line(term.Plain, "Shutting down.")
	runner.Close()
}
