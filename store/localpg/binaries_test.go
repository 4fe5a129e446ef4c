package localpg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// publicDir is a temporary folder that the server's account can enter.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "localpg")
	must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(os.Chmod(dir, 0o755))
	dir, err = filepath.EvalSymlinks(dir)
	must(err)
	return dir
}

// pretendInstalled makes programs that only know their version.
func pretendInstalled(t *testing.T, version int) string {
	dir := publicDir(t)
	for _, name := range []string{"initdb", "postgres"} {
		must(os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "#!/bin/sh\necho 'postgres (PostgreSQL) %d.2'\n", version), 0o755))
	}
	return dir
}

func TestBinariesFollowTheData(t *testing.T) {
	v12, v15, v17 := pretendInstalled(t, 12), pretendInstalled(t, 15), pretendInstalled(t, 17)
	s := &Server{source: source{folders: []string{v12, v15, v17}}}
	for version, want := range map[int]string{0: v17, 15: v15, 17: v17} {
		if got, err := s.binaries(t.Context(), version); got != want {
			t.Errorf("for version %d got %q, %v", version, got, err)
		}
	}
}

func TestUnusableDataIsRefusedAndKept(t *testing.T) {
	for version, advice := range map[string]string{"16\n": "operator db backup", "": "move it aside"} {
		dir := t.TempDir()
		file := filepath.Join(dir, "postgres", dataName, "PG_VERSION")
		must(os.MkdirAll(filepath.Dir(file), 0o700))
		must(os.WriteFile(file, []byte(version), 0o600))
		_, err := open(t.Context(), dir, nil, source{folders: []string{pretendInstalled(t, 17)}}, nil)
		wantLine(t, err, advice)
		if text, err := os.ReadFile(file); err != nil || string(text) != version {
			t.Errorf("PG_VERSION is now %q, %v", text, err)
		}
	}
}

func TestFailedDownloadSaysHowToInstall(t *testing.T) {
	for cause, status := range map[string]int{"404": http.StatusNotFound, "SHA-256 mismatch": http.StatusOK} {
		mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, "not the pinned archive")
		}))
		provider := embedded.DownloadProvider{CacheDir: t.TempDir(), BaseURL: mirror.URL, Client: mirror.Client()}
		_, err := open(t.Context(), t.TempDir(), nil, source{provider: provider}, nil)
		mirror.Close()
		wantLine(t, err, cause, "install postgresql", "DATABASE_URL")
		if !errors.Is(err, ErrNotInstalled) {
			t.Errorf("%v is not ErrNotInstalled", err)
		}
	}
}

// The pinned checksum keeps a local mirror from serving a working archive, so
// this provider lays out the installed programs as a download would be.
func TestDownloadedBinariesAreUsed(t *testing.T) {
	t.Parallel()
	bin := needPostgres(t)
	unpacked := filepath.Join(publicDir(t), "cache", "entry", "postgresql")
	provider := embedded.ProviderFunc(func(context.Context, embedded.BinaryRequest) (*embedded.Installation, error) {
		must(os.MkdirAll(unpacked, 0o700))
		return &embedded.Installation{Dir: unpacked}, os.Symlink(bin, filepath.Join(unpacked, "bin"))
	})
	var progress strings.Builder
	s, err := open(t.Context(), t.TempDir(), &progress, source{provider: provider}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if query(t, s, "SELECT 1") != "1" || !strings.Contains(progress.String(), "downloading") {
		t.Errorf("progress was %q", progress.String())
	}
}
