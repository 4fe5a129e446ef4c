// Package machine is the computer that this process runs on, as runs see it: its
// settings, its agent CLIs and their health, and whether a new run fits it. It
// starts nothing, so a command uses it as readily as a runner does.
package machine

import (
	"cmp"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/catalog"
	"operator/agentrunner/gate"
	"operator/store"
)

const (
	defaultMaxConcurrent  = 4
	defaultRequestTimeout = 10 * time.Minute
)

// Config is a machine's settings.
type Config struct {
	Name      string
	StateDir  string
	ConfigDir string
	// DefaultDir and DefaultTool serve a run that names none.
	DefaultDir     string
	DefaultTool    string
	MaxConcurrent  int
	RequestTimeout time.Duration
	// SessionIdle is how long a session with nothing to do stays open, and MaxIdleSessions how many may.
	SessionIdle     time.Duration
	MaxIdleSessions int
	// Retention is zero to keep everything.
	Retention time.Duration
	// Allow lists the commands that are granted without a card.
	Allow     []string
	ToolPaths map[string]string
	Hosts     map[string]SSHHost
	// Serving is true in a process that serves the machine for everyone. A command
	// does not, since it has its shell's environment rather than the machine's.
	Serving bool
	// OnLimit is set for a command.
	OnLimit store.OnLimit
}

// SSHHost is a place where agents can run through the system's ssh client.
type SSHHost struct {
	SSH     string
	Workdir string
}

// Machine is safe for concurrent use.
type Machine struct {
	Config
	Store     *store.Store
	AllowList gate.AllowList

	catalog atomic.Pointer[catalog.Catalog]
	health  healthBook
	// doubted holds the tools whose recorded health a launch has contradicted.
	doubted chan *catalog.Tool

	// publishing keeps an older picture of the machine from overwriting a newer one, and guards runnerID.
	publishing sync.Mutex
	runnerID   string
}

// New reads the machine's tool configs. st may be nil if only those are wanted.
func New(st *store.Store, config Config) (*Machine, error) {
	config.Name = cmp.Or(config.Name, store.DefaultMachine)
	config.DefaultTool = catalog.Canonical(cmp.Or(config.DefaultTool, "claude"))
	config.MaxConcurrent = cmp.Or(config.MaxConcurrent, defaultMaxConcurrent)
	config.RequestTimeout = cmp.Or(config.RequestTimeout, defaultRequestTimeout)
	for _, dir := range []*string{&config.DefaultDir, &config.StateDir} {
		if resolved, err := filepath.EvalSymlinks(*dir); err == nil {
			*dir = resolved
		}
	}
	allow, err := gate.NewAllowList(config.Allow)
	if err = cmp.Or(err, store.CheckMachine(config.Name)); err != nil {
		return nil, err
	}
	m := &Machine{Config: config, Store: st, AllowList: allow, doubted: make(chan *catalog.Tool, 16)}
	m.LoadTools()
	return m, nil
}
