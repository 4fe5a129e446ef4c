package proc

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"operator/agentrunner/driver"
)

// The ways in which a host fails a turn. Errors wrap them, adding the cause and the fix.
var (
	ErrUnreachable    = errors.New("host unreachable")
	ErrToolMissing    = errors.New("tool missing")
	ErrDirMissing     = errors.New("directory missing")
	ErrConnectionLost = errors.New("SSH connection lost")
)

// silenceLimit is how long a host goes without a heartbeat before it ends the turn's processes.
const silenceLimit = 45 * time.Second

var (
	// ssh may pass a destination to a ProxyCommand, so it must mean nothing to a shell either.
	validDestination = regexp.MustCompile(`^[\w\[][\w.@:%/+\[\]-]*$`)

	sshOptions = []string{
		"-oBatchMode=yes", "-oStrictHostKeyChecking=yes",
		"-oConnectTimeout=10", "-oServerAliveInterval=10", "-oServerAliveCountMax=3",
		// A master started here would die with this turn, under its other users.
		"-oControlMaster=no",
		"-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oEscapeChar=none", "-oLogLevel=ERROR",
	}
)

// SSH is the agent.System of another host, reached with the system's ssh
// client. The host needs only a POSIX shell and its usual utilities.
type SSH struct {
	destination, dir string
	// local runs the ssh clients.
	local *Local
	// turn names the temporary folder and tags the processes on the host.
	turn         string
	silenceLimit time.Duration
	commands     atomic.Int64

	mu      sync.Mutex
	control *control
	tempDir string
}

// NewSSH returns a system that must be closed when the turn ends. opts.Dir is
// on the host and may start with ~; opts.Env is only for the ssh client.
func NewSSH(opts Options, destination string) *SSH {
	s := &SSH{destination: destination, dir: cmp.Or(opts.Dir, "~"), turn: rand.Text(), silenceLimit: silenceLimit}
	opts.Dir = "/"
	s.local = NewLocal(opts)
	return s
}

// dial starts an ssh client. The host's login shell, which may be of any
// family, sees nothing but the few words of command.
func (s *SSH) dial(ctx context.Context, terminal bool, command string) (*process, error) {
	if !validDestination.MatchString(s.destination) {
		return nil, fmt.Errorf("%q is not an SSH destination; use an alias or user@host, and put options in ~/.ssh/config", s.destination)
	}
	tty := "-T"
	if terminal {
		tty = "-tt"
	}
	args := slices.Concat(sshOptions, []string{tty, "--", s.destination, command})
	return s.local.spawn(ctx, ShellArgs(driver.Command{Script: "ssh", Args: args}), nil, false)
}

// connect opens the control connection, once.
func (s *SSH) connect(ctx context.Context) (*control, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.control != nil {
		return s.control, nil
	}
	client, err := s.dial(ctx, false, "exec /bin/sh -s")
	if err != nil {
		return nil, err
	}
	c := &control{ssh: client, mark: rand.Text(), replies: bufio.NewReader(client)}
	// The first reply includes whatever the host's start-up files print.
	r, err := c.send(ctx, fmt.Sprintf("turn=%s patience=%d\n%s%s\nprintf '\\n%%s' \"$tmp\"", s.turn, int(s.silenceLimit.Seconds()), treeScript, controlScript))
	if err != nil {
		client.endAfter(0)
		return nil, cmp.Or(ctx.Err(), s.unreachable(err))
	}
	go c.beat(s.silenceLimit / 9)
	s.control, s.tempDir = c, r.output[strings.LastIndexByte(r.output, '\n')+1:]
	return c, nil
}

func (s *SSH) unreachable(cause error) error {
	return fmt.Errorf("%w: %w; check that `ssh %s` logs in without asking anything", ErrUnreachable, cause, s.destination)
}

func (s *SSH) lost(cause error) error {
	return fmt.Errorf("%w to %s: %w; continue the run once the host is back", ErrConnectionLost, s.destination, cause)
}

func (s *SSH) call(ctx context.Context, command string) (reply, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return reply{}, err
	}
	r, err := c.call(ctx, command)
	if err != nil {
		return r, cmp.Or(ctx.Err(), s.lost(err))
	}
	return r, nil
}

// quotePath is Quote, except that a leading ~ stays the host's home directory.
func quotePath(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return `"$HOME"` + Quote(name[1:])
	}
	return Quote(name)
}

// workDir returns the working directory without symlinks, and as it is spelled.
func (s *SSH) workDir(ctx context.Context) (resolved, spelled string, err error) {
	r, err := s.call(ctx, "cd && cd -- "+quotePath(s.dir)+" && pwd -P && pwd")
	if err != nil {
		return "", "", err
	}
	if r.status != 0 {
		return "", "", fmt.Errorf("%w: %s does not exist on %s, or cannot be entered; create it or change the host's workdir", ErrDirMissing, s.dir, s.destination)
	}
	resolved, spelled, _ = strings.Cut(strings.TrimSuffix(r.output, "\n"), "\n")
	return resolved, spelled, nil
}

// Preflight checks that the host answers and has the program and the working
// directory, whose absolute path it returns.
func (s *SSH) Preflight(ctx context.Context, program string) (dir string, err error) {
	r, err := s.call(ctx, "command -v -- "+quotePath(program)+` || { printf %s "$PATH"; false; }`)
	if err != nil {
		return "", err
	}
	if r.status != 0 {
		return "", fmt.Errorf("%w: %s was not found on %s; install it there, or add its folder to the PATH of non-interactive logins (looked in %s)", ErrToolMissing, program, s.destination, r.output)
	}
	dir, _, err = s.workDir(ctx)
	return dir, err
}

// ReadFile implements driver.System.
func (s *SSH) ReadFile(ctx context.Context, file string) ([]byte, error) {
	resolved, spelled, err := s.workDir(ctx)
	if err != nil {
		return nil, err
	}
	name, ok := below(resolved, file)
	if !ok {
		name, ok = below(spelled, file)
	}
	if !ok || strings.Contains(name, "\x00") {
		return nil, errOutside(file)
	}
	r, err := s.call(ctx, fmt.Sprintf("read_file %s %s %d", Quote(resolved), Quote(name), maxFile+1))
	if err != nil {
		return nil, err
	}
	switch r.status {
	case 0:
		return readBounded(strings.NewReader(r.output), file)
	case 3:
		return nil, &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	case 4:
		return nil, errOutside(file)
	case 5:
		return nil, errIrregular(file)
	}
	return nil, fmt.Errorf("cannot read %s on %s: %.200s", file, s.destination, strings.TrimSpace(r.output))
}

func (s *SSH) upload(ctx context.Context, name string, data []byte) (string, error) {
	// Unlike mkdir -p, this does not bring back a $tmp that has been removed.
	folder := `"$tmp"/` + Quote(path.Dir(name))
	r, err := s.call(ctx, fmt.Sprintf(`[ -d %s ] || mkdir %[1]s; %s >"$tmp"/%s`, folder, printfCommand(data), Quote(name)))
	if err != nil {
		return "", err
	}
	if r.status != 0 {
		return "", fmt.Errorf("cannot write a temporary file on %s: %s", s.destination, strings.TrimSpace(r.output))
	}
	return path.Join(s.tempDir, name), nil
}

// Close ends whatever is still running on the host and removes the temporary files.
func (s *SSH) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.control != nil {
		_ = s.control.ssh.CloseStdin()
		s.control.ssh.endAfter(stopTimeout)
	}
	return s.local.Close()
}
