package wire

import (
	"context"
	"encoding/json"
	"os"
	"testing"

	"operator/agentrunner/driver/drivertest"
)

func TestCardsShowWhatWillHappen(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ what, got, want string }{
		{"an edit", Diff("/app/", "/app/a.txt", new("one\n"), new("two\n")), "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n"},
		{"a new empty file", Diff("/app", "/app/a.txt", nil, new("")), "--- /dev/null\n+++ b/a.txt\n"},
		{"a deleted empty file", Diff("/app", "a.txt", new(""), nil), "--- a/a.txt\n+++ /dev/null\n"},
		{"a file beside the project", DiffName("b/", "/app", "/apple/a.txt"), "/apple/a.txt"},
		{"a name that poses as a diff", DiffName("b/", "/app", "/app/a\n+b"), `"b/a\n+b"`},
		{"a path through a link", Abs("/app/", "link/../a.txt"), "/app/link/../a.txt"},
		{"an absolute path", Abs("/app", "/a.txt"), "/a.txt"},
		{"the rest of an input", Rest(json.RawMessage(`{"command":"ls","id":9007199254740993,"to":"<a>\nid: 1","with":[{"a":"","b":null},2]}`), "command"),
			"id: 9007199254740993\nto:\n  <a>\n  id: 1\nwith:\n  - a: \"\"\n    b: null\n  - 2"},
		{"an input that is all shown", Rest(json.RawMessage(`{"command":"ls"}`), "command"), ""},
		{"an input that is no object", Rest(json.RawMessage(`["ls"]`), "command"), `["ls"]`},
	} {
		drivertest.Equal(t, c.what, c.got, c.want)
	}
}

func TestAPIErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	const body = `{"error": {"message": "Not today."}}`
	for status, want := range map[int]string{
		401: "mine is not logged in (Not today); run `mine login`, then retry",
		429: "mine hit a rate limit (Not today); wait",
		503: "mine's model API is failing (Not today); retry later",
		0:   "mine failed: Not today",
	} {
		drivertest.Contains(t, APIError("mine", "run `mine login`", status, body), want)
	}
	drivertest.Equal(t, "the notice", Retry("Overloaded.\n", "1/10").Text, "The model API failed (Overloaded). Retrying (1/10).")
}

func TestFilesAreReadOnlyInsideTheProject(t *testing.T) {
	t.Parallel()
	var missingNote, outsideNote string
	var present, missing, outside *string
	agent := drivertest.New(t, talk(func(ctx context.Context, c *Conn) error {
		present, _ = Replaced(ctx, c.host, "GUIDE.md")
		missing, missingNote = Replaced(ctx, c.host, "ABSENT.md")
		outside, outsideNote = Replaced(ctx, c.host, "LINK.md")
		return nil
	}), "mine", "cat")
	agent.Write("GUIDE.md", "Paint it green.")
	agent.Write(agent.Home+"/private [1]/notes.md", "for the user alone")
	target := Find(agent.Home+"/private [1]", "*.md")
	if err := os.Symlink(target, agent.Path("LINK.md")); err != nil {
		t.Fatal(err)
	}
	agent.Run("")

	drivertest.Equal(t, "the texts replaced", []*string{present, missing, outside}, []*string{new("Paint it green."), nil, nil})
	drivertest.Equal(t, "the note for a new file", missingNote, "")
	drivertest.Contains(t, outsideNote, "which Operator cannot show")
}
