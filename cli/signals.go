package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var errCtrlC = errors.New("stopped by Ctrl-C")

// signals turns requests to end into contexts. A third request ends the
// process outright, which the agents' supervisors notice.
type signals struct {
	first, second context.Context
	// outliveTerminal makes a hangup no request to end.
	outliveTerminal atomic.Bool
}

func watchSignals() *signals {
	// Signals are caught rather than ignored, because agents would inherit
	// ignoring. With SIGPIPE caught, a write to a closed stdout merely fails.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	received := make(chan os.Signal, 4)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(received, syscall.SIGHUP)
	}

	first, endFirst := context.WithCancelCause(context.Background())
	second, endSecond := context.WithCancel(context.Background())
	s := &signals{first: first, second: second}
	go func() {
		for sig := range received {
			switch {
			case sig == syscall.SIGHUP && (s.outliveTerminal.Load() || first.Err() != nil):
				// One closing terminal can send several, from the kernel and the shell.
			case second.Err() != nil:
				os.Exit(exitStopped)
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

// ctrlC reports whether the first request to end was SIGINT.
func (s *signals) ctrlC() bool { return errors.Is(context.Cause(s.first), errCtrlC) }
