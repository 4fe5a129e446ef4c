// Package agentrunner is the goroutine pool that does a machine's work: it
// claims turns, drives their agents and records what they do. It also takes the
// jobs and chores that need the machine's disk. It meets the web side only in
// the database.
package agentrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/gate"
	"operator/agentrunner/mcptools"
	"operator/agentrunner/tools"
	"operator/store"
)

const (
	defaultMaxConcurrent  = 4
	defaultRequestTimeout = 10 * time.Minute
	// closePatience bounds how long Close waits for a database that is away.
	closePatience = 10 * time.Second
	// backstop is how often a loop looks for work that no notification announced.
	backstop = 10 * time.Second
)

// Config is a runner's settings.
type Config struct {
	Machine   string
	StateDir  string
	ConfigDir string
	// DefaultDir and DefaultTool serve a run that names none.
	DefaultDir     string
	DefaultTool    string
	MaxConcurrent  int
	RequestTimeout time.Duration
	// Retention is zero to keep everything.
	Retention time.Duration
	// Allow lists the commands that are granted without a card.
	Allow     []string
	ToolPaths map[string]string
	Hosts     map[string]SSHHost
	// Pinned makes a command's own runner, which takes only the turns of runs
	// submitted with its ID, and no jobs or chores.
	Pinned bool
}

// SSHHost is a place where agents can run through the system's ssh client.
type SSHHost struct {
	SSH     string
	Workdir string
}

// Runner is one process's pool.
type Runner struct {
	store   *store.Store
	config  Config
	allow   gate.AllowList
	catalog atomic.Pointer[tools.Catalog]
	health  healthBook
	mcp     *mcptools.Server
	writer  *writer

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

// New returns a runner that has started nothing yet.
func New(st *store.Store, config Config) (*Runner, error) {
	config.Machine = cmp.Or(config.Machine, store.DefaultMachine)
	config.DefaultTool = tools.Canonical(cmp.Or(config.DefaultTool, "claude"))
	config.MaxConcurrent = cmp.Or(config.MaxConcurrent, defaultMaxConcurrent)
	config.RequestTimeout = cmp.Or(config.RequestTimeout, defaultRequestTimeout)
	for _, dir := range []*string{&config.DefaultDir, &config.StateDir} {
		if resolved, err := filepath.EvalSymlinks(*dir); err == nil {
			*dir = resolved
		}
	}
	allow, err := gate.NewAllowList(config.Allow)
	if err = cmp.Or(err, store.CheckMachine(config.Machine)); err != nil {
		return nil, err
	}
	r := &Runner{store: st, config: config, allow: allow, live: map[string]context.CancelCauseFunc{}}
	r.mcp = mcptools.New(st, r)
	r.loadTools()
	return r, nil
}

// Start registers the runner and starts its loops. ctx bounds only the start.
func (r *Runner) Start(ctx context.Context) error {
	upkeep := r.store.Upkeep(r.config.StateDir)
	if err := cmp.Or(upkeep.Round(ctx), r.publish(ctx)); err != nil {
		return err
	}
	if err := r.register(ctx); err != nil {
		return err
	}
	r.life, r.stopLife = context.WithCancel(context.Background())
	r.work, r.stopWork = context.WithCancel(r.life)
	r.writer = startWriter(r.life, r.store, r.endLive)
	loops := []func(context.Context){upkeep.Run, r.keepBeating, r.keepClaiming, r.keepExporting}
	if !r.config.Pinned {
		loops = append(loops, r.keepDoingJobs, r.keepFiring, r.keepPruning, r.keepTickets,
			func(ctx context.Context) { r.CheckTools(ctx) })
	}
	for _, loop := range loops {
		r.loops.Go(func() { loop(r.work) })
	}
	return nil
}

// register gives the runner a new id. The lock comes first, since a row whose lock is free is dead.
func (r *Runner) register(ctx context.Context) error {
	hostname, _ := os.Hostname()
	was := r.identity()
	self := store.Runner{ID: store.NewID("rnr"), Machine: r.config.Machine, Hostname: hostname, PID: os.Getpid(),
		Capacity: r.config.MaxConcurrent, Pinned: r.config.Pinned, PinnedRuns: was.PinnedRuns}
	lock, err := store.LockRunner(r.config.StateDir, self.ID)
	if err != nil {
		return fmt.Errorf("cannot write to the state directory: %w", err)
	}
	if err := r.store.AddRunner(ctx, self); err != nil {
		lock.Close()
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.self, r.locks = self, append(r.locks, lock)
	return nil
}

func (r *Runner) identity() store.Runner {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self
}

// ID returns the id of a started runner.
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
	report(ctx, "drain", r.store.DrainRunner(ctx, r.ID()))
	for len(r.liveTurns()) > 0 {
		if !await(ctx, watcher.C, 100*time.Millisecond) {
			return
		}
	}
}

// Close ends live turns as interrupted, brings the run directories up to date and deregisters.
func (r *Runner) Close() {
	if r.life == nil {
		return
	}
	r.closeOnce.Do(func() {
		defer time.AfterFunc(closePatience, func() {
			r.stopLife()
			r.store.Abandon()
		}).Stop()
		r.stopWork()
		r.loops.Wait()
		r.turns.Wait()
		r.mcp.Close()
		r.exportStale(r.life, map[string]time.Time{})
		err := r.store.RemoveRunner(r.life, r.ID(), errShutdown.reason)
		report(r.life, "deregister", err)
		r.stopLife()
		r.writer.wait()
		for _, lock := range r.locks {
			if err == nil { // otherwise the free lock tells the next process that this one is gone
				os.Remove(lock.Name())
			}
			lock.Close()
		}
	})
}

// await waits for a signal or a delay, and reports false if ctx ended instead.
func await(ctx context.Context, signal <-chan struct{}, delay time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// persist repeats a store call through an outage, until it has an answer or ctx ends.
func persist(ctx context.Context, call func() error) error {
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 500*time.Millisecond) {
		if err := call(); !store.Passing(err) || !await(ctx, nil, delay) {
			return err
		}
	}
}

// report logs a background failure. Upkeep already reports an outage, once.
func report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil && !store.Passing(err) && !errors.Is(err, store.ErrLost) {
		slog.Warn("cannot "+doing, "error", err)
	}
}
