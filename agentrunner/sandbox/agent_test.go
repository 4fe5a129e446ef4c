//go:build linux

package sandbox

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestOnlyLoginSessionAndMemoryComeOut(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "ANTHROPIC_API_KEY=own", "OPENAI_API_KEY=SECRET")
	w.Agent = Known("claude", w.Place, environment(w.Env).get)
	memory := w.Agent.Memory
	w.outside(fmt.Sprintf(`mkdir -p ~/.claude/%s ~/.claude/projects/another ~/.codex; cd ~/.claude; echo '{"token":1}' >.credentials.json; echo {} >settings.json
		echo SECRET | tee projects/another/s.jsonl ~/.codex/auth.json history.jsonl; echo first >projects/s.jsonl; echo old >%[1]s/old.md
		echo '{"account":"me","projects":{"/another":"SECRET"}}' >~/.claude.json`, memory))
	w.Agent = Known("claude", w.Place, environment(w.Env).get)
	session := func(name string) Locator {
		return func(getenv func(string) string) (string, error) {
			return filepath.Join(getenv("HOME"), ".claude/projects", name), nil
		}
	}
	b := w.open()
	w.must(b.SessionIn(session("s.jsonl")))
	w.equal(w.in(b, fmt.Sprintf(`cd ~/.claude; { env; grep -rsI . ~; } | grep SECRET || true; echo $ANTHROPIC_API_KEY; cat .claude.json .credentials.json %s/old.md
		fails 'echo x >settings.json'; echo '{"token":2}' >new; mv new .credentials.json; echo second >>projects/s.jsonl; echo new >%[1]s/new.md
		echo planted | tee CLAUDE.md .claude.json %[1]s/run.sh >/dev/null; ln -s ~/.ssh/key %[1]s/link.md; ln -s ~/.ssh/key projects/link.jsonl`, memory)),
		"own\n"+`{"account":"me"}{"token":1}`+"\nold")
	w.must(b.SessionOut(session("s.jsonl")))
	for _, name := range []string{"link.jsonl", "../history.jsonl", "../CLAUDE.md"} {
		if b.SessionOut(session(name)) == nil {
			t.Errorf("%s passed for a session", name)
		}
	}
	w.must(b.Collect(t.Context()))
	w.equal(w.outside(`cd ~/.claude; cat .credentials.json projects/s.jsonl; ls . `+memory), `{"token":2}`+"\nfirst\nsecond\n.:\nhistory.jsonl\nprojects\nsettings.json\n\n"+memory+":\nnew.md\nold.md")

	// It cannot sign the user out, and a sign-in outside wins.
	w.in(b, `echo {} >~/.claude/.credentials.json`)
	w.must(b.Close())
	w.equal(w.outside(`cat ~/.claude/.credentials.json; echo '{"token":3}' >~/.claude/.credentials.json`), `{"token":2}`)
	w.equal(w.inside(`cat ~/.claude/.credentials.json; fails 'cat ~/.claude/CLAUDE.md'`), `{"token":3}`)
	w.Agent = Agent{}
	w.equal(w.inside(`fails 'cat ~/.claude/.credentials.json'`), "")
}
