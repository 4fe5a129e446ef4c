package mcptools

import (
	"path/filepath"

	"operator/agentrunner/project/locate"
	"operator/store"
)

var errElsewhere = store.Refuse(store.NotFound, "There is no such thing in this project, and an agent in the sandbox sees no other.")

// sees reports whether the caller may know of a directory on a machine or its host.
func (c Caller) sees(machine, host, dir string) bool {
	return !c.Confined || machine == c.Run.Machine && host == "" && filepath.IsAbs(dir) &&
		locate.Dir(filepath.Clean(dir)).Checkout == locate.Dir(c.Run.Dir).Checkout
}

func (c Caller) seesSchedule(s store.Schedule) bool { return c.sees(s.Machine, s.Run.Host, s.Run.Dir) }

// mode keeps the work that a confined agent starts confined too, unless it names another mode, which its card shows.
func (c Caller) mode(asked string) store.Mode {
	if asked == "" && c.Confined {
		return store.ModeSandbox
	}
	return store.Mode(asked)
}
