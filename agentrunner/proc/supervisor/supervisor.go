// Package supervisor is the process between a runner and one command. It ends
// every descendant of the command when the command exits or the runner's pipe
// closes, which also happens when the runner is killed.
//
// It takes over during package initialisation, because every turn waits for it
// and the rest of the binary is slow to initialise. Go initialises whichever
// ready package has the first import path, so this one stays ahead of the slow
// ones for as long as it needs nothing that sorts after os/signal and depends
// on os, such as path/filepath or os/exec.
package supervisor

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// The command line is: Subcommand, Pipes or Terminal, then the program's path and its arguments.
const (
	Subcommand = "supervise"
	Pipes      = "pipes"
	Terminal   = "terminal"
)

// Kill, written to the runner's pipe, ends the descendants with no SIGTERM first.
const Kill = "k"

// The descriptors that follow standard error. The second is optional.
const (
	runnerPipe = 3
	heldFile   = 4
)

const (
	termGrace = time.Second
	// killLimit bounds the wait for processes that cannot be killed, such as another user's.
	killLimit = 10 * time.Second
	sweep     = 10 * time.Millisecond
	// cannotRun is the shell's status for a command that could not be started.
	cannotRun = 126
)

// init supervises and exits if this process was started as a supervisor.
func init() {
	if len(os.Args) > 3 && os.Args[1] == Subcommand {
		// Unlike os.Exit, this skips the race detector's one-second pause.
		syscall.Exit(supervise(os.Args[2] == Terminal, os.Args[3:]))
	}
}

// supervise returns the command's status the way a shell reports it.
func supervise(terminal bool, argv []string) int {
	syscall.CloseOnExec(runnerPipe)
	syscall.CloseOnExec(heldFile)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	// Only a terminal needs a session of its own. In this one, EndSession can find the command's descendants.
	attr := &syscall.SysProcAttr{Setpgid: !terminal, Setsid: terminal, Setctty: terminal}
	adopts := adoptOrphans(attr)
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", argv[0], err)
		return cannotRun
	}
	// Writing to a command that has closed its input must fail, not block.
	os.Stdin.Close()

	runnerGone := make(chan bool, 1)
	go func() {
		n, _ := os.NewFile(runnerPipe, "runner").Read(make([]byte, len(Kill)))
		runnerGone <- n > 0
	}()

	t := newTree(pid, adopts)
	var poll <-chan time.Time
	if !adopts {
		poll = time.Tick(250 * time.Millisecond)
	}
	for {
		select {
		case <-poll:
			t.members()
			continue
		case <-t.exited:
		case kill := <-runnerGone:
			if kill {
				t.kill()
			}
		case <-stop:
		}
		t.end()
		return t.exitStatus()
	}
}
