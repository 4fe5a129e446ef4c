package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"operator/agentrunner/rundir"
	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
)

const backgroundSubcommand = "background"

// detach hands an order to a process in a session of its own, by stdin since a
// prompt never travels in argv, nor the database's URL in the environment. That process
// speaks through this one until its run exists, and then moves its output to a log, which ends the pipe.
func (a *app) detach(ctx context.Context, o order) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	o.Database = a.urls
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(o); err != nil {
		return err
	}
	child := exec.Command(self, backgroundSubcommand)
	child.Stdin, child.Stderr, child.SysProcAttr = &input, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	output, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot start a background process: %w", err)
	}
	a.signals.OutliveTerminal.Store(true)
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(os.Interrupt) })()
	if report, _ := io.ReadAll(output); len(report) > 0 {
		a.stdout.Print(term.Plain, string(report))
		return nil
	}
	err = child.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return exitCode(exit.ExitCode())
	}
	return err
}

func (a *app) backgroundCommand() *cobra.Command {
	return &cobra.Command{
		Use:    backgroundSubcommand,
		Short:  "Carry out the order that --background writes to stdin",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: a.bare(func(ctx context.Context, _ []string) error {
			var o order
			if err := gob.NewDecoder(os.Stdin).Decode(&o); err != nil {
				return usage("this command is only for --background: %v", err)
			}
			a.urls = o.Database
			if err := a.load(); err != nil { // the parent has shown the warnings
				return err
			}
			a.stderr.Terminal, a.stderr.Coloured = false, false
			return a.carryOut(ctx, o, func(runs []follow.Started, here bool) error {
				return a.goToBackground(runs, here, o.JSON)
			})
		}),
	}
}

// goToBackground reports the runs to the parent and, if they run here, turns to the log.
func (a *app) goToBackground(runs []follow.Started, here, asJSON bool) error {
	var reports []report.Run
	for _, run := range runs {
		report, err := a.reportOn(a.signals.Second, run.RunID)
		if err != nil {
			return err
		}
		report.BranchID, report.TurnID = run.BranchID, run.TurnID
		reports = append(reports, report)
	}
	if !here {
		return a.printBackground(runs, reports, asJSON)
	}
	file, err := a.openLog(reports[0])
	if err != nil {
		return err
	}
	defer file.Close()
	for i := range reports {
		reports[i].PID, reports[i].Log = os.Getpid(), file.Name()
	}
	log.SetFlags(log.LstdFlags)
	return errors.Join(unix.Dup2(int(file.Fd()), unix.Stderr), a.printBackground(runs, reports, asJSON), unix.Dup2(int(file.Fd()), unix.Stdout))
}

// openLog follows no link, since a --save folder may be inside a repository. If
// that folder cannot be written, the run directory takes the log.
func (a *app) openLog(run report.Run) (file *os.File, err error) {
	name := "agent.log"
	if run.Kind.IsFlow() {
		name = "flow.log"
	}
	for _, dir := range []string{run.ArtifactRoot, rundir.Path(a.config.StateDir, run.ID)} {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			file, err = os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
		}
		if err == nil {
			break
		}
		a.warn("cannot write the log in %s: %v", dir, err)
	}
	return file, err
}

func (a *app) printBackground(runs []follow.Started, reports []report.Run, asJSON bool) error {
	if asJSON {
		tasks, err := a.byTask(a.signals.Second, runs, reports)
		for _, task := range tasks {
			err = cmp.Or(err, a.stdout.JSON(task))
		}
		return err
	}
	for _, run := range reports {
		rows := []term.Row{term.Cells(term.Plain, "Run:", run.ID)}
		if !run.Kind.IsFlow() {
			rows = append(rows, term.Cells(term.Plain, "Branch:", run.BranchID))
		}
		if run.PID == 0 {
			rows = append(rows, term.Cells(term.Plain, "Machine:", run.Machine))
		} else {
			rows = append(rows, term.Cells(term.Plain, "PID:", fmt.Sprint(run.PID)), term.Cells(term.Plain, "Log:", run.Log))
		}
		a.stdout.Table(append(rows, term.Cells(term.Plain, "Follow:", "operator monitor "+run.ID+" --watch"))...)
	}
	return nil
}
