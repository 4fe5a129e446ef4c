package localpg

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func blockSize(disk syscall.Statfs_t) int64 { return int64(disk.Bsize) }

func allocate(file *os.File, size int64) error {
	space := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size}
	if err := unix.FcntlFstore(file.Fd(), unix.F_PREALLOCATE, &space); err != nil {
		return err
	}
	return file.Truncate(size)
}
