package catalog

import (
	"os/exec"
	"testing"
)

// The shell itself says what the program gets.
func TestGetenvAgreesWithTheShell(t *testing.T) {
	t.Setenv("HOME", "/home/a b")
	t.Setenv("ACCOUNT", "inherited")
	for _, before := range []string{
		"", "env ACCOUNT=/x", "ACCOUNT=~/x", `/usr/bin/env A=1 "ACCOUNT=$HOME/it's"`, `D=/d ACCOUNT="$D/x" env B=1`,
		"env -u ACCOUNT", "env -i PATH=/usr/bin:/bin", "export ACCOUNT=~/x; exec", "ACCOUNT=/x && cd / &&", "unset ACCOUNT; ACCOUNT=/x;",
		"ACCOUNT=/x true;", `D=/d; nice env ACCOUNT="${D}/x"`, "ACCOUNT=", `env ACCOUNT="${NONE:-/y}"`,
	} {
		template := before + " printenv ACCOUNT"
		want, _ := exec.CommandContext(t.Context(), "/bin/sh", "-c", `printf %s "$(`+template+`)"`).Output()
		if got := newTool(config{ToolName: "printenv", Template: template}, "").Getenv("ACCOUNT"); got != string(want) {
			t.Errorf("%s: got %q, want %q", template, got, want)
		}
	}
}
