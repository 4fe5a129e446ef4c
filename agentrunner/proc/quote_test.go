package proc

import (
	"os/exec"
	"strings"
	"testing"
)

func FuzzQuoting(f *testing.F) {
	for _, seed := range []string{"", "plain", "-n", "it's", "a b\n", `$(x) \ %s "`, "~", "a=b", "if", "\x00\xff\x01\x81", "é*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if len(data) > 8<<10 {
			t.Skip()
		}
		word := strings.ReplaceAll(data, "\x00", "")
		script := "printf '[%s]' " + Quote(word) + "; " + printfCommand([]byte(data))
		if out, err := exec.Command("/bin/sh", "-c", script).Output(); string(out) != "["+word+"]"+data {
			t.Errorf("%s printed %q, %v", script, out, err)
		}
	})
}

func TestWithExec(t *testing.T) {
	for script, want := range map[string]string{
		`claude --model x "$@"`: `exec claude --model x "$@"`,
		`'/my apps/claude' -p`:  `exec '/my apps/claude' -p`,
		`exit 3`:                `exit 3`,
		`$TOOL x`:               `$TOOL x`,
		`A=1 tool`:              `A=1 tool`,
		`a | b`:                 `a | b`,
		`a; b`:                  `a; b`,
		`! a`:                   `! a`,
		`a '`:                   `a '`,
	} {
		if got := withExec(script); got != want {
			t.Errorf("%s became %s, want %s", script, got, want)
		}
	}
}
