package locate

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestADirectoryBelongsToItsRepository(t *testing.T) {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", top+"/home")
	script := exec.Command("sh", "-ec", `git init -q app; git init -q home; git init -q app/vendor/lib
		mkdir -p app/src/deep plain/sub home/notes forged; ln -s app/src link
		git -C app -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m first
		git -C app worktree add -q ../tree; mkdir tree/src; cp tree/.git forged/.git`)
	script.Dir = top
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for dir, want := range map[string][2]string{
		"app": {"app", "app"}, "app/src/deep": {"app", "app"}, "app/deleted": {"app", "app"}, "link": {"app", "app"},
		"tree/src": {"tree", "app"}, "app/vendor/lib": {"app/vendor/lib", "app/vendor/lib"}, "forged": {"forged", "forged"},
		"plain/sub": {"plain/sub", "plain/sub"}, "home/notes": {"home/notes", "home/notes"}, "home": {"home", "home"},
	} {
		if got := Dir(filepath.Join(top, dir)); got.Root != filepath.Join(top, want[0]) || got.Checkout != filepath.Join(top, want[1]) {
			t.Errorf("%s is at %+v, want %v", dir, got, want)
		}
	}
}
