package machine

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"operator/agentrunner/catalog"
	"operator/store"
)

// healthBook holds each tool's last health check.
type healthBook struct {
	mu     sync.Mutex
	health map[string]catalog.Health
}

func (b *healthBook) get(name string) (health catalog.Health, checked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	health, checked = b.health[name]
	return health, checked
}

func (b *healthBook) set(name string, health catalog.Health) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.health == nil {
		b.health = map[string]catalog.Health{}
	}
	b.health[name] = health
}

// LoadTools reads the tool configs again.
func (m *Machine) LoadTools() {
	m.catalog.Store(catalog.Load(catalog.Options{Dir: filepath.Join(m.ConfigDir, "tools"), Paths: m.ToolPaths}))
}

// Tool returns a tool's config.
func (m *Machine) Tool(name string) (*catalog.Tool, error) { return m.catalog.Load().Get(name) }

// CheckTools checks every tool and the sandbox in parallel, publishing each result as it comes.
func (m *Machine) CheckTools(ctx context.Context) []store.Tool {
	var checks sync.WaitGroup
	for _, tool := range m.catalog.Load().All() {
		checks.Go(func() { m.checkTool(ctx, tool) })
	}
	m.probeSandbox(ctx)
	checks.Wait()
	return m.Describe().Tools
}

func (m *Machine) checkTool(ctx context.Context, tool *catalog.Tool) {
	if health := tool.Check(ctx); ctx.Err() == nil {
		m.health.set(tool.Name, health)
		store.Report(ctx, "publish the tools", m.Publish(ctx))
	}
}

// Ready is the gate on a local launch. If the recorded health turns out wrong, KeepChecking corrects it.
func (m *Machine) Ready(ctx context.Context, tool *catalog.Tool) error {
	err := tool.Ready(ctx)
	if health, checked := m.health.get(tool.Name); checked && health.Healthy != (err == nil) {
		select {
		case m.doubted <- tool:
		default: // the next launch says so again
		}
	}
	return err
}

// KeepChecking checks every tool and then, until ctx ends, each one that Ready doubts.
func (m *Machine) KeepChecking(ctx context.Context) {
	var checks sync.WaitGroup
	defer checks.Wait()
	checks.Go(func() { m.CheckTools(ctx) })
	for {
		select {
		case tool := <-m.doubted:
			checks.Go(func() { m.checkTool(ctx, tool) })
		case <-ctx.Done():
			return
		}
	}
}

// Describe returns what this process knows of the machine now, but for its playbooks.
func (m *Machine) Describe() store.Machine {
	d := store.Machine{Name: m.Name, DefaultDir: m.DefaultDir, DefaultTool: m.DefaultTool, Sandbox: sandboxHealth(),
		Hosts: slices.Sorted(maps.Keys(m.Hosts))}
	tools := m.catalog.Load()
	for _, tool := range tools.All() {
		health, checked := m.health.get(tool.Name)
		d.Tools = append(d.Tools, store.Tool{
			Name: tool.Name, DisplayName: tool.DisplayName, Protocol: tool.Protocol, Source: tool.Source, Models: tool.Models, Notes: tool.Notes,
			Checked: checked, Healthy: health.Healthy, Path: health.Path, Version: health.Version, Reason: health.Reason, Warning: health.Warning,
		})
	}
	for _, skipped := range tools.Skipped() {
		file := filepath.Base(skipped.File)
		d.Tools = append(d.Tools, store.Tool{Name: strings.TrimSuffix(file, ".json"), DisplayName: file,
			Source: skipped.File, Skipped: true, Checked: true, Reason: skipped.Cause})
	}
	return d
}

func (m *Machine) playbookDir() string { return filepath.Join(m.ConfigDir, "playbooks") }
