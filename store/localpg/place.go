package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

const (
	role       = "operator"
	port       = "5432" // only names the socket; nothing listens on TCP
	socketName = ".s.PGSQL." + port
	folderName = "postgres"
	dataName   = "data"
	logName    = "postgres.log"

	maxSocketPath = 103 // macOS's limit; Linux allows 107
)

// place is where a server lives, and as whom it runs.
type place struct {
	dir       string
	id        string // tells this server from any other, even if dir is renamed
	socketDir string
	account   *syscall.Credential // nil unless we are root, which Postgres refuses to be
}

func preparePlace(stateDir string) (place, error) {
	dir, err := filepath.Abs(filepath.Join(stateDir, folderName))
	if err != nil {
		return place{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return place{}, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return place{}, err
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); err != nil {
		return place{}, err
	}
	p := place{dir: dir, socketDir: dir, id: fmt.Sprintf("operator-%x-%x", stat.Dev, stat.Ino)}
	if os.Geteuid() == 0 {
		if p.account, err = unprivileged(stat); err != nil {
			return place{}, err
		}
	}
	// Clients read a comma as a list of hosts. TMPDIR is of no use here: it can
	// be long too, and differs between processes that must agree.
	if len(p.path(socketName)) > maxSocketPath || strings.ContainsAny(dir, ",\"\n") {
		p.socketDir = fmt.Sprintf("/tmp/%s-%d", p.id, p.uid())
	}
	return p, p.makePrivate(dir)
}

// unprivileged picks the account that root runs Postgres as: whoever owns the
// folder already, else the first usual one that exists.
func unprivileged(dir syscall.Stat_t) (*syscall.Credential, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("only on Linux can it run as root; run operator as an ordinary user")
	}
	if dir.Uid != 0 {
		return &syscall.Credential{Uid: dir.Uid, Gid: dir.Gid}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.ParseUint(u.Uid, 10, 32)
		gid, gidErr := strconv.ParseUint(u.Gid, 10, 32)
		if uidErr == nil && gidErr == nil {
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New("it cannot run as root and there is no other user to run it as; run `useradd --system postgres`")
}

func (p place) path(name ...string) string {
	return filepath.Join(p.dir, filepath.Join(name...))
}

func (p place) uid() int {
	if p.account != nil {
		return int(p.account.Uid)
	}
	return os.Geteuid()
}

// makePrivate leaves dir open to the server's account alone. That is all the
// authentication there is, so a folder that somebody else made is refused.
func (p place) makePrivate(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(f.Fd()), &stat); err != nil {
		return err
	}
	if owner := int(stat.Uid); owner != p.uid() && owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	if p.account != nil {
		if err := f.Chown(int(p.account.Uid), int(p.account.Gid)); err != nil {
			return err
		}
	}
	return f.Chmod(0o700)
}

func (p place) removeSocketDir() {
	if p.socketDir != p.dir {
		_ = os.Remove(p.socketDir)
	}
}

// inside is a path under p.dir as the server's account spells it. That account
// cannot walk through root's private folders, so it is handed p.dir already
// open. The data thus stays in the state directory, with no parent opened up.
func (p place) inside(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", p.dir+"/"); ok && p.account != nil {
		return filepath.Join("/proc/self/fd/3", rest)
	}
	return path
}

// command runs a Postgres program as the server's account, in a session of its
// own so that Ctrl-C at our terminal does not reach it, and with none of our
// environment, where PGDATA, PGPORT or a locale could mislead it.
func (p place) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "TZ=UTC"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: p.account}
	return cmd
}

// start starts a command whose arguments came from inside.
func (p place) start(cmd *exec.Cmd) error {
	if p.account != nil {
		dir, err := os.Open(p.dir)
		if err != nil {
			return err
		}
		defer dir.Close()
		cmd.ExtraFiles = []*os.File{dir}
	}
	return cmd.Start()
}
