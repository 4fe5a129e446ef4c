package store

import (
	"context"
	"maps"
	"slices"
)

// JobStartService starts a service, which the runner that does the job then owns.
const JobStartService JobKind[ServiceName, Nothing] = "start_service"

// ServiceName names a service of a run's worktree.
type ServiceName struct {
	RunID string `db:"run_id" json:"run_id"`
	Name  string `db:"name" json:"name"`
}

// Service is a lasting command of a worktree, such as a dev server, as of its latest start.
type Service struct {
	ServiceName
	// ID names one start.
	ID      string `db:"id" json:"-"`
	Command string `db:"command" json:"command"`
	// RunnerID is its owner, with which it ends.
	RunnerID string `db:"runner_id" json:"runner_id,omitempty"`
	Confined bool   `db:"confined" json:"confined,omitempty"`
	// Port is its $PORT. URL opens it from the runner's machine, once it listens.
	Port int    `db:"port" json:"port,omitempty"`
	URL  string `db:"url" json:"url,omitempty"`
	// Status is Running, Completed, Failed or Cancelled; or empty if it has never been started.
	Status Status `db:"status" json:"status,omitempty"`
	// Stopping, if set, is why a running one must end. It completes "because".
	Stopping string `db:"stopping" json:"stopping,omitempty"`
	Reason   string `db:"reason" json:"reason,omitempty"`
	// Log is the end of what it has printed.
	Log string `db:"log" json:"log,omitempty"`
}

// selectServices works out what must stop when it is read, so that no change to a run or project has to remember services.
const selectServices = `SELECT s.run_id, s.name, s.id, command, runner_id, confined, port, url, s.status, s.reason, log, CASE
		WHEN s.status <> 'running' THEN ''
		WHEN stopping <> '' THEN stopping
		WHEN w.state <> 'open' THEN 'its worktree was closed'
		WHEN r.archived THEN 'the run was archived'
		WHEN p.trusted_at IS NULL THEN 'the project is no longer trusted'
		WHEN r.permissions = 'sandbox' AND NOT confined THEN 'the run entered the sandbox'
		ELSE '' END AS stopping
	FROM services s JOIN runs r ON r.id = s.run_id JOIN worktrees w ON w.run_id = r.id JOIN projects p ON p.id = r.project_id `

// services returns those that have been started, and those that the project file offers besides.
func (tx *txn) services(runID string, offered Commands) (list []Service) {
	byName := map[string]Service{}
	for name, command := range offered.Services {
		byName[name] = Service{ServiceName: ServiceName{runID, name}, Command: command}
	}
	for _, s := range all[Service](tx, selectServices+`WHERE s.run_id = $1`, runID) {
		if _, known := byName[s.Name]; known || s.Status == Running {
			byName[s.Name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, byName[name])
	}
	return list
}

// StartService has a runner start a service, unless it is running.
func (s *Store) StartService(ctx context.Context, name ServiceName) error {
	run, err := s.Run(ctx, name.RunID)
	if err == nil {
		_, err = JobStartService.do(ctx, s, run.Machine, name)
	}
	return err
}

// ClaimService records a service before its runner starts it. mine is false if another start is running.
func (s *Store) ClaimService(ctx context.Context, n Service) (mine bool, err error) {
	err = s.changeRun(ctx, n.RunID, func(tx *txn, _ Run) error {
		if !n.Confined && tx.confined() {
			return outside("This run is outside it, and so would its service be; ask an owner.")
		}
		tx.about(n.Name)
		// The share lock keeps the runner from being declared dead until the claim is visible.
		if !tx.exists(`SELECT FROM runners WHERE id = $1 FOR KEY SHARE`, n.RunnerID) {
			return Refuse(Unavailable, "The runner has just been replaced; start the service again.")
		}
		tx.exec(`DELETE FROM services WHERE run_id = $1 AND name = $2 AND status <> 'running'`, n.RunID, n.Name)
		tx.exec(`INSERT INTO services (run_id, name, id, command, runner_id, confined, port) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
			n.RunID, n.Name, n.ID, clean(n.Command), n.RunnerID, n.Confined, n.Port)
		var now Service
		if tx.get(&now, selectServices+`WHERE s.run_id = $1 AND s.name = $2`, n.RunID, n.Name); now.Stopping != "" {
			return Refuse(Conflict, "The service cannot start now, because %s.", now.Stopping)
		}
		mine = now.ID == n.ID
		return nil
	})
	return mine, err
}

// ServiceOrder says why a start of a service must end, if it must. It completes "because".
func (s *Store) ServiceOrder(ctx context.Context, id string) (why string, err error) {
	found, err := list[Service](ctx, s, selectServices+`WHERE s.id = $1 AND s.status = 'running'`, id)
	if err != nil {
		return "", err
	} else if len(found) == 0 {
		return "its runner was declared dead", nil
	}
	return found[0].Stopping, nil
}

// SaveService records an owner's news of a running service: its URL and Log and, once its processes are gone, its Status and Reason.
func (s *Store) SaveService(ctx context.Context, n Service) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE services SET url = CASE WHEN $2 = 'running' THEN $3 ELSE '' END, runner_id = CASE WHEN $2 = 'running' THEN runner_id ELSE '' END,
			status = $2, reason = $4, log = $5 WHERE id = $1 AND status = 'running'`, n.ID, n.Status, n.URL, clean(n.Reason), clean(n.Log))
		tx.notify(TopicState(n.RunID))
		return nil
	})
}

// StopService tells a service's owner to end it.
func (s *Store) StopService(ctx context.Context, n ServiceName) error {
	return s.changeRun(ctx, n.RunID, func(tx *txn, run Run) error {
		var offered Commands
		tx.get(&offered, `SELECT commands FROM runs WHERE id = $1`, run.ID)
		if !slices.ContainsFunc(tx.services(run.ID, offered), func(s Service) bool { return s.Name == n.Name }) {
			return Refuse(NotFound, "This run has no service %q.", n.Name)
		}
		tx.exec(`UPDATE services SET stopping = 'it was stopped' WHERE run_id = $1 AND name = $2 AND stopping = ''`, run.ID, n.Name)
		return nil
	})
}

// AwaitServices returns once those of a run's services that must stop have no process left.
func (s *Store) AwaitServices(ctx context.Context, runID string) error {
	watcher := s.Watch(TopicState(runID))
	defer watcher.Close()
	for {
		found, err := list[Service](ctx, s, selectServices+`WHERE s.run_id = $1`, runID)
		if err != nil || !slices.ContainsFunc(found, func(s Service) bool { return s.Stopping != "" }) {
			return err
		}
		if !watcher.Await(ctx, Backstop) {
			return ctx.Err()
		}
	}
}

// endServices ends those of a runner that is gone. Its supervisors have ended their processes.
func (tx *txn) endServices(runnerID string) {
	for _, runID := range all[string](tx, `UPDATE services SET status = 'cancelled', reason = 'It ended because its runner is gone.', runner_id = '', url = ''
		WHERE runner_id = $1 AND status = 'running' RETURNING run_id`, runnerID) {
		tx.notify(TopicState(runID))
	}
}

// State is where a service stands, in a word or two.
func (s Service) State() string {
	switch {
	case s.Stopping != "":
		return "Stopping"
	case s.Status == Running || s.Status == Failed:
		return s.Status.Label()
	}
	return "Not running"
}
