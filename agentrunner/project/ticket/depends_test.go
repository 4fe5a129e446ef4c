package ticket

import (
	"strings"
	"testing"
)

func TestDependsOnIsReadHoweverItIsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"depends_on: [A-1, 'b c.md']":                      "A-1|b c.md",
		"depends_on: A-1,b c.md, # both":                   "A-1|b c.md",
		`Depends-On: "A-1, b c.md"`:                        "A-1|b c.md",
		"depends_on:\n  - A-1 # first\n  - \"b c.md\"":     "A-1|b c.md",
		"depends_on:\n- A-1\n# and\n- b c.md\ntags:\n- x":  "A-1|b c.md",
		"depends_on: [\n  A-1,\n  b c.md\n]":               "A-1|b c.md",
		"depends on: A-1\nid: 3\ndependsOn: [A-1, b c.md]": "A-1|b c.md",
		"depends_on: [007, #12]":                           "007|#12",
		"depends_on: []":                                   "",
		"depends_on: # none yet":                           "",
		"owner:\n  depends_on: x":                          "",
	} {
		if got := parse("a.md", []byte("---\n"+typed+"\n---\nBody")); strings.Join(got.DependsOn, "|") != want || got.Problem != "" {
			t.Errorf("%q depends on %q (%s)", typed, got.DependsOn, got.Problem)
		}
	}
}

func TestDependenciesAreResolvedOrExplained(t *testing.T) {
	project := t.TempDir()
	put(t, project, Completed, "done.md", "---\nid: OLD-1\ndepends_on: [gone, fine]\n---\nx")
	for name, front := range map[string]string{
		"fine": "depends_on: old-1, .tickets/queue/twin1.md, TWIN2", "twin1": "id: T", "twin2": "id: T", "vague": "depends_on: T", "lost": "depends_on: nobody",
		"self": "depends_on: self", "a": "depends_on: b", "b": "depends_on: a.md", "behind": "depends_on: a",
	} {
		put(t, project, Queue, name+".md", "---\n"+front+"\n---\nx")
	}
	tickets, err := Scan(project)
	check(t, err)
	problems := map[string]string{"vague.md": "twin2.md", "lost.md": `"nobody", which is neither`, "self.md": "self.md → self.md", "a.md": "a.md → b.md", "b.md": "b.md → a.md"}
	for _, got := range tickets {
		if want := problems[got.Name]; !strings.Contains(got.Problem, want) || want == "" && got.Problem != "" {
			t.Errorf("the problem of %s is %q, want %q", got.Name, got.Problem, want)
		}
		if names := strings.Join(got.DependsOn, " "); got.Name == "fine.md" && names != "done.md twin1.md twin2.md" {
			t.Errorf("fine.md depends on %s", names)
		}
	}
}
