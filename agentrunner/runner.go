// Package agentrunner is the goroutine pool that does a machine's work: it claims
// turns and jobs, holds its lease on them, and does the machine's chores. The work
// itself is in the packages below. It meets the web side only in the database.
package agentrunner

import (
	"context"
	"os"
	"sync"
	"time"

	"operator/agentrunner/machine"
	"operator/agentrunner/project"
	"operator/agentrunner/rundir"
	"operator/agentrunner/session"
	"operator/agentrunner/workspace"
	"operator/agentrunner/workspace/command"
	"operator/store"
	"operator/store/pace"
)

// closePatience bounds how long Close waits for a database that is away.
const closePatience = 10 * time.Second

// Runner is one process's pool. On a machine that this process does not serve it
// is pinned: it takes only the turns of runs submitted with its ID, and no jobs or chores.
type Runner struct {
	machine  *machine.Machine
	store    *store.Store
	sessions *session.Service
	exporter rundir.Exporter
	services *command.Services

	// work ends when the runner begins to close. life outlasts it, so that
	// what the agents did until then is still recorded.
	work, life         context.Context
	stopWork, stopLife context.CancelFunc
	loops, turns       sync.WaitGroup
	closeOnce          sync.Once

	// claiming is held from before a claim until its turn is in live.
	claiming sync.Mutex

	mu   sync.Mutex
	self store.Runner
	// locks holds one file for each id that the runner has had; the last is current.
	locks []*os.File
	live  map[string]context.CancelCauseFunc
}

// Start registers a runner and starts its loops. ctx bounds only the start.
func Start(ctx context.Context, m *machine.Machine) (*Runner, error) {
	ctx = store.Unattributed(ctx)
	r := &Runner{machine: m, store: m.Store, exporter: workspace.New(m).Exporter(), live: map[string]context.CancelCauseFunc{}}
	upkeep := r.store.Upkeep(m.StateDir)
	if err := upkeep.Round(ctx); err != nil {
		return nil, err
	}
	if m.Serving {
		if err := project.NewProjects(m).LocateAll(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.register(ctx); err != nil {
		return nil, err
	}
	r.life, r.stopLife = context.WithCancel(context.Background())
	r.work, r.stopWork = context.WithCancel(r.life)
	r.sessions = session.Start(r.life, m, r.endLive)
	r.services = &command.Services{Machine: m, Owner: r.owner, Work: r.work, Life: r.life}
	loops := []func(context.Context){upkeep.Run, r.keepBeating, r.keepClaiming, r.keepSessions, func(ctx context.Context) { r.exporter.Keep(ctx, r.ID) }}
	if !m.Serving {
		loops = append(loops, workspace.New(m).FinishRewinds)
	} else {
		loops = append(loops, func(ctx context.Context) { r.keepDoingJobs(ctx, r.jobHandlers()) },
			r.keepFiring, r.keepPruning, project.NewBoard(m).Keep, workspace.New(m).KeepPulls, m.KeepChecking,
			func(ctx context.Context) { workspace.New(m).KeepMerging(ctx, "") })
	}
	for _, loop := range loops {
		r.loops.Go(func() { loop(r.work) })
	}
	return r, nil
}

func (r *Runner) identity() store.Runner {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self
}

// owner returns the runner's id, and the lock that its processes hold.
func (r *Runner) owner() (string, *os.File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self.ID, r.locks[len(r.locks)-1]
}

// ID returns the runner's id.
func (r *Runner) ID() string { return r.identity().ID }

// Drain claims no more, and returns when the runner's turns have ended or ctx has.
func (r *Runner) Drain(ctx context.Context) {
	watcher := r.store.Watch(store.TopicQueue)
	defer watcher.Close()
	r.claiming.Lock()
	r.mu.Lock()
	r.self.Draining = true
	r.mu.Unlock()
	r.claiming.Unlock()
	r.sessions.KeepNone("its runner is stopping")
	store.Report(ctx, "drain", r.store.DrainRunner(ctx, r.ID()))
	for len(r.liveTurns()) > 0 {
		if !watcher.Await(ctx, 100*time.Millisecond) {
			return
		}
	}
}

// Unsaved returns, after Close, the turns of which the database did not take everything.
func (r *Runner) Unsaved() []session.Unsaved { return r.sessions.Unsaved() }

// Close ends live turns as interrupted, brings the run directories up to date and deregisters.
func (r *Runner) Close() {
	r.closeOnce.Do(func() {
		defer time.AfterFunc(pace.Of(closePatience), func() {
			r.stopLife()
			r.store.Abandon()
		}).Stop()
		if len(r.liveTurns()) > 0 {
			r.store.UseLastReserve()
		}
		r.stopWork()
		r.loops.Wait()
		r.sessions.KeepNone("its runner is stopping")
		r.turns.Wait()
		r.sessions.Wait()
		r.services.Wait()
		r.exporter.Flush(r.life, r.ID())
		err := r.store.RemoveRunner(r.life, r.ID(), errShutdown)
		store.Report(r.life, "deregister", err)
		r.stopLife()
		r.sessions.Close()
		for _, lock := range r.locks {
			if err == nil { // otherwise the free lock tells the next process that this one is gone
				os.Remove(lock.Name())
			}
			lock.Close()
		}
	})
}
