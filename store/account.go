package store

import (
	"context"
	"slices"

	"operator/store/transcript"
)

// Account is what a tool last said of the account that it works with, on a machine or one of its SSH hosts.
type Account struct {
	Host string `json:"host"`
	Tool string `json:"tool"`
	// Menu is nil until the tool has said. It has no commands, since those differ by folder.
	Menu   *transcript.Menu   `json:"menu"`
	Limits []transcript.Limit `json:"limits"`
}

const selectAccounts = `(SELECT coalesce(json_agg(json_build_object('host', host, 'tool', tool, 'menu', menu::json, 'limits', limits::json)), '[]')::text
	FROM accounts WHERE machine = m.name) AS accounts`

// Account returns what is known of a tool's account.
func (m Machine) Account(host, tool string) Account {
	if i := slices.IndexFunc(m.Accounts, func(a Account) bool { return a.Host == host && a.Tool == tool }); i >= 0 {
		return m.Accounts[i]
	}
	return Account{Host: host, Tool: tool}
}

// Said is what an agent has said of itself. What is nil stays as it is stored.
type Said struct {
	Menu  *transcript.Menu
	Meter *transcript.Meter
	// Limits replace those of the same Window.
	Limits []transcript.Limit
}

// SaveSaid records what the agent of a held branch has said of itself.
func (s *Store) SaveSaid(ctx context.Context, h Hold, said Said) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockHeld(h)
		if err != nil {
			return err
		}
		menu := said.Menu
		if run.Kind.IsFlow() { // nobody writes to its many branches
			menu = nil
		}
		var tool string
		tx.get(&tool, `UPDATE branches SET menu = coalesce(nullif($2, 'null'), menu), meter = coalesce(nullif($3, 'null'), meter)
			WHERE id = $1 RETURNING tool`, h.BranchID, asJSON{menu}, asJSON{said.Meter})
		tx.notify(TopicState(run.ID))
		tx.saveAccount(run.Machine, Account{Host: run.Host, Tool: tool, Menu: said.Menu, Limits: said.Limits})
		return nil
	})
}

// SaveAccount records what a tool has said outside any run.
func (s *Store) SaveAccount(ctx context.Context, machine string, a Account) error {
	return s.change(ctx, func(tx *txn) error {
		tx.saveAccount(machine, a)
		return nil
	})
}

func (tx *txn) saveAccount(machine string, a Account) {
	if a.Menu == nil && a.Limits == nil {
		return
	}
	if a.Menu != nil {
		a.Menu = new(*a.Menu)
		a.Menu.Commands = nil
	}
	tx.exec(`INSERT INTO accounts (machine, host, tool) SELECT name, $2, $3 FROM machines WHERE name = $1 ON CONFLICT DO NOTHING`, machine, a.Host, a.Tool)
	var limits List[transcript.Limit]
	tx.get(&limits, `SELECT limits FROM accounts WHERE (machine, host, tool) = ($1, $2, $3) FOR UPDATE`, machine, a.Host, a.Tool)
	if tx.exec(`UPDATE accounts SET menu = coalesce(nullif($4, 'null'), menu), limits = $5 WHERE (machine, host, tool) = ($1, $2, $3)
		AND (menu, limits) IS DISTINCT FROM (coalesce(nullif($4, 'null'), menu), $5)`,
		machine, a.Host, a.Tool, asJSON{a.Menu}, asJSON{transcript.MergeLimits(limits, a.Limits)}) > 0 {
		tx.notify(TopicMachines)
	}
}
