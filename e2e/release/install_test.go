package release

import (
	"debug/buildinfo"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"operator/e2e/rig"
)

// nobody is an ordinary user with no files of its own.
const nobody = 65534

func TestArchive(t *testing.T) {
	t.Parallel()
	const version = "v0.0.0-test"
	out := t.TempDir()
	script, err := filepath.Abs("dist.sh")
	must(t, err)
	run(t, out, []string{"VERSION=" + version, "TARGETS=" + runtime.GOOS + "/" + runtime.GOARCH}, script, ".")
	run(t, out, nil, "shasum", "-a", "256", "-c", "SHA256SUMS")
	name := strings.Join([]string{"operator", version, runtime.GOOS, runtime.GOARCH}, "_")
	run(t, out, nil, "tar", "-xzf", name+".tar.gz")

	for _, file := range []string{"README.md", "LICENSE.htmx", "docs/operations.md", "docs/deploy/nginx.conf", "docs/deploy/operator@.service"} {
		if info, err := os.Stat(filepath.Join(out, name, file)); err != nil || info.Size() == 0 {
			t.Errorf("the archive lacks %s", file)
		}
	}
	binary := filepath.Join(out, name, "operator")
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		t.Errorf("it was built with cgo: %v", info.Settings)
	}
	useAsEachUser(t, binary, "operator "+version+"\n")
}

// A clone has only what is committed, so this finds a generated or embedded file that is not.
func TestInstallFromClone(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs(checkout)
	must(t, err)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, nil, "git", "clone", "--quiet", "--depth=1", "file://"+root, ".")
	// With the settings of dist.sh, the two builds share their compiled packages.
	run(t, clone, []string{"GOBIN=" + bin, "CGO_ENABLED=0"}, "go", "install", "-trimpath", ".")
	must(t, os.RemoveAll(clone))
	use(t, filepath.Join(bin, "operator"), "operator ", nil)
}

func useAsEachUser(t *testing.T, binary, version string) {
	root := os.Geteuid() == 0
	t.Run("ordinary user", func(t *testing.T) {
		t.Parallel()
		if root {
			use(t, binary, version, &syscall.Credential{Uid: nobody, Gid: nobody})
		} else {
			use(t, binary, version, nil)
		}
	})
	t.Run("root", func(t *testing.T) {
		if !root {
			t.Skip("run the tests as root")
		}
		t.Parallel()
		use(t, binary, version, nil)
	})
}

// use is a first session with a binary that is not on PATH, with the default state directory and no database.
func use(t *testing.T, binary, version string, user *syscall.Credential) {
	w := rig.New(t, rig.PrivatePostgres())
	w.State = filepath.Join(w.Home, ".operator")
	_, withoutOperator, _ := strings.Cut(w.Getenv("PATH"), ":")
	w.Setenv("PATH", withoutOperator)
	for _, name := range []string{"OPERATOR_HOME", "OPERATOR_TOKEN", "OPERATOR_TOOL"} {
		w.Setenv(name, "")
	}
	installed := filepath.Join(w.Home, "my tools", "operator")
	must(t, os.Mkdir(filepath.Dir(installed), 0o755))
	must(t, os.Link(binary, installed))
	if user != nil {
		// The parent of a test's temporary folders is the test's own too.
		must(t, filepath.WalkDir(filepath.Dir(t.TempDir()), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || path == installed {
				return err
			}
			return os.Lchown(path, int(user.Uid), int(user.Gid))
		}))
	}
	operator := func(args ...string) *rig.Process {
		cmd := exec.Command(installed, args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = w.Project, w.Env, &syscall.SysProcAttr{Setsid: true, Credential: user}
		return w.StartCommand(cmd)
	}

	operator("--version").Wait().Want(0, version)
	studio := operator("--no-open")
	b := newBrowser(t, &http.Transport{})
	card := b.mainJob(w, studio.Expect(`Sign in: (\S+)\n`), studio.Expect(`listening on (\S+)\n`))
	b.loadAssets(card)
	studio.Stop().Want(0)

	operator("agent", "demo", "Reply with exactly: without a server").Wait().Want(0, "without a server")
	operator("monitor", filepath.Base(card.url.Path)).Wait().Want(0, "hello.txt")
	if !w.Exists(filepath.Join(w.State, "postgres", "data", "PG_VERSION")) || w.Exists(filepath.Join(w.State, "postgres", "data", "postmaster.pid")) {
		t.Error("the private Postgres is not in the state directory, or is still running")
	}
}
