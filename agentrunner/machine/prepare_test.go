package machine

import (
	"os"
	"path/filepath"
	"testing"

	"operator/store"
	"operator/store/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestAPlaybooksModelHoldsUnlessThePersonChose(t *testing.T) {
	dir := t.TempDir()
	st, err := store.Open(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	m, err := New(st, Config{ConfigDir: dir, DefaultDir: dir, DefaultTool: "demo"})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(m.playbookDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ written, tool, model, want string }{
		{"claude-code/sonnet-4-6", "", "", "claude claude-sonnet-4-6"},
		{"claude-code/sonnet-4-6", "claude", "", "claude claude-sonnet-4-6"},
		{"claude-code/sonnet-4-6", "", "opus", "claude opus"},
		{"claude-code/sonnet-4-6", "codex", "", "codex "},
		{"claude_code/opus-4-7-high", "", "", "claude claude-opus-4-7"},
		{"codex/gpt-5.1-codex-max", "", "", "codex gpt-5.1-codex-max"},
		{"Gemini-Code", "", "", "gemini "},
		{"vendor/small", "", "", "demo vendor/small"},
	} {
		if err := os.WriteFile(filepath.Join(m.playbookDir(), "a.playbook.yaml"), []byte("prompt: x\nmax-ops: 3\nmodel: "+c.written), 0o600); err != nil {
			t.Fatal(err)
		}
		run, err := m.Prepare(t.Context(), store.CheckedRun{NewRun: store.NewRun{Kind: store.KindPlay, Playbook: "a", Tool: c.tool, Model: c.model}})
		if err != nil {
			t.Fatal(err)
		}
		if tool, _ := m.Tool(run.Tool); run.Tool+" "+tool.ResolveModel(run.Model) != c.want || run.MaxOps != 3 {
			t.Errorf("%+v gave %+v", c, run.NewRun)
		}
	}
}
