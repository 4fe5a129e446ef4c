package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// ErrNotInstalled means that no usable Postgres was found or fetched.
var ErrNotInstalled = errors.New("PostgreSQL 14 or later is not installed")

const (
	oldestVersion   = 14
	downloadVersion = 17
)

var downloads = map[int]embedded.PostgresVersion{15: embedded.V15, 16: embedded.V16, 17: embedded.V17, 18: embedded.V18}

// usualFolders are where packages put the server without adding it to PATH.
var usualFolders = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/opt/local/lib/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

// source is where binaries may come from.
type source struct {
	folders  []string
	provider embedded.BinaryProvider
}

func systemSource() source {
	cache := "/var/cache/operator" // root's own cache is closed to the server's account
	if dir, err := os.UserCacheDir(); err == nil && os.Geteuid() != 0 {
		cache = filepath.Join(dir, "operator")
	}
	// A relative entry would run a program from whatever project we were started in.
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, pattern := range slices.Concat(usualFolders, []string{filepath.Join(cache, "postgresql-*", "*", "bin")}) {
		matches, _ := filepath.Glob(pattern)
		folders = append(folders, matches...)
	}
	return source{folders, embedded.DownloadProvider{CacheDir: cache, Client: &http.Client{Timeout: startTimeout}}}
}

// Binaries returns the folder of the newest Postgres on this machine, whose
// pg_dump and psql can also talk to any older server. It downloads nothing.
func Binaries() (dir string, err error) {
	found := systemSource().installed(context.Background(), place{}, 0)
	if len(found) == 0 {
		return "", fmt.Errorf("%w; %s", ErrNotInstalled, installAdvice())
	}
	return found[0].dir, nil
}

type installation struct {
	dir     string
	version int
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// installed lists what p's account can run, newest first, or just the first
// installation of the wanted version if there is one.
func (src source) installed(ctx context.Context, p place, want int) []installation {
	var found []installation
	seen := map[string]bool{}
	for _, folder := range src.folders {
		initdb, err := filepath.EvalSymlinks(filepath.Join(folder, "initdb"))
		dir := filepath.Dir(initdb)
		if err != nil || seen[dir] {
			continue
		}
		seen[dir] = true
		out, _ := p.command(ctx, filepath.Join(dir, "postgres"), "--version").Output()
		match := versionPattern.FindSubmatch(out)
		if match == nil {
			continue
		}
		version, _ := strconv.Atoi(string(match[1]))
		if version == want {
			return []installation{{dir, version}}
		}
		if version >= oldestVersion {
			found = append(found, installation{dir, version})
		}
	}
	slices.SortStableFunc(found, func(a, b installation) int { return b.version - a.version })
	return found
}

// binaries finds programs for data of the given version; 0 takes the newest.
func (s *Server) binaries(ctx context.Context, version int) (string, error) {
	found := s.source.installed(ctx, s.place, version)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case len(found) == 0 && version == 0:
		return s.download(ctx, downloadVersion)
	case len(found) == 0:
		return s.download(ctx, version)
	case version == 0 || found[0].version == version:
		return found[0].dir, nil
	}
	return "", fmt.Errorf("%[1]s was written by PostgreSQL %[2]d but %[3]d is installed; install %[2]d beside it to carry on, "+
		"and to upgrade then run `operator db backup FILE`, move that folder aside, and run `operator db restore FILE`",
		s.DataDir(), version, found[0].version)
}

func (s *Server) download(ctx context.Context, version int) (string, error) {
	release, ok := downloads[version]
	if !ok {
		return "", fmt.Errorf("%s was written by PostgreSQL %d, which is not installed; install that version", s.DataDir(), version)
	}
	fmt.Fprintf(s.progress, "PostgreSQL is not installed; downloading %s, once\n", release)
	got, err := s.source.provider.Acquire(ctx, embedded.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		cause := strings.ReplaceAll(err.Error(), "\n", "; ")
		return "", fmt.Errorf("%w, and downloading it failed (%s); %s", ErrNotInstalled, cause, installAdvice())
	}
	if got.Release != nil {
		defer func() { _ = got.Release() }() // the lease only guards against pruning, which we never do
	}
	if s.place.account != nil {
		if err := shareDownload(got.Dir); err != nil {
			return "", err
		}
	}
	return filepath.Join(got.Dir, "bin"), nil
}

// shareDownload lets the server's account run what root has unpacked into
// CACHE/ENTRY/dir, which the provider keeps private.
func shareDownload(dir string) error {
	entry := filepath.Dir(dir)
	if err := os.Chmod(filepath.Dir(entry), 0o755); err != nil {
		return err
	}
	return filepath.WalkDir(entry, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(path, 0o755)
	})
}

func installAdvice() string {
	if runtime.GOOS == "darwin" {
		return "run `brew install postgresql@17`, or set OPERATOR_DATABASE_URL"
	}
	return "run `sudo apt install postgresql` (or `sudo dnf install postgresql-server`), or set OPERATOR_DATABASE_URL"
}
