package inside

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cannotRun is the shell's status for a command that could not be started.
const cannotRun = 126

func init() {
	if len(os.Args) > 2 && os.Args[1] == Subcommand {
		status, err := run(os.Args[2:])
		if err != nil {
			fmt.Fprintln(os.Stderr, "the sandbox cannot start its command:", err)
			status = cannotRun
		}
		syscall.Exit(status)
	}
}

func run(argv []string) (int, error) {
	syscall.CloseOnExec(Line)
	// The first process gets from the others only the signals that it handles, and Go handles these by dying.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT)
	// This keeps the command from tracing us, or taking the line.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, err
	}
	if err := filterCalls(); err != nil {
		return 0, fmt.Errorf("seccomp: %w", err)
	}
	env := make(chan []string)
	go serve(env)
	command, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: <-env, Files: []uintptr{0, 1, 2}})
	os.Stdin.Close()
	for err == nil || errors.Is(err, syscall.EINTR) {
		var status syscall.WaitStatus
		var pid int
		if pid, err = syscall.Wait4(-1, &status, 0, nil); pid == command && status.Signaled() {
			return 128 + int(status.Signal()), nil
		} else if pid == command {
			return status.ExitStatus(), nil
		}
	}
	return 0, err
}

// serve answers the runner until that is gone.
func serve(start chan<- []string) {
	defer syscall.Exit(128 + int(syscall.SIGKILL))
	line := os.NewFile(Line, "runner")
	read := func(n int) string {
		data := make([]byte, n)
		if _, err := io.ReadFull(line, data); err != nil {
			syscall.Exit(128 + int(syscall.SIGKILL))
		}
		return string(data)
	}
	words := func() []string {
		length, _ := strconv.Atoi(read(8))
		return strings.Split(strings.TrimSuffix(read(length), "\x00"), "\x00")
	}
	var env []string
	for {
		fd, err, more := -1, error(syscall.EINVAL), []int(nil)
		switch read(1)[0] {
		case Root:
			fd, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		case Table4:
			fd, err = unix.Open("/proc/net/tcp", unix.O_CLOEXEC, 0)
		case Table6:
			fd, err = unix.Open("/proc/net/tcp6", unix.O_CLOEXEC, 0)
		case Socket4:
			fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		case Socket6:
			fd, err = unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		case Beside:
			more = []int{-1}
			fd, more[0], err = startBeside(words(), env)
		case Start:
			env = words()
			start <- env
			continue
		}
		var rights []byte
		if more = append([]int{fd}, more...); err == nil {
			rights = unix.UnixRights(more...)
		}
		if unix.Sendmsg(Line, []byte{0}, rights, nil, 0) != nil {
			return
		}
		for _, fd := range more {
			unix.Close(fd)
		}
	}
}

func startBeside(argv, env []string) (stdio, third int, err error) {
	pipe := make([]int, 2)
	if err := unix.Pipe2(pipe, unix.O_CLOEXEC); err != nil {
		return -1, -1, err
	}
	defer unix.Close(pipe[1])
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, pipe[0], err
	}
	defer unix.Close(pair[1])
	_, err = syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: env, Files: []uintptr{uintptr(pair[1]), uintptr(pair[1]), 2, uintptr(pipe[1])}})
	return pair[0], pipe[0], err
}

// filterCalls shuts what no namespace divides: the kernel's keyrings, and sockets to a
// virtual machine's host, which io_uring or another architecture's calls could open too.
func filterCalls() error {
	const (
		load, equals, atLeast, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JGE, unix.BPF_RET
		number, architecture, first   = 0, 4, 16
		x32                           = 0x40000000
	)
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if native == 0 {
		return errors.New("only amd64 and arm64 are supported")
	}
	refuse := unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	filter := []unix.SockFilter{
		{Code: load, K: architecture}, {Code: equals, K: native, Jt: 1}, refuse,
		{Code: load, K: number}, {Code: atLeast, K: x32, Jf: 1}, refuse,
	}
	for _, call := range []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP} {
		filter = append(filter, unix.SockFilter{Code: equals, K: call, Jf: 1}, refuse)
	}
	filter = append(filter, []unix.SockFilter{
		{Code: equals, K: unix.SYS_SOCKET, Jf: 3}, {Code: load, K: first}, {Code: equals, K: unix.AF_VSOCK, Jf: 1}, refuse,
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}...)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the second flag some kernels slow the filtered process down, against an attack on itself.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
