package ticket

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"operator/agentrunner/textfile"
)

const clean = "---\nid: 007\nstatus: queued\npriority: P1-high\nowner: {team: web}\n---\n\n# Fix: café login\n\nstatus: not this one\n"

func wide(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

func swap(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

var typed = []string{
	clean,
	"\uFEFF" + swap("\n", "\r\n"),
	swap("\n", "\r"),
	"\n" + swap("---\n", "--- \n"),
	swap("P1-high", "p1"),
	swap("P1-high", "HIGH  # soon"),
	swap("P1-high", "P1 – High"),
	swap("P1-high", `"1"`, "007", "'007'", "queued", `"queued" # for now`),
	swap("priority: ", "Priority :\t"),
	swap("# Fix: café login", "\x1b[31m# Fix: café login\x1b[0m"),
	swap("status: ", "status:\u00a0"),
	swap("id:", "due date: soon\nid\u00a0:"),
	swap("é", "e\u0301"),
	swap("# Fix: café login", "Text first.", "owner", "title: Fix: café login\nowner"),
	swap("# Fix: café login", "Text first.", "owner", "title: >\n  Fix: café\n  login\nowner"),
	swap("owner: {team: web}", "owner:\n  priority: low\n  status: away\nnotes: |\n  ---\ntags:\n- a"),
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, project, folder, name, text string) string {
	t.Helper()
	file := filepath.Join(project, pathOf(folder, name))
	check(t, os.MkdirAll(filepath.Dir(file), 0o755))
	check(t, os.WriteFile(file, []byte(text), 0o640))
	return file
}

func TestTypedTicketsReadAndMoveLikeCleanOnes(t *testing.T) {
	const name = "20260102-0304-fix-my-app-größe.md"
	for i, text := range append(typed, clean) {
		moved := strings.Replace(text, "queued", "in-progress", 1)
		if i == len(typed) {
			text, moved = wide(text), wide(moved)
		}
		project := t.TempDir()
		put(t, project, Queue, name, text)
		for range 2 {
			check(t, Move(project, name, InProgress))
		}
		got, err := Read(project, name)
		want := Ticket{name, InProgress, "007", "FIX", "Fix: café login", 1, time.Date(2026, 1, 2, 3, 4, 0, 0, time.Local), got.Text, "", nil, ""}
		if err != nil || !reflect.DeepEqual(got, want) || !strings.HasPrefix(got.Text, "---") || strings.Contains(got.Text, "\r") {
			t.Errorf("%q read as %+v, %v", text, got, err)
		}
		if data, _ := os.ReadFile(filepath.Join(project, pathOf(InProgress, name))); string(data) != moved {
			t.Errorf("%q became %q", text, data)
		}
	}
}

func TestScanOrdersAndHidesNothing(t *testing.T) {
	project := t.TempDir()
	if tickets, err := Scan(project); tickets != nil || err != nil {
		t.Fatalf("a project without tickets gave %v, %v", tickets, err)
	}
	for name, text := range map[string]string{
		"20260102-0000-INV-a-b.md": "Why slow?", "20260101-0000-update-docs.MD": "---\nA rule: first", "plain.md": "---\npriority: P0\n---\nNow",
		"x1.md": "---\npriority: P1-low\n---\nx", "x2.md": "caf\xe9", "x3.md": " \n", "x4.txt": "x", "x5.md": "---\nid: 1\nx",
		"x6.md": strings.Repeat("x", textfile.MaxBytes+1), "x7.md": "x", ".gitkeep": "", "plain.md~": "x",
	} {
		check(t, os.Chtimes(put(t, project, Queue, name, text), time.Time{}, time.Unix(2e9, 0)))
	}
	put(t, project, Completed, "x7.md", "Done")
	check(t, os.Symlink("plain.md", filepath.Join(project, pathOf(Queue, "x8.md"))))
	check(t, syscall.Mkfifo(filepath.Join(project, pathOf(Queue, "x9.md")), 0o600))

	tickets, err := Scan(project)
	check(t, err)
	problems := map[string]string{"x1.md": "priority", "x2.md": "UTF-8", "x3.md": "no text", "x4.txt": "Markdown", "x5.md": "not closed",
		"x6.md": "1 MiB", "x7.md": "rename one", "x8.md": "regular", "x9.md": "regular"}
	var usable []string
	for _, ticket := range tickets {
		if ticket.Problem == "" {
			usable = append(usable, fmt.Sprint(ticket.Type, " ", ticket.Title, " ", ticket.Paired()))
		} else if strings.Contains(ticket.Problem, problems[ticket.Name]) {
			delete(problems, ticket.Name)
		}
	}
	if want := []string{"TASK Now false", "TASK A rule: first false", "INV Why slow? true", "TASK Done false"}; !slices.Equal(usable, want) || len(problems) > 0 || len(tickets) != 13 {
		t.Errorf("%d tickets; usable: %q; not reported: %v", len(tickets), usable, problems)
	}
}

func TestMove(t *testing.T) {
	project, outside := t.TempDir(), t.TempDir()
	halfMoved := put(t, project, Completed, "a.md", clean)
	check(t, os.Chtimes(halfMoved, time.Time{}, time.Unix(1e9, 0)))
	check(t, Move(project, "a.md", Completed))
	info, err := os.Stat(halfMoved)
	if data, _ := os.ReadFile(halfMoved); err != nil || string(data) != swap("queued", "completed") || info.ModTime().Unix() != 1e9 || info.Mode().Perm() != 0o640 {
		t.Errorf("got %q, %v, %v", data, info, err)
	}

	put(t, project, Queue, "a.md", "another")
	if err := Move(project, "a.md", Completed); err == nil || !strings.Contains(err.Error(), "rename one") {
		t.Errorf("moving onto another ticket gave %v", err)
	}
	if err := Move(project, "../queue/a.md", Completed); !errors.Is(err, ErrNotFound) {
		t.Errorf("a path gave %v", err)
	}
	put(t, project, Queue, "b.md", "text")
	check(t, os.Symlink(outside, filepath.Join(project, pathOf(InProgress, ""))))
	err = Move(project, "b.md", InProgress)
	if escaped, _ := os.ReadDir(outside); err == nil || len(escaped) > 0 {
		t.Errorf("moving through a symlink gave %v, %v", escaped, err)
	}
}

func TestAFolderThatIsALinkWithinTheProject(t *testing.T) {
	project := t.TempDir()
	put(t, project, "../backlog", "one.md", "# One")
	check(t, RefuseLinks(project))
	check(t, os.MkdirAll(filepath.Join(project, topFolder), 0o700))
	check(t, os.Symlink("../backlog", filepath.Join(project, pathOf(Queue, ""))))
	if tickets, err := Scan(project); err != nil || len(tickets) != 1 || RefuseLinks(project) == nil {
		t.Errorf("got %v, %v, %v", tickets, err, RefuseLinks(project))
	}
}

func TestNew(t *testing.T) {
	project := filepath.Join(t.TempDir(), "My App")
	check(t, os.Mkdir(project, 0o755))
	draft := Draft{Type: "feat", Title: "../Größe:\nändern", Body: "a\r\nb", Priority: "low", At: time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local)}
	const want = "20260102-0304-FEAT-my-app-größe-ändern.md"
	var wg sync.WaitGroup
	for range 5 {
		wg.Go(func() {
			if name, err := New(project, draft); name != want || errors.Join(err, Move(project, name, Completed)) != nil {
				t.Errorf("got %q, %v", name, err)
			}
		})
	}
	wg.Wait()
	draft.Body = "different"
	second, err := New(project, draft)
	check(t, err)
	tickets, err := Scan(project)
	check(t, err)
	if len(tickets) != 2 || tickets[0].Name != second || tickets[1].Title != "../Größe: ändern" || tickets[1].Priority != 3 || !strings.HasSuffix(tickets[1].Text, "a\nb") {
		t.Errorf("got %+v", tickets)
	}
	for _, bad := range []Draft{{}, {Title: "x", Type: "epic"}, {Title: "x", Priority: "P9"}, {Title: "x\x00"}} {
		if _, err := New(project, bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestValuesThatYAMLWouldNotTakeForText(t *testing.T) {
	for typed, want := range map[string]string{
		"Fix: the thing": "Fix: the thing", "#12 crash": "#12 crash", "[WIP] login": "[WIP] login", "{a: b}": "{a: b}", "*bold* move": "*bold* move",
		"!important fix": "!important fix", "1.10": "1.10", `"a" and "b"`: `"a" and "b"`, `"C:\dir"`: `C:\dir`, "'it''s #1' # note": "it's #1",
		`"caf\u00e9"`: "café", "|\n  #12\n  crash": "#12 crash", "\n  two\n  lines": "two lines", "# none": "Body", "~": "Body",
	} {
		if got := parse("a.md", []byte("---\ntitle: "+typed+"\npriority: low\n---\nBody")); got.Title != want || got.Priority != 3 || got.Problem != "" {
			t.Errorf("%q read as %+v", typed, got)
		}
	}
}

func TestTypeComesFromNameKeyOrID(t *testing.T) {
	for _, c := range [][3]string{
		{"INV-001-api-slow-login.md", "", "INV"}, {"spike_cache.md", "", "SPIKE"}, {"[Spike] cache.md", "", "SPIKE"}, {"INV7.md", "", "INV"},
		{"2026-01-02-inv-slow.md", "", "INV"}, {"20260102-030405-SPIKE-x.md", "", "SPIKE"}, {"api-INV-3.md", "", "INV"}, {"FEAT-2-login.md", "", "FEAT"},
		{"cache.md", "id: SPIKE-9", "SPIKE"}, {"fix-cache.md", "id: 'spike-9'", "SPIKE"}, {"INV-1.md", "id: TASK-1", "INV"},
		{"INV-1.md", "type: bug", "FIX"}, {"20260102-0304-FIX-shop-x.md", "id: INV-3", "FIX"},
		{"inventory.md", "id: 12", "TASK"}, {"handle-traffic-spike.md", "", "TASK"},
	} {
		if got := parse(c[0], []byte("---\nstatus: queued\n"+c[1]+"\n---\nx")).Type; got != c[2] {
			t.Errorf("%q is a %s", c, got)
		}
	}
}

func TestTicketsOfOneMinuteKeepTheirOrder(t *testing.T) {
	project, minute := t.TempDir(), time.Date(2026, 1, 2, 3, 4, 0, 0, time.Local)
	for i, title := range []string{"zebra", "mouse", "mouse", "apple"} { // the second mouse is a double click
		_, err := New(project, Draft{Title: title, At: minute.Add(time.Duration(i+1) * time.Millisecond)})
		check(t, err)
	}
	check(t, os.Chtimes(put(t, project, Queue, "20260102-0304-FIX-by-hand.md", "by hand"), time.Time{}, minute.Add(time.Second)))
	tickets, err := Scan(project)
	check(t, err)
	var titles []string
	for _, ticket := range tickets {
		titles = append(titles, ticket.Title)
	}
	if !slices.Equal(titles, []string{"zebra", "mouse", "apple", "by hand"}) {
		t.Errorf("got %q", titles)
	}
}

func TestReplaceAndDelete(t *testing.T) {
	project, edited := t.TempDir(), swap("login", "logout")
	windows := func(text string) string { return wide(strings.ReplaceAll(text, "\n", "\r\n")) }
	file := put(t, project, InProgress, "a.md", windows(clean))
	if err := Replace(project, "a.md", edited, "something else"); !errors.Is(err, ErrChanged) {
		t.Errorf("a stale edit gave %v", err)
	}
	if err := Replace(project, "a.md", swap("P1-high", "soon"), clean); err == nil || !strings.Contains(err.Error(), "priority") {
		t.Errorf("a bad priority gave %v", err)
	}
	for range 2 {
		check(t, Replace(project, "a.md", edited, clean))
	}
	if data, _ := os.ReadFile(file); string(data) != windows(edited) {
		t.Errorf("it became %q", data)
	}
	put(t, project, Queue, "latin.md", "caf\xe9")
	if err := Replace(project, "latin.md", "new", ""); err == nil {
		t.Error("text that nobody saw was replaced")
	}
	check(t, Delete(project, "latin.md"))
	if err := Delete(project, "latin.md"); !errors.Is(err, ErrNotFound) {
		t.Errorf("deleting it again gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range append(typed, wide(clean), "---\nstatus:\n---\nx", "---\nstatus: |\n  a\n---\nx") {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := parse("a.md", data)
		moved := withStatus(data, "completed")
		after := parse("a.md", moved)
		if all := before.ID + before.Title + before.Text + before.Problem; !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			t.Errorf("cannot be stored: %+v", before)
		}
		if after.Text = before.Text; before.Problem == "" && !reflect.DeepEqual(after, before) {
			t.Errorf("a new status turned %+v into %+v", before, after)
		}
		if again := withStatus(moved, "completed"); string(again) != string(moved) {
			t.Errorf("%q and then %q", moved, again)
		}
	})
}
