package store

import (
	"context"
	"slices"
)

// Offer is what one live runner found on its machine. The runners of a machine
// may differ, since each has the folder and environment that it was started in.
//
// The longest-lived one decides the machine's defaults and playbooks. The machine
// has a tool or host if any of them does, and a turn goes to one that has it.
type Offer struct {
	Machine
	RunnerID string `db:"runner_id"`
}

// selectOffers puts the runner that decides first.
const selectOffers = `SELECT runner_id, n.machine AS name, default_dir, default_tool, hosts, tools, playbooks, sandbox, NOT n.draining AS served
	FROM offers JOIN runners n ON n.id = runner_id ORDER BY n.draining, n.started_at, n.id`

// suitsRunner holds if the runner "me" can launch the turn "t" on the branch "b" of the run "r", or if
// no runner of its machine can, so that the turn fails with the cause rather than waits.
const suitsRunner = `(me.pinned OR coalesce((SELECT bool_or(n.id = me.id) FROM offers JOIN runners n ON n.id = offers.runner_id
	WHERE n.machine = me.machine AND NOT n.draining
		AND b.tool || '@' || r.host = ANY(launches) AND (t.permissions <> 'sandbox' OR sandbox NOT LIKE '%"problem"%')), true))`

// Offers returns what each live runner has published, the longest-lived first.
func (s *Store) Offers(ctx context.Context) ([]Offer, error) {
	return list[Offer](ctx, s, selectOffers)
}

// PublishMachine replaces what a runner has published of its machine.
func (s *Store) PublishMachine(ctx context.Context, m Machine) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`INSERT INTO offers (runner_id, default_dir, default_tool, hosts, tools, playbooks, launches, sandbox)
			SELECT id, $2, $3, $4, $5, $6, $7, $8 FROM runners WHERE id = $1 FOR KEY SHARE ON CONFLICT (runner_id) DO UPDATE
			SET default_dir = $2, default_tool = $3, hosts = $4, tools = $5, playbooks = $6, launches = $7, sandbox = $8`,
			m.Publisher, clean(m.DefaultDir), m.DefaultTool, texts(m.Hosts), asJSON{m.Tools}, asJSON{m.Playbooks}, texts(m.launches()), asJSON{m.Sandbox})
		tx.mergeOffers(m)
		tx.notify(TopicMachines, TopicQueue)
		return nil
	})
}

func (m Machine) launches() (launches []string) {
	for _, tool := range m.Tools {
		if tool.Healthy {
			launches = append(launches, tool.Name+"@")
		}
		for _, host := range m.Hosts {
			if !tool.Skipped {
				launches = append(launches, tool.Name+"@"+host)
			}
		}
	}
	return launches
}

// mergeOffers makes each machine's row say what its serving runners offer. A
// machine that has none stays as it was last seen, or becomes as it is in seen.
func (tx *txn) mergeOffers(seen ...Machine) {
	// Reading and writing are one step, or an older picture could overwrite a newer one.
	tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator offers'))`)
	machines := map[string]Machine{}
	for _, m := range seen {
		machines[m.Name] = m
	}
	for _, offer := range all[Offer](tx, selectOffers) {
		switch m := machines[offer.Name]; {
		case !offer.Served:
		case m.Served:
			machines[m.Name] = m.with(offer.Machine)
		default:
			machines[offer.Name] = offer.Machine
		}
	}
	for _, m := range machines {
		tx.exec(`INSERT INTO machines AS m (name, default_dir, default_tool, hosts, tools, playbooks, sandbox)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO UPDATE
			SET (default_dir, default_tool, hosts, tools, playbooks, sandbox) = ($2, $3, $4, $5, $6, $7)
			WHERE (m.default_dir, m.default_tool, m.hosts, m.tools, m.playbooks, m.sandbox) <> ($2, $3, $4, $5, $6, $7)`,
			m.Name, clean(m.DefaultDir), m.DefaultTool, texts(m.Hosts), asJSON{m.Tools}, asJSON{m.Playbooks}, asJSON{m.Sandbox})
	}
}

// with adds the tools, hosts and sandbox of a younger runner.
func (m Machine) with(younger Machine) Machine {
	m.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Hosts, younger.Hosts))))
	if younger.Sandbox.Works() {
		m.Sandbox = younger.Sandbox
	}
	for _, tool := range younger.Tools {
		switch i := slices.IndexFunc(m.Tools, func(t Tool) bool { return t.Name == tool.Name && t.Skipped == tool.Skipped }); {
		case i < 0:
			m.Tools = append(m.Tools, tool)
		case tool.Healthy && !m.Tools[i].Healthy:
			m.Tools[i] = tool
		}
	}
	return m
}
