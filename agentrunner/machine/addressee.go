package machine

import (
	"cmp"
	"os"

	"operator/agentrunner/proc"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
)

// DirOf returns the local folder that an addressee works in. A worktree that is still to be made has its project's files.
func (m *Machine) DirOf(to store.Addressee) (string, error) {
	if to.Tree != nil {
		dir := worktree.Tree(*to.Tree).Dir()
		if _, err := os.Stat(dir); err == nil {
			return m.CheckDir(dir)
		}
	}
	return m.CheckDir(to.Dir)
}

// Dial returns the system of a place on an SSH host, which the caller closes.
func (m *Machine) Dial(at store.Place) (*proc.SSH, error) {
	host, known := m.Hosts[at.Host]
	if !known {
		return nil, store.Refuse(store.Invalid, "There is no host %q; add [hosts.%s] to config.toml.", at.Host, at.Host)
	}
	return proc.NewSSH(proc.Options{Dir: cmp.Or(at.Dir, host.Workdir, "~")}, host.SSH), nil
}
