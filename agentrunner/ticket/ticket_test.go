package ticket

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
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
		want := Ticket{name, InProgress, "007", "FIX", "Fix: café login", 1, time.Date(2026, 1, 2, 3, 4, 0, 0, time.Local), got.Text, ""}
		if err != nil || got != want || !strings.HasPrefix(got.Text, "---") || strings.Contains(got.Text, "\r") {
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
		"20260102-0000-INV-a-b.md": "Why slow?", "20260101-0000-update-docs.MD": "---\nA rule first", "plain.md": "---\npriority: P0\n---\nNow",
		"x1.md": "---\npriority: P1-low\n---\nx", "x2.md": "caf\xe9", "x3.md": " \n", "x4.txt": "x", "x5.md": "---\nid: 1\nx",
		"x6.md": strings.Repeat("x", maxFileBytes+1), "x7.md": "x", ".gitkeep": "", "plain.md~": "x",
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
	if want := []string{"TASK Now false", "TASK A rule first false", "INV Why slow? true", "TASK Done false"}; !slices.Equal(usable, want) || len(problems) > 0 || len(tickets) != 13 {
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

func FuzzParse(f *testing.F) {
	for _, text := range append(typed, wide(clean), "---\nstatus:\n---\nx", "---\nstatus: |\n  a\n---\nx") {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := parse("a.md", data)
		moved := restatus(data, "completed")
		after := parse("a.md", moved)
		if all := before.ID + before.Title + before.Text + before.Problem; !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			t.Errorf("cannot be stored: %+v", before)
		}
		if after.Text = before.Text; before.Problem == "" && after != before {
			t.Errorf("a new status turned %+v into %+v", before, after)
		}
		if again := restatus(moved, "completed"); string(again) != string(moved) {
			t.Errorf("%q and then %q", moved, again)
		}
	})
}
