package supervisor

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans reports false: macOS has no subreapers.
func adoptOrphans(*syscall.SysProcAttr) bool { return false }

func processes() []process {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]process, len(table))
	for i := range table {
		p := &table[i]
		all[i] = process{
			pid:     int(p.Proc.P_pid),
			parent:  int(p.Eproc.Ppid),
			group:   int(p.Eproc.Pgid),
			started: p.Proc.P_starttime.Nano(),
		}
	}
	return all
}
