// Package cli is Operator's command line, with one file for each command. It
// reads the settings and wires the store, the runner and the web server together.
package cli

import (
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"operator/store"
)

// version is set for a release with -ldflags "-X operator/cli.version=…".
var version string

// The exit codes besides 0.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitTimedOut = 124
	exitStopped  = 130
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
func Main(args []string) int {
	a := &app{stdout: newPrinter(os.Stdout), stderr: newPrinter(os.Stderr), signals: watchSignals()}
	defer a.close()
	log.SetFlags(0)
	log.SetOutput(a.stderr)

	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(a.signals.first)
	code, said := errors.AsType[exitCode](err)
	switch refusal := store.CodeOf(err); {
	case err == nil || said:
		return int(code)
	case !a.began:
		a.stderr.line(plain, "operator: %v\nSee \"%s --help\".", err, cmd.CommandPath())
		return exitUsage
	case a.signals.first.Err() != nil:
		return exitStopped
	case refusal == store.Invalid || refusal == store.NotFound || refusal == store.TooLarge:
		code = exitUsage
	default:
		code = exitFailed
	}
	a.stderr.line(plain, "operator: %v", err)
	return int(code)
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := a.studioCommand()
	root.Use, root.Args, root.Version = "operator", nil, buildVersion()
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
	root.SetVersionTemplate("operator {{.Version}}\n")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Serve:", a.studioCommand(), a.runnerCommand())
	section("Start work:", a.agentCommand(), a.flowCommand(), a.playCommand(), a.ticketCommand(), a.scheduleCommand())
	section("Supervise:", a.monitorCommand(), a.ctlCommand(), a.waitCommand())
	section("Set up:", a.doctorCommand(), a.toolsCommand(), a.tokenCommand(), a.dbCommand())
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

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
