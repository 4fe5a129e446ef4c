package store

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Openings are what a project's sandboxes get besides the workspace. The hosts that they may reach are its fetch rules.
type Openings struct {
	// Read and Write are absolute paths, or start with ~/.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Variables name what passes of the runner's environment. A name may end in *.
	Variables []string `json:"variables,omitempty"`
	// Ports are those of the runner's loopback that can be reached.
	Ports []int `json:"ports,omitempty"`
}

// Scan implements sql.Scanner.
func (o *Openings) Scan(src any) error { return scanJSON(src, o) }

const maxOpenings = 100

var (
	variableName  = regexp.MustCompile(`^[A-Za-z_]\w{0,200}\*?$`)
	variableValue = regexp.MustCompile(`(?s)=.*`)
)

func (o Openings) check() error {
	if max(len(o.Read), len(o.Write), len(o.Variables), len(o.Ports)) > maxOpenings {
		return Refuse(TooLarge, "A sandbox takes up to the limit of 100 each of paths to read, paths to write, variables and ports.")
	}
	for _, name := range slices.Concat(o.Read, o.Write) {
		switch cleaned := path.Clean(name); {
		case CheckPath("path", name) != nil:
			return CheckPath("path", name)
		case cleaned == "/" || cleaned == "~":
			return Refuse(Invalid, "%s holds the home directory, which a sandbox never gets; list a folder inside it.", name)
		case !path.IsAbs(name) && !strings.HasPrefix(name, "~/") || slices.Contains(strings.Split(name, "/"), ".."):
			return Refuse(Invalid, "Write the path %q from / or ~/, and without two dots.", name)
		}
	}
	for _, name := range o.Variables {
		if !variableName.MatchString(name) {
			return Refuse(Invalid, "%q is not the name of a variable. Give only the name, such as NPM_TOKEN or AWS_*; its value is the runner's.", variableValue.ReplaceAllString(name, "=…"))
		} else if name == "OPERATOR_TOKEN" || name == "OPERATOR_DATABASE_URL" {
			return Refuse(Invalid, "%s would let a sandboxed command decide its own cards, so it is never passed.", name)
		}
	}
	for _, port := range o.Ports {
		if port < 1 || port > 65535 {
			return Refuse(Invalid, "A port is a number from 1 to 65535, not %d.", port)
		}
	}
	return nil
}

// SetOpenings replaces what a project's sandboxes get. An open one is opened anew for its next turn.
func (s *Store) SetOpenings(ctx context.Context, projectID string, o Openings) error {
	if err := o.check(); err != nil {
		return err
	}
	return s.changeProject(ctx, projectID, func(tx *txn, p Project) error {
		tx.exec(`UPDATE projects SET sandbox = $2 WHERE id = $1`, p.ID, asJSON{o})
		return nil
	})
}

// SandboxHealth is the result of a runner's probe. Its zero value is that of none yet.
type SandboxHealth struct {
	Checked bool `json:"checked"`
	// Problem, if set, is why no sandbox can be opened, and the fix.
	Problem string `json:"problem,omitempty"`
}

// Scan implements sql.Scanner.
func (h *SandboxHealth) Scan(src any) error { return scanJSON(src, h) }

// Works reports whether the probe has proved the sandbox.
func (h SandboxHealth) Works() bool { return h.Checked && h.Problem == "" }

// CheckMode refuses the mode sandbox where it is known not to work. host is a run's SSH host, if it has one.
func (m Machine) CheckMode(mode Mode, host string) error {
	switch {
	case mode != ModeSandbox:
	case host != "":
		return Refuse(Invalid, "There is no sandbox on an SSH host. Start a runner on %s, or choose another mode.", host)
	case m.Sandbox.Problem != "":
		return Refuse(Invalid, "There is no sandbox on %s: %s.", m.Name, m.Sandbox.Problem)
	}
	return nil
}

// checkMode goes by the machine's serving runners. Without one, whoever takes the turn has the last word.
func (tx *txn) checkMode(mode Mode, machine, host string) error {
	var m Machine
	if mode == ModeSandbox && tx.get(&m, selectMachines+`WHERE name = $1`, machine) && !m.Served {
		m = Machine{}
	}
	return m.CheckMode(mode, host)
}

// Server is a web server that listens in the sandbox of a branch's open session.
type Server struct {
	// Port is the one that it has inside. URL opens it from a browser on the runner's machine.
	Port int    `db:"port" json:"port"`
	URL  string `db:"url" json:"url"`
}

// SaveServers replaces the servers of a held session.
func (s *Store) SaveServers(ctx context.Context, h Hold, servers []Server) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockHeld(h); err != nil {
			return err
		}
		tx.dropServers(h.RunID, h.BranchID)
		for _, server := range servers {
			tx.exec(`INSERT INTO servers (run_id, branch_id, port, url) VALUES ($1, $2, $3, $4)`, h.RunID, h.BranchID, server.Port, server.URL)
		}
		tx.notify(TopicState(h.RunID))
		return nil
	})
}

func (tx *txn) dropServers(runID, branchID string) {
	if tx.exec(`DELETE FROM servers WHERE run_id = $1 AND branch_id = $2`, runID, branchID) > 0 {
		tx.notify(TopicState(runID))
	}
}

// Mode is the mode that holds now. It differs from the run's while a live turn has yet to enter or leave the sandbox.
func (s RunState) Mode() Mode {
	for _, turn := range s.InFlight {
		if turn.RunnerID != "" && (turn.Permissions == ModeSandbox) != (s.Run.Permissions == ModeSandbox) {
			return turn.Permissions
		}
	}
	return s.Run.Permissions
}

// crossSandbox begins a run's change into or out of the sandbox. A process cannot
// change sides, so a live turn keeps its mode, and sessions close when they have none.
func (tx *txn) crossSandbox(run Run, mode Mode, live bool) {
	text := "The run leaves the sandbox"
	if mode == ModeSandbox {
		text = "The run enters the sandbox"
	}
	tx.closeSessions(run.ID, "", strings.ToLower(text))
	if live {
		tx.notice(run.ID, text+" with its next turn. The live turn keeps its mode until it ends or is stopped.")
	} else {
		tx.notice(run.ID, text+" with its next turn.")
	}
}
