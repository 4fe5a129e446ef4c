package agentrunner

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"operator/agentrunner/playbook"
	"operator/agentrunner/tools"
	"operator/store"
)

// healthBook holds each tool's last health check.
type healthBook struct {
	mu     sync.Mutex
	health map[string]tools.Health
	// publishing keeps an older picture of the machine from overwriting a newer one.
	publishing sync.Mutex
}

func (b *healthBook) get(name string) (health tools.Health, checked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	health, checked = b.health[name]
	return health, checked
}

func (b *healthBook) set(name string, health tools.Health) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.health == nil {
		b.health = map[string]tools.Health{}
	}
	b.health[name] = health
}

func (r *Runner) loadTools() {
	r.catalog.Store(tools.Load(tools.Options{Dir: filepath.Join(r.config.ConfigDir, "tools"), Paths: r.config.ToolPaths}))
}

// CheckTools checks every tool in parallel, publishing each result as it comes.
func (r *Runner) CheckTools(ctx context.Context) []store.Tool {
	var checks sync.WaitGroup
	for _, tool := range r.catalog.Load().All() {
		checks.Go(func() { r.checkTool(ctx, tool) })
	}
	checks.Wait()
	return r.machine().Tools
}

func (r *Runner) checkTool(ctx context.Context, tool *tools.Tool) {
	if health := tool.Check(ctx); ctx.Err() == nil {
		r.health.set(tool.Name, health)
		if r.life != nil {
			report(ctx, "publish the tools", r.publish(ctx))
		}
	}
}

// ready is the gate on a local launch. It corrects the published health if that turns out wrong.
func (r *Runner) ready(ctx context.Context, tool *tools.Tool) error {
	err := tool.Ready(ctx)
	if health, checked := r.health.get(tool.Name); checked && health.Healthy != (err == nil) {
		r.turns.Go(func() { r.checkTool(r.work, tool) })
	}
	return err
}

// publish tells the web side about this machine. A command's own runner does
// not, since it has that shell's environment rather than the machine's.
func (r *Runner) publish(ctx context.Context) error {
	if r.config.Pinned {
		return nil
	}
	r.health.publishing.Lock()
	defer r.health.publishing.Unlock()
	machine := r.machine()
	machine.Playbooks = playbook.List(r.config.DefaultDir, r.playbookDir())
	return r.store.PublishMachine(ctx, machine)
}

func (r *Runner) machine() store.Machine {
	m := store.Machine{Name: r.config.Machine, DefaultDir: r.config.DefaultDir, DefaultTool: r.config.DefaultTool,
		Hosts: slices.Sorted(maps.Keys(r.config.Hosts))}
	catalog := r.catalog.Load()
	for _, tool := range catalog.All() {
		health, checked := r.health.get(tool.Name)
		m.Tools = append(m.Tools, store.Tool{
			Name: tool.Name, DisplayName: tool.DisplayName, Protocol: tool.Protocol, Source: tool.Source, Models: tool.Models, Notes: tool.Notes,
			Checked: checked, Healthy: health.Healthy, Path: health.Path, Version: health.Version, Reason: health.Reason, Warning: health.Warning,
		})
	}
	for _, skipped := range catalog.Skipped() {
		file := filepath.Base(skipped.File)
		m.Tools = append(m.Tools, store.Tool{Name: strings.TrimSuffix(file, ".json"), DisplayName: file,
			Source: skipped.File, Skipped: true, Checked: true, Reason: skipped.Cause})
	}
	return m
}

func (r *Runner) playbookDir() string { return filepath.Join(r.config.ConfigDir, "playbooks") }
