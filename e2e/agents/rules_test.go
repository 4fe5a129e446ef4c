package agents

import (
	"fmt"
	"strings"

	"operator/store"
	"operator/store/transcript"
)

// feature is a day's ordinary work on Claude Code, with the spellings that models use.
func feature(u *user) []string {
	read := func(name string) string { return fmt.Sprintf(`call: Read {"file_path": %q}`, u.path(name)) }
	change := func(name, old, text string) string {
		return fmt.Sprintf(`call: Edit {"file_path": %q, "old_string": %q, "new_string": %q}`, u.path(name), old, text)
	}
	return []string{
		"run: git status", "run: git log --oneline -5", "run: ls -la", read("Makefile"), `call: Grep {"pattern": "greet"}`, "run: grep -rn greet src",
		read("src/greet.sh"), "run: make test", change("src/greet.sh", "hello", "hello, $1"), "write: src/greet_test.txt hello, Ada",
		"run: make test 2>&1 | tail -5", "run: cat src/greet_test.txt", read("README.md"), change("README.md", "Greets.", "Greets by name."),
		"run: CI=1 make test", "run: cd src && ls", "write: docs/greet.md It takes a name.", "run: make test >/dev/null && echo fine", "run: git diff",
		"run: git diff --stat", "run: make test 2>&1 | grep -c passed", "run: git add -A", "run: git status --short",
		`call: Bash {"command": "git commit -m \"$(cat <<'EOF'\nGreet by name\n\nIt's friendlier.\nEOF\n)\""}`, "run: git log --oneline -1",
	}
}

func needsFewCardsForAFeature(u *user) {
	u.write("Makefile", "test:\n\t@sh src/greet.sh Ada && echo passed\n")
	u.write("src/greet.sh", "# greet\necho hello\n")
	u.write("README.md", "Greets.\n")
	u.write(".gitignore", ".env\n")
	u.write(".env", "KEY=secret\n")
	u.write(".claude/settings.json", `{"permissions": {"deny": ["Read(./.env)"]}}`)
	u.commit()
	u.operator("project", "rules", "add", "set:read-only")
	r := u.start(lines(feature(u)...), "permissions", "edits")
	var cards []string
	for state := r.rest(); len(state.Requests) > 0; state = r.rest() {
		cards = append(cards, strings.Join(state.Requests[0].Ask.Rules, ", "))
		r.card().allow("remember", "project")
	}
	r.ends(store.Completed)
	equal(u, "the cards", strings.Join(cards, "; "), "make test; git add; git commit")
	results := r.items(transcript.EventResult)
	contains(u, results[len(results)-1].Text, "Greet by name")
	for _, result := range results {
		if result.Failed {
			u.Errorf("%s failed: %s", result.Call.Target, result.Text)
		}
	}
	equal(u, "the calls", len(results), len(feature(u)))
}

func followsRules(u *user) {
	u.operator("project", "rules", "add", "touch", "edit:notes/")
	u.operator("project", "rules", "add", "--refuse", "mkdir")
	r := u.start(lines("run: touch a 2>&1", "write: notes/b.txt b", "run: mkdir c"))
	r.ends(store.Completed)
	u.wantFile("notes/b.txt", "b\n")
	u.wantNoFile("c")
	var by []string
	for _, item := range r.items(transcript.EventRequest) {
		by = append(by, item.Request.DecidedBy)
	}
	equal(u, "who decided", strings.Join(by, "; "), "rule touch; rule edit:notes/; rule mkdir")
}
