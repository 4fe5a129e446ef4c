package rule

import "testing"

func TestRulesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		` make  "test" `: "make test", "npm run test:*": "npm run test", "go test *": "go test", `grep 'a b'`: `grep 'a b'`, "python -m pytest": "python -m pytest",
		"bash scripts/ci.sh": "bash scripts/ci.sh", "Edit: ./src//": "edit:src/", "edit:**/*.md": "edit:**/*.md", "fetch:https://Go.dev/": "fetch:go.dev",
		"mcp:docs/*": "mcp:docs", "set:read-only": "set:read-only",
	} {
		r, err := Parse(Allow, Command, text)
		if again, _ := Parse(Allow, Command, r.String()); err != nil || r.String() != want || again != r {
			t.Errorf("%q: got %q, %v", text, r, err)
		}
	}
	if r, err := Parse(Allow, Edit, "docs/"); err != nil || r.Kind != Edit {
		t.Errorf("on an edit's card: got %+v, %v", r, err)
	}
}

func TestNoGrantIsOfAnything(t *testing.T) {
	for _, text := range []string{"*", "make", "make -j4", "git", "npm run", "git -C x status", "bash", "bash -c", "/usr/bin/python3.12", "python -c", "python -m", "node -e x",
		"sudo make test", "env", "xargs rm", "npx", "npx node", "uv run python", "uv run --with requests python", "docker exec app sh", "docker compose exec -T app bash", "ipython",
		"docker compose -f dev.yml exec app sh", "kubectl -n prod exec pod -- sh -c", "uv run --frozen python -c x",
		"edit:/", "edit:~/", "edit:/**"} {
		if r, err := Parse(Allow, Command, text); err == nil {
			t.Errorf("%q is granted as %q", text, r)
		}
		if _, err := Parse(Refuse, Command, text); err != nil {
			t.Errorf("%q cannot be refused: %v", text, err)
		}
	}
	for _, text := range []string{"", "a; b", "a > b", "A=1 a", "$A", "a '", "a\u202eb", "edit:../x", "edit:[", "fetch:go.dev/doc", "mcp:/x", "read:x", "set:all"} {
		if r, err := Parse(Refuse, Command, text); err == nil {
			t.Errorf("%q is read as %q", text, r)
		}
	}
}
