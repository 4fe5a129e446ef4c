package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

// checkFlag takes a command that will run with no card, and so only from a person.
type checkFlag string

func (c *checkFlag) Set(text string) error {
	*c = checkFlag(text)
	return onlyAPerson("give a check")
}

func (c *checkFlag) String() string { return string(*c) }

func (c *checkFlag) Type() string { return "string" }

// exitOn is exitFor, unless work that completed has failed its check.
func exitOn(run report.Run) error {
	if run.Status == store.Completed && run.Check.Failed() {
		return exitCode(exitFailed)
	}
	return exitFor(run.Status)
}

func (a *app) checkCommand() *cobra.Command {
	var n store.NewCheck
	cmd := a.addJSON(&cobra.Command{
		Use: "check ID", Short: "Run a run's check now, and exit with 1 unless it passes", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if err := onlyAPerson("ask for a check"); err != nil {
				return err
			}
			n.RunID = args[0]
			return a.execute(ctx, order{Check: &n}, false)
		}),
	})
	cmd.Flags().Var((*checkFlag)(&n.Command), "check", "make `COMMAND` the run's check, in place of the project's")
	return cmd
}

func (a *app) serviceCommand() *cobra.Command {
	var start, stop, log string
	cmd := a.runCommand("services ID", "List, start or stop the services of a run's worktree", func(ctx context.Context, run report.Run, _ []string) (err error) {
		name := store.ServiceName{RunID: run.ID, Name: cmp.Or(start, stop, log)}
		if start != "" {
			if err = onlyAPerson("start a service"); err == nil {
				err = a.store.StartService(ctx, name)
			}
		} else if stop != "" {
			a.keepUp()
			if err = a.store.StopService(ctx, name); err == nil {
				err = a.store.AwaitServices(ctx, run.ID)
			}
		}
		if err == nil {
			run, err = a.reportOn(ctx, run.ID)
		}
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(run.Services, func(s store.Service) bool { return s.Name == log }); at >= 0 {
			return a.confirm(run.Services[at], "%s", run.Services[at].Log)
		} else if log != "" {
			return store.Refuse(store.NotFound, "This run has no service %q.", log)
		}
		rows := []term.Row{term.Cells(term.Bold, "SERVICE", "STATE", "PORT", "")}
		for _, s := range run.Services {
			port := ""
			if s.Status == store.Running {
				port = strconv.Itoa(s.Port)
			}
			rows = append(rows, term.Cells(term.Plain, s.Name, s.State(), port, cmp.Or(s.URL, s.Reason, s.Command)))
		}
		return a.list(orEmpty(run.Services), rows, "No services. A worktree has those of its .operator/project.toml.")
	})
	cmd.Flags().StringVar(&start, "start", "", "have a studio or runner start the service `NAME`")
	cmd.Flags().StringVar(&stop, "stop", "", "end the service `NAME`")
	cmd.Flags().StringVar(&log, "log", "", "print the end of what the service `NAME` has printed")
	cmd.MarkFlagsMutuallyExclusive("start", "stop", "log")
	return cmd
}
