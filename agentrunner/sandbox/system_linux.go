package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func openWithoutLinks(dir int, path string, flags, resolve uint64) (*os.File, error) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// openPlain opens a file that has no link anywhere in its path.
func openPlain(path string) (*os.File, error) {
	return openWithoutLinks(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
}

// identify describes what lies at a path that has no link in it.
func identify(path string) (fs.FileInfo, error) {
	f, err := openWithoutLinks(unix.AT_FDCWD, path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// mounted describes what is mounted at a path below a sandbox's root, and fails if nothing is.
func mounted(root *os.File, path string) (fs.FileInfo, error) {
	f, err := openWithoutLinks(int(root.Fd()), path, unix.O_PATH, unix.RESOLVE_IN_ROOT)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var stat unix.Statx_t
	if err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, 0, &stat); err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return nil, fmt.Errorf("nothing is mounted at %s", path)
	}
	return f.Stat()
}

// stamp differs once a file has been changed or replaced. Unlike the time of modification, it cannot be set back.
func stamp(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, stat.Size, stat.Ctim)
}

func socketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}
