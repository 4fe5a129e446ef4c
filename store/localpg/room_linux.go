package localpg

import (
	"os"
	"syscall"
)

func blockSize(disk syscall.Statfs_t) int64 { return disk.Frsize }

func allocate(file *os.File, size int64) error { return syscall.Fallocate(int(file.Fd()), 0, 0, size) }
