package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// isolate gives the test a HOME, which is also its whole PATH.
func isolate(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PATH", home)
	return home
}

const anyTemplate = `"command_template": "mine"`

func TestDetectionModes(t *testing.T) {
	for _, c := range []struct {
		mode, health string
		installed    bool
		reason       string
	}{
		{"which", "", true, ""},
		{"which", "", false, "mine is not on PATH; install it or set [llm.mine] path (looked in /"},
		{"which", "mine", true, ""},
		{"which", "echo no licence; exit 3", true, "exit status 3: no licence"},
		{"which", "true", false, "not on PATH"},
		{"always", "", true, "no health_command"},
		{"always", "true", false, ""},
		{"always", "false", true, "`false` failed"},
	} {
		home := isolate(t)
		if c.installed {
			write(t, home+"/mine", "#!/bin/sh\n")
		}
		tool := loadOne(t, fmt.Sprintf(anyTemplate+`, "detection": {"mode": %q, "health_command": %q}`, c.mode, c.health), "")
		err, h := tool.Ready(t.Context()), tool.Check(t.Context())
		if h.Healthy != (c.reason == "") || h.Healthy != (err == nil) || !strings.Contains(h.Reason, c.reason) || err != nil && err.Error() != h.Reason {
			t.Errorf("%+v: got %+v, %v", c, h, err)
		}
	}
}

func TestPathsAndVersions(t *testing.T) {
	home := isolate(t)
	write(t, home+"/mine", "#!/bin/sh\necho mine v1.9.3 in $PWD")
	write(t, home+"/other", "#!/bin/sh\necho 1.10.0-beta >&2")
	const versioned = anyTemplate + `, "version_command": "mine -v", "min_version": "1.10"`
	for _, c := range []struct{ keys, path, wantPath, version, says string }{
		{versioned, "", "/mine", "1.9.3", "1.9.3 is older than 1.10"},
		{versioned, "~/other", "/other", "1.10.0", ""},
		{anyTemplate, "/Applications/Mine.app", "/mine", "", "needs the command-line tool"},
		{anyTemplate, "~/gone", "", "", "gone is not an executable file"},
		{anyTemplate + `, "version_command": "false"`, "", "/mine", "", "version is unknown"},
		{anyTemplate + `, "version_command": "pwd"`, "", "/mine", "/", ""},
		{`"command_template": "other", "detection": {"program": "~/other"}`, "", "/other", "", ""},
		{`"command_template": "~/opt/mine go"`, "", "", "", home + "/opt/mine is not"},
	} {
		h := loadOne(t, c.keys, c.path).Check(t.Context())
		says := h.Warning + h.Reason
		if strings.TrimPrefix(h.Path, home) != c.wantPath || h.Healthy != (c.wantPath != "") || h.Version != c.version || !strings.Contains(says, c.says) || c.says == "" && says != "" {
			t.Errorf("%+v: got %+v", c, h)
		}
	}
}

func TestReadyRemembersOnlySuccess(t *testing.T) {
	home := isolate(t)
	tool := loadOne(t, anyTemplate+`, "version_command": "echo version >>~/log",
		"detection": {"mode": "always", "health_command": "echo health >>~/log; /bin/sleep 0.1; test -e ~/up"}`, "")
	if tool.Ready(t.Context()) == nil {
		t.Fatal("ready while down")
	}
	write(t, home+"/up", "")
	var launches sync.WaitGroup
	for range 10 {
		launches.Go(func() {
			if err := errors.Join(tool.Ready(t.Context()), tool.Ready(t.Context())); err != nil {
				t.Error(err)
			}
		})
	}
	launches.Wait()
	if log := string(must(os.ReadFile(home + "/log"))); log != "health\nhealth\n" {
		t.Errorf("ran %q", log)
	}
	os.Remove(home + "/up")
	if tool.Check(t.Context()).Healthy || tool.Ready(t.Context()) == nil {
		t.Error("still ready after a failed check")
	}
}

func TestAHangingCheckEnds(t *testing.T) {
	isolate(t)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := loadOne(t, anyTemplate, "").run(ctx, "while :; do echo flood; done"); !strings.Contains(fmt.Sprint(err), "did not finish in time") {
		t.Errorf("got %v", err)
	}
}

func TestLogin(t *testing.T) {
	isolate(t)
	for keys, want := range map[string]string{
		"":                          "false <nil>",
		`, "login_command": "true"`: "true <nil>",
		`, "login_command": "false", "login_hint": "mine login"`: "true mine is not logged in; run `mine login`",
		`, "login_command": "mine whoami"`:                       "true `mine whoami` failed: exit status 127",
	} {
		if got := fmt.Sprint(loadOne(t, anyTemplate+keys, "").Login(t.Context())); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", keys, got)
		}
	}
}
