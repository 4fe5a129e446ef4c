package session

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/claude"
	"operator/agentrunner/machine"
	"operator/store"
)

func TestListingAmongThousandsOfSessions(t *testing.T) {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	for name, value := range map[string]string{"HOME": home, "CLAUDE_CONFIG_DIR": "", "CODEX_HOME": "", "GEMINI_CLI_HOME": ""} {
		t.Setenv(name, value)
	}
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	project, tree := filepath.Join(home, "shop"), filepath.Join(home, "tree")
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q shop && cd shop && git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m Test && git worktree add -q ../tree")
	git.Dir = home
	must(git.Run())
	when := time.Now().Add(-time.Hour)
	save := func(path, text string, size int64) {
		must(os.MkdirAll(filepath.Dir(path), 0o700))
		must(os.WriteFile(path, []byte(text), 0o600))
		must(os.Truncate(path, max(size, int64(len(text)))))
		when = when.Add(time.Second)
		must(os.Chtimes(path, when, when))
	}
	ofClaude := func(dir, prompt string, size int64) string {
		id := uuid.NewString()
		save(filepath.Join(home, ".claude", "projects", regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(dir, "-"), id+".jsonl"),
			fmt.Sprintf("\uFEFF{\"type\":\"user\",\"cwd\":%q,\"message\":{\"content\":%q}}\r\n{broken\n", dir, prompt), size)
		return id
	}
	for range 1000 {
		ofClaude(project, "old", 0)
		save(filepath.Join(home, ".codex", "sessions", "2026", "01", "01", "rollout-"+uuid.NewString()+".jsonl"),
			fmt.Sprintf(`{"type":"session_meta","payload":{"id":%q,"cwd":"/elsewhere"}}`+"\n", uuid.NewString()), 0)
	}
	huge := ofClaude(filepath.Join(project, "web"), "in a folder", 1<<40)
	ofClaude(tree, "in a worktree", 0)
	ofClaude(project+"-two", "in a neighbour", 0)
	ofClaude(project, "", 0)

	m, err := machine.New(nil, machine.Config{ConfigDir: home})
	must(err)
	began := time.Now()
	list, err := Importer{m}.List(t.Context(), store.Place{Dir: project})
	must(err)
	t.Log("listed in", time.Since(began))
	if s := list.Sessions; len(s) != maxListed || !list.More || s[0].Title != "in a worktree" || s[1].Title != "in a folder" || s[2].Title != "old" {
		t.Errorf("the list is %+v", list)
	}
	for id, want := range map[string]store.Code{huge: store.TooLarge, "../x": store.NotFound, "": store.Invalid, "a": store.Invalid} {
		if _, err := (Importer{m}).Import(t.Context(), store.ImportJob{Session: id}); store.CodeOf(err) != want {
			t.Errorf("importing %q: %v", id, err)
		}
	}

	tool, err := m.Tool("claude")
	must(err)
	const remote = `ssh -t me@gpu 'cd '\''/srv/a $b'\'' && claude --resume 1'`
	if got := terminalCommand(tool, claude.Driver{}, driver.Spec{Dir: "/srv/a $b", Session: driver.Saved{ID: "1"}}, "me@gpu"); got != remote {
		t.Errorf("the command for a host is %s", got)
	}
}
