package machine

import (
	"context"

	"operator/agentrunner/project/playbook"
	"operator/store"
)

// Register adds this process's runner, and publishes what it offers.
func (m *Machine) Register(ctx context.Context, runner store.Runner) error {
	if err := m.Store.AddRunner(ctx, runner); err != nil {
		return err
	}
	m.publishing.Lock()
	m.runnerID = runner.ID
	m.publishing.Unlock()
	return m.Publish(ctx)
}

// Publish tells the web side what this process found, if it serves the machine.
func (m *Machine) Publish(ctx context.Context) error {
	if !m.Serving {
		return nil
	}
	m.publishing.Lock()
	defer m.publishing.Unlock()
	offer := m.Describe()
	offer.Publisher, offer.Playbooks = m.runnerID, playbook.List(m.DefaultDir, m.playbookDir())
	return m.Store.PublishMachine(ctx, offer)
}

// Whole returns the machine that new work has to fit. For a command that is what it finds
// itself. A serving runner answers for all the machine's runners, so that it does
// not matter which of them takes a job or fires a schedule.
func (m *Machine) Whole(ctx context.Context) (store.Machine, error) {
	if m.Serving {
		if whole, err := m.Store.Machine(ctx, m.Name); err != nil || whole.Served {
			return whole, err
		}
	}
	return m.Describe(), nil
}

// FindDir is CheckDir for a path that may be empty, or relative to the whole machine's default.
func (m *Machine) FindDir(ctx context.Context, dir string) (string, error) {
	whole, err := m.Whole(ctx)
	if err != nil {
		return "", err
	}
	return m.CheckDir(absolute(whole.DefaultDir, dir))
}
