package driver

import (
	"context"
	"sync"
)

// PerTurn returns the session of an agent whose process lasts for one turn. run
// returns once the process tree is gone, and ends it when its context ends.
func PerTurn(ctx context.Context, host Host, run func(context.Context, Input) (Result, error)) Session {
	s := &perTurn{host: host, run: run}
	s.life, s.end = context.WithCancel(ctx)
	return s
}

type perTurn struct {
	host    Host
	run     func(context.Context, Input) (Result, error)
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

func (s *perTurn) Send(_ context.Context, in Input) error {
	if in.Steer {
		return ErrNotSteered
	}
	s.running.Go(s.host.Guarded(func() {
		result, err := s.run(s.life, in)
		s.host.Emit(TurnEnded{Result: result, Err: err, Last: true})
	}))
	return nil
}

func (s *perTurn) Interrupt(context.Context) error {
	s.end()
	return nil
}

func (s *perTurn) Close() error {
	s.end()
	s.running.Wait()
	return nil
}
