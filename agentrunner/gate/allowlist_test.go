package gate

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var allowed = []string{
	`git status`, ` git   status --short `, `git "status"`, `g\it 'status'`, `go test ./... -run 'A|B$'`, `ls *.go ~ {a,b}`,
	`git status && go test`, "git status; ls\nls || ls | ls", `ls "a \$b \"c\"" ''`, `ls '$(rm x)' \;`,
	`bash -lc 'git status'`, `/bin/zsh -lc "git status && ls \"a b\""`, `/usr/bin/sh -c ls`, `sh -c "sh -c 'ls'"`, `bash -lc 'ls '"'a b'"`,
}

var asked = []string{
	``, ` `, `git`, `git statusx`, `git push`, `git -c a=b status`, `"git status"`, `./git status`, `/tmp/ls`, `git stat*`, `git {status,push}`,
	`git status; rm x`, `git status && rm x`, `ls | rm x`, "ls\nrm x", `ls &`, `! ls`, `ls |& ls`, `(ls)`, `{ ls; }`, `time ls`, `if ls; then ls; fi`, `ls() { ls; }`,
	`ls $(rm x)`, "ls `rm x`", `ls "$(ls)"`, `ls "a$HOME"`, `ls $HOME`, `ls ${a:=b}`, `ls $((1))`, `ls <(ls)`, `ls $'a'`, `ls $"a"`, `ls $=a`, `ls *(e:x:)`,
	`ls > x`, `ls 2>&1`, `ls < x`, "ls <<E\nE", `>x`, `A=1 ls`, `A=1; ls`, `export A=1`, `ls 'a`, `ls \`,
	"ls # \\\nrm x", "ls # note", "ls\r", "ls \x00", "ls \u202e", "ls \xff", "ls " + strings.Repeat("a", maxCommand),
	`bash -lc 'rm x'`, `bash -lc 'ls; rm x'`, `bash -lc "ls $A"`, `bash -lc 'ls $A'`, `bash -lc ls x`, `bash -ic ls`, `bash ls`, `bash -lc ''`, `bash -c ls\ *`,
	`./bash -c ls`, `/tmp/bin/bash -c ls`, `/bin/../tmp/sh -c ls`, `python -c ls`, `bash -c ls > x`, `BASH_ENV=x bash -c ls`,
}

func testList(t testing.TB) AllowList {
	list, err := NewAllowList([]string{"git status", "go test", "ls"})
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestMatch(t *testing.T) {
	list := testList(t)
	for _, command := range allowed {
		if !list.Match(command) || (AllowList{}).Match(command) {
			t.Errorf("%q should pass with the list, and only with it", command)
		}
	}
	for _, command := range asked {
		if list.Match(command) {
			t.Errorf("%.80q should ask", command)
		}
	}
}

func TestBadEntries(t *testing.T) {
	for _, entry := range []string{"", "git *", "a; b", "a > b", "A=1 a", "$A", "~/bin/a", "a '"} {
		if _, err := NewAllowList([]string{"ls", entry}); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

// FuzzMatch gives whatever passes to real shells, where the listed programs
// only report their names, and any other makes the shell complain.
func FuzzMatch(f *testing.F) {
	for _, command := range append(allowed, asked...) {
		f.Add(command)
	}
	list, bin, dir := testList(f), f.TempDir(), f.TempDir()
	for name, body := range map[string]string{"ls": "", "git": `[ "$1" = status ] || echo "git $1" >&2`, "go": `[ "$1" = test ] || echo "go $1" >&2`} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			f.Fatal(err)
		}
	}
	f.Fuzz(func(t *testing.T, command string) {
		if !list.Match(command) {
			return
		}
		// A login shell would find the real programs, and a brace range can be endless.
		if commands, _ := parse(command); slices.ContainsFunc(commands, isShellWrapper) || strings.Count(command, "{") > 5 || strings.Contains(command, "{") && strings.Contains(command, "..") {
			return
		}
		for _, shell := range []string{"/bin/sh", "/bin/bash"} {
			cmd := exec.Command(shell, "-c", command)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin}
			out, _ := cmd.CombinedOutput()
			if written, _ := os.ReadDir(dir); len(out) > 0 || len(written) > 0 {
				t.Fatalf("%s: %q printed %q and wrote %v", shell, command, out, written)
			}
		}
	})
}
