package term

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// ExitStopped is the exit code of a command that was told to end.
const ExitStopped = 130

var errCtrlC = errors.New("stopped by Ctrl-C")

// Signals turns requests to end into contexts. A third request ends the
// process outright, which the agents' supervisors notice.
type Signals struct {
	// First and Second end with the first and second request.
	First, Second context.Context
	// OutliveTerminal makes a hangup no request to end.
	OutliveTerminal atomic.Bool
}

// WatchSignals starts catching signals.
func WatchSignals(parent context.Context) *Signals {
	// Signals are caught rather than ignored, because agents would inherit
	// ignoring. With SIGPIPE caught, a write to a closed stdout merely fails.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	received := make(chan os.Signal, 4)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(received, syscall.SIGHUP)
	}

	first, endFirst := context.WithCancelCause(parent)
	second, endSecond := context.WithCancel(parent)
	s := &Signals{First: first, Second: second}
	go func() {
		for sig := range received {
			switch {
			case sig == syscall.SIGHUP && (s.OutliveTerminal.Load() || first.Err() != nil):
				// One closing terminal can send several, from the kernel and the shell.
			case second.Err() != nil:
				os.Exit(ExitStopped)
			case first.Err() != nil:
				endSecond()
			case sig == os.Interrupt:
				endFirst(errCtrlC)
			default:
				endFirst(nil)
			}
		}
	}()
	return s
}

// CtrlC reports whether the first request to end was SIGINT.
func (s *Signals) CtrlC() bool { return errors.Is(context.Cause(s.First), errCtrlC) }
