package gate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"operator/store/transcript"
)

// project returns a working directory, which has a dot-name above it, and a protected folder.
func project(t testing.TB) (dir, config string) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	in := func(name string) string { return filepath.Join(base, ".work", name) }
	for _, name := range []string{"app/src", "app/.git", "app/dotfiles", "app/config/tools", "app2"} {
		err = errors.Join(err, os.MkdirAll(in(name), 0o700))
	}
	for _, name := range []string{"app/src/a.go", "app/.git/config", "app/dotfiles/mine.json", "app2/secret"} {
		err = errors.Join(err, os.WriteFile(in(name), nil, 0o600))
	}
	for link, target := range map[string]string{
		"link": "app", "app/lib": "src", "app/out": "../app2", "app/secret": "../app2/secret", "app/git": ".git", "app/.env": "src/a.go",
		"app/dangling": "../app2/new", "app/loop": "loop", "app/settings": "config", "app/config/tools/mine.json": "../../dotfiles/mine.json",
	} {
		err = errors.Join(err, os.Symlink(target, in(link)))
	}
	if err = errors.Join(err, os.Link(in("app2/secret"), in("app/hard")), syscall.Mkfifo(in("app/fifo"), 0o600)); err != nil {
		t.Fatal(err)
	}
	return in("app"), in("app/config")
}

var (
	editablePaths = []string{"src/a.go", "./src/a.go", "new.txt", "new/deep/file.txt", "lib/a.go", "lib/new.go", "config2/x", "dotfiles/other", "a b.txt"}
	guardedNames  = []string{
		"", ".", "src", "../app2/secret", "src/../new.txt", "out/../x", "out/new", "secret", "dangling", "dangling/x", "loop", "hard", "fifo", "src/a.go/x",
		".git/config", ".git/hooks/new", "git/config", ".env", "src/.hidden", "new/.claude/settings.json", "a\x00b", "a\nb", "secret ",
		"config/config.toml", "CONFIG/config.toml", "settings/tools/new.json", "dotfiles/mine.json",
	}
)

func TestEditable(t *testing.T) {
	app, config := project(t)
	for _, dir := range []string{app, filepath.Join(app, "../link")} {
		for _, prefix := range []string{"", dir + "/", app + "/"} {
			for _, path := range editablePaths {
				if !editable(dir, []string{prefix + path}, config, config+"/tools") {
					t.Errorf("%s in %s should pass", prefix+path, dir)
				}
			}
			for _, path := range guardedNames {
				if editable(dir, []string{"src/a.go", prefix + path}, config, config+"/tools") {
					t.Errorf("%q in %s should ask", prefix+path, dir)
				}
			}
		}
	}
	for _, paths := range [][]string{nil, {app + "2/new"}, {"/etc/new"}, {"~/new"}, {" .env"}} {
		if editable(app, paths) {
			t.Errorf("%q should ask", paths)
		}
	}
	if editable(app, []string{"later/config.toml"}, app+"/later") || editable(app+"/gone", []string{"x"}) || editable(config+"/tools", []string{"x.json"}, config, config+"/tools") {
		t.Error("a protected folder that is not there yet, a missing directory and a protected one should all ask")
	}
}

// FuzzEditable checks each path that passes against os.Root, which cannot leave the directory.
func FuzzEditable(f *testing.F) {
	for _, path := range append(editablePaths, guardedNames...) {
		f.Add(path)
	}
	dir, config := project(f)
	root, err := os.OpenRoot(dir)
	if err != nil {
		f.Fatal(err)
	}
	defer root.Close()
	f.Fuzz(func(t *testing.T, path string) {
		if !editable(dir, []string{path}, config, config+"/tools") {
			return
		}
		name := strings.TrimPrefix(filepath.Clean(path), dir+"/")
		info, err := root.Stat(name)
		if err != nil && !errors.Is(err, os.ErrNotExist) || err == nil && !info.Mode().IsRegular() || strings.Contains("/"+name, "/.") || strings.HasPrefix(name, "config/") {
			t.Errorf("%q passed: %v", path, err)
		}
	})
}

func editable(dir string, paths []string, protected ...string) bool {
	return Editable(transcript.Call{Action: transcript.ActionEdit, Paths: paths}, Policy{Root: dir, Dir: dir, Protected: Protect(protected...)})
}
