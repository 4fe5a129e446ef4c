package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/guard"
	"operator/agentrunner/machine"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/sandbox"
	"operator/store"
)

// newsEvery paces what is stored of a running service.
const newsEvery = 500 * time.Millisecond

// Services are those that one runner owns. Each ends when the store says so, or with the runner.
type Services struct {
	Machine *machine.Machine
	// Owner returns the runner's id and lock.
	Owner func() (string, *os.File)
	// Work ends the services. Life outlasts it, so that their ends are recorded.
	Work, Life context.Context

	running sync.WaitGroup
	// ports holds those that were handed out, since a service may be slow to take its own.
	ports sync.Map
}

// Wait returns once Work has ended and the services have.
func (ss *Services) Wait() { ss.running.Wait() }

// Start does store.JobStartService.
func (ss *Services) Start(ctx context.Context, name store.ServiceName) (done store.Nothing, err error) {
	st := ss.Machine.Store
	state, err := st.RunState(ctx, name.RunID)
	if err != nil {
		return done, err
	} else if state.Worktree == nil || state.Worktree.State != store.TreeOpen {
		return done, store.Refuse(store.Conflict, "A service needs a run whose worktree is open.")
	}
	shell := Shell{Machine: ss.Machine, Run: state.Run, Confined: state.Run.Permissions == store.ModeSandbox || state.Mode() == store.ModeSandbox}
	if shell.Dir, err = ss.Machine.CheckDir(state.Worktree.Path); err != nil {
		return done, err
	}
	commands, hash, err := survey.Commands(ctx, shell.Dir)
	if err != nil {
		return done, err
	}
	s := store.Service{ServiceName: name, ID: store.NewID("svc"), Command: commands.Services[name.Name], Confined: shell.Confined, Status: store.Running}
	if err := st.SaveCommands(ctx, name.RunID, commands); err != nil {
		return done, err
	} else if s.Command == "" {
		return done, store.Refuse(store.NotFound, "The worktree's %s has no service %q.", survey.ProjectFile, name.Name)
	}
	if err := shell.Trusted(ctx, hash); err != nil {
		return done, err
	}
	if s.Port, err = ss.freePort(); err != nil {
		return done, err
	}
	s.RunnerID, shell.Hold = ss.Owner()
	var mine bool
	if err := store.Persist(ctx, func() (err error) {
		mine, err = st.ClaimService(ctx, s)
		return err
	}); err != nil || !mine {
		ss.ports.Delete(s.Port)
		return done, err
	}
	ss.running.Go(func() {
		defer ss.ports.Delete(s.Port)
		ss.serve(shell, s)
	})
	return done, nil
}

func (ss *Services) freePort() (int, error) {
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		port := listener.Addr().(*net.TCPAddr).Port
		listener.Close()
		if _, taken := ss.ports.LoadOrStore(port, true); !taken {
			return port, nil
		}
	}
}

// serve runs a claimed service, passes on its news and obeys its orders, until its end is recorded.
func (ss *Services) serve(shell Shell, s store.Service) {
	st := ss.Machine.Store
	ctx, stop := context.WithCancelCause(ss.Life)
	defer stop(nil)
	defer context.AfterFunc(ss.Work, func() { stop(errors.New("its runner stopped")) })()
	var log Output
	var forwarded atomic.Value
	port, script := s.Port, s.Command
	shell.Adjust = func(spec *sandbox.Spec) {
		spec.Say = func(text string) { fmt.Fprintf(&log, "[%s]\n", text) }
		spec.Serving = func(servers []sandbox.Server) {
			url := ""
			for _, server := range servers {
				if url == "" || server.Port == port {
					url = server.URL
				}
			}
			forwarded.Store(url)
		}
	}
	ended := make(chan error, 1)
	go func() {
		ended <- guard.Do(func() error {
			return shell.Exec(ctx, driver.Command{Script: script, Env: []string{"PORT=" + strconv.Itoa(port)}}, &log)
		})
	}()
	watcher := st.Watch(store.TopicState(s.RunID), store.TopicProjects)
	defer watcher.Close()
	tick := time.NewTicker(newsEvery)
	defer tick.Stop()
	for saved, ask := s, true; s.Status == store.Running; {
		if ask {
			why, err := st.ServiceOrder(ctx, s.ID)
			if ask = err != nil; why != "" {
				stop(errors.New(why))
			}
		}
		select {
		case <-watcher.C:
			ask = true
			continue
		case <-tick.C:
			if s.Confined {
				s.URL, _ = forwarded.Load().(string)
			} else if s.URL == "" {
				s.URL = preview(s)
			}
		case err := <-ended:
			if s.Status, s.Reason = store.Completed, "It exited."; ctx.Err() != nil {
				s.Status, s.Reason = store.Cancelled, fmt.Sprintf("It ended because %v.", context.Cause(ctx))
			} else if err != nil {
				s.Status, s.Reason = store.Failed, err.Error()
			}
		}
		if s.Log = log.String(); s != saved {
			saved = s
			store.Report(ss.Life, "record a service", store.Persist(ss.Life, func() error { return st.SaveService(ss.Life, s) }))
		}
	}
}

// preview returns the address of an unconfined service that listens. It has a host
// name of its own, since a browser would send Operator's cookie to any port of Operator's.
func preview(s store.Service) string {
	for _, loopback := range []string{"127.0.0.1", "::1"} {
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(loopback, strconv.Itoa(s.Port)), time.Second); err == nil {
			conn.Close()
			return fmt.Sprintf("http://%s.localhost:%d/", strings.ReplaceAll(s.RunID, "_", "-"), s.Port)
		}
	}
	return ""
}
