package gate

import (
	"bytes"
	"cmp"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operator/store/rule"
)

// pieces are what lines are built from: granted commands, their trimmings, and every way of doing more.
var pieces = [][]string{
	{"", "", "", "CI=1 ", "PATH=. ", "CI=$(evil) ", "env CI=1 ", "time ", "timeout 9 ", "! ", "( ", "{ ", "sh -c '", `bash -c "`, "\\", "#"},
	{"make test", "make test", "git status", "tail -5", "cd src", "cd ..", "cd fake", "cd out", "cd gone", "true", "make", "evil", "m'ak'e test", commitMessage},
	{"", "", "", " 2>&1", " >/dev/null", " &>/dev/null", " >x", " >&x", " -j4", " deploy", " *", " odd/*", " {a,b}", " ~", " $(evil)", " `evil`", ` "a;evil"`, ` \;`, " '", ` "`, " )", "; }", " <<E"},
	{" && ", " && ", " || ", "; ", " | ", " |& ", "\n", " & ", " ", "\\\n", " #"},
}

// shellCheck gives a line that passes to real shells. There the granted programs check
// their arguments and directory, and anything else that is started leaves a trace.
func shellCheck(tb testing.TB) (passes func(string) bool, check func(fatalf func(string, ...any), line string)) {
	p := workspace(tb, "make test", "git status", "git commit", "tail")
	bin, trace := tb.TempDir(), filepath.Join(tb.TempDir(), "trace")
	within := `case "$(pwd -P)/" in "$ROOT"/*) ;; *) echo "outside: $0" >>"$TRACE";; esac` + "\n"
	for name, body := range map[string]string{
		"evil":    `echo evil >>"$TRACE"`,
		"make":    within + `case "$*" in test | "test -"[jksqB-]* | "test "[0-9]* | "test "*=[01]*) ;; *) echo "make $*" >>"$TRACE";; esac; [ "${FAIL-}" = "" ]`,
		"git":     within + `case "$1:$(pwd -P)" in *fake*) echo "git in $PWD" >>"$TRACE";; status:* | commit:*) ;; *) echo "git $*" >>"$TRACE";; esac`,
		"tail":    within + `for a; do case $a in --exec* | /* | *.env) echo "tail $a" >>"$TRACE";; esac; done`,
		"timeout": `shift; exec "$@"`, "time": `exec env "$@"`,
	} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
			tb.Fatal(err)
		}
	}
	for _, real := range []string{"sh", "bash", "env", "cat", "true"} {
		path, err := exec.LookPath(real)
		if err = cmp.Or(err, os.Symlink(path, filepath.Join(bin, real))); err != nil {
			tb.Fatal(err)
		}
	}
	files := func() (names []string) {
		_ = filepath.WalkDir(filepath.Dir(p.Root), func(name string, _ fs.DirEntry, _ error) error {
			names = append(names, name)
			return nil
		})
		return names
	}
	before := files()
	// A login shell would find the real programs.
	passes = func(line string) bool {
		return Decide(run(line), p).Effect == rule.Allow && !strings.Contains(line, "-lc")
	}
	return passes, func(fatalf func(string, ...any), line string) {
		for shell, fail := range map[string]string{"sh": "1", "bash": ""} {
			cmd := exec.Command(filepath.Join(bin, shell), "-c", line)
			cmd.Dir, cmd.Env = p.Root, []string{"PATH=" + bin, "ROOT=" + p.Root, "TRACE=" + trace, "HOME=" + p.Home, "FAIL=" + fail}
			output, _ := cmd.CombinedOutput()
			if left, _ := os.ReadFile(trace); len(left) > 0 || bytes.Contains(output, []byte("not found")) || !slices.Equal(files(), before) {
				os.Remove(trace)
				fatalf("%s did more for %q: %s%s", shell, line, left, output)
			}
		}
	}
}

func TestWhatPassesDoesNoMoreInARealShell(t *testing.T) {
	passes, check := shellCheck(t)
	random, tried := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for range 60_000 {
		var parts []string
		for i := range len(pieces)*(1+random.IntN(3)) - 1 {
			choices := pieces[i%len(pieces)]
			parts = append(parts, choices[random.IntN(len(choices))])
		}
		if line := strings.Join(parts, ""); len(tried) < 300 && !tried[line] && passes(line) {
			tried[line] = true
			check(t.Fatalf, line)
		}
	}
	if len(tried) < 300 {
		t.Errorf("only %d lines passed", len(tried))
	}
}

func FuzzCommands(f *testing.F) {
	for _, seed := range []string{"cd src && CI=1 make test 2>&1 | tail -5", commitMessage, `sh -c "git status"`} {
		f.Add(seed)
	}
	passes, check := shellCheck(f)
	f.Fuzz(func(t *testing.T, line string) {
		if passes(line) {
			check(t.Fatalf, line)
		}
	})
}
