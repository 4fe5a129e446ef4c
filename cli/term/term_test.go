package term

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"operator/store"
	"operator/store/transcript"
)

// printed returns what use prints.
func printed(t *testing.T, use func(*Printer)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	use(NewPrinter(file))
	text, _ := os.ReadFile(file.Name())
	return string(text)
}

func FuzzPrinter(f *testing.F) {
	for _, seed := range []string{"plain\ttext\n", "\x1b]0;title\a", "\u009b2J", "\x9b2J", "a\rb\bc\x7f", "\u202egnp.exe", "\xc2"} {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		at := min(int(cut), len(text))
		got := printed(t, func(p *Printer) {
			p.Print(Plain, text[:at])
			p.Print(Plain, text[at:])
			p.Table(Cells(Red, text, text))
		})
		if !utf8.ValidString(got) || strings.ContainsFunc(got, controls) {
			t.Errorf("printed %q", got)
		}
		var back string
		got = printed(t, func(p *Printer) { _ = p.JSON(text) })
		if err := json.Unmarshal([]byte(got), &back); err != nil || strings.ContainsFunc(got, controls) || utf8.ValidString(text) && back != text {
			t.Errorf("printed the JSON %q", got)
		}
	})
}

func TestCardHidesNothing(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	got := printed(t, func(p *Printer) {
		PrintCard(p, store.Request{ID: "req_1", Branch: "main", Ask: transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{
			Action: transcript.ActionCommand, Dir: "/w", Target: "ls\u200b\u00a0\u3164\r\u202e é\nAllow? " + long, Diff: "+a\r\n\n-b",
		}}})
	})
	want := "  | Run in /w\n  | ls<U+200B><U+00A0><U+3164><U+000D><U+202E> é\n  | Allow? " + long + "\n  | +a<U+000D>\n  | \n  | -b\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("got %.300q", got)
	}
}
