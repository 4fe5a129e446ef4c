// Package cli is Operator's command line, with one file for each command. It
// reads the settings and wires the store, the runner and the web server together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
)

// version is set for a release with -ldflags "-X operator/cli.version=…".
var version string

// The exit codes besides 0.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitTimedOut = 124
	exitStopped  = term.ExitStopped
)

// exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// exitFor returns the exit of a command whose run ended with a status.
func exitFor(status store.Status) error {
	switch status {
	case store.Completed:
		return nil
	case store.TimedOut:
		return exitCode(exitTimedOut)
	case store.Cancelled:
		return exitCode(exitStopped)
	}
	return exitCode(exitFailed)
}

func usage(format string, args ...any) error { return store.Refuse(store.Invalid, format, args...) }

// Main runs the command that args name and returns its exit code.
func Main(args []string) (exit int) {
	// Whoever can run a command can reach the database, and so is the first owner.
	owners := store.WithActor(context.Background(), store.Actor{Name: store.FirstOwner, Role: store.Owner, Via: store.ViaTerminal})
	a := &app{stdout: term.NewPrinter(os.Stdout), stderr: term.NewPrinter(os.Stderr), signals: term.WatchSignals(owners)}
	defer func() {
		if a.close(); a.lost {
			exit = exitFailed
		}
	}()
	log.SetFlags(0)
	log.SetOutput(a.stderr)

	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(a.signals.First)
	code, said := errors.AsType[exitCode](err)
	switch refusal := store.CodeOf(err); {
	case err == nil || said:
		return int(code)
	case !a.began:
		a.stderr.Line(term.Plain, "operator: %v\nSee \"%s --help\".", err, cmd.CommandPath())
		return exitUsage
	case a.signals.First.Err() != nil:
		return exitStopped
	case refusal == store.Invalid || refusal == store.NotFound || refusal == store.TooLarge:
		code = exitUsage
	default:
		code = exitFailed
	}
	a.stderr.Line(term.Plain, "operator: %v", err)
	return int(code)
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := a.studioCommand()
	root.Use, root.Args = "operator", nil
	root.Short = "Run coding agents and supervise them"
	root.Long = `Operator runs coding agents and lets you supervise them from a browser, a
terminal or curl. With no command it starts the studio.

Wherever a command wants a run, it takes the id of the run or of one of its
branches or turns, or any unique prefix of one.

Exit codes: 0 completed, 1 failed or interrupted, 2 bad usage or unknown id,
124 timed out, 130 stopped.`
	root.Example = `  operator
  operator agent demo "write: hello.txt Hello"
  operator flow codex "Audit this repository." --max-ops 6
  operator monitor --watch`
	root.SilenceErrors, root.SilenceUsage = true, true
	a.addVersionFlag(root)

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Serve:", a.studioCommand(), a.runnerCommand())
	section("Start work:", a.agentCommand(), a.flowCommand(), a.playCommand(), a.ticketCommand(), a.scheduleCommand(), a.importCommand())
	section("Supervise:", a.morningCommand(), a.monitorCommand(), a.ctlCommand(), a.waitCommand(), a.limitsCommand(), a.spendingCommand(), a.trailCommand())
	section("Set up:", a.projectCommand(), a.doctorCommand(), a.toolsCommand(), a.machineCommand(), a.alertCommand(), a.tokenCommand(), a.pairCommand(), a.deviceCommand(), a.dbCommand())
	o := group("o", `Other names for "operator flow" and "operator ctl"`, a.flowCommand(), a.ctlCommand())
	o.Hidden = true
	root.AddCommand(o, a.demoAgentCommand(), a.backgroundCommand())
	return root
}

// group returns a command that only holds others, and refuses an unknown one.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return cmd.Help()
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// addVersionFlag stands in for cobra's, whose wording takes a template. With text/template
// in use the linker must keep every exported method, which costs megabytes of memory.
func (a *app) addVersionFlag(root *cobra.Command) {
	asked, otherwise := root.Flags().BoolP("version", "v", false, "version for operator"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*asked {
			return otherwise(cmd, args)
		}
		a.stdout.Line(term.Plain, "operator %s", buildVersion())
		return nil
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
