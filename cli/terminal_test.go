package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"operator/store"
)

// printed returns what use prints.
func printed(t *testing.T, use func(*printer)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	use(newPrinter(file))
	text, _ := os.ReadFile(file.Name())
	return string(text)
}

func FuzzPrinter(f *testing.F) {
	for _, seed := range []string{"plain\ttext\n", "\x1b]0;title\a", "\u009b2J", "\x9b2J", "a\rb\bc\x7f", "\u202egnp.exe", "\xc2"} {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		at := min(int(cut), len(text))
		got := printed(t, func(p *printer) {
			p.print(plain, text[:at])
			p.print(plain, text[at:])
			p.table(cells(red, text, text))
		})
		if !utf8.ValidString(got) || strings.ContainsFunc(got, controls) {
			t.Errorf("printed %q", got)
		}
		var back string
		got = printed(t, func(p *printer) { _ = p.json(text) })
		if err := json.Unmarshal([]byte(got), &back); err != nil || strings.ContainsFunc(got, controls) || utf8.ValidString(text) && back != text {
			t.Errorf("printed the JSON %q", got)
		}
	})
}

func TestCardHidesNothing(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	got := printed(t, func(p *printer) {
		printCard(p, store.Request{ID: "req_1", Branch: "main", Ask: store.Ask{Kind: store.AskPermission, Call: store.Call{
			Action: store.ActionCommand, Dir: "/w", Target: "ls\u200b\u00a0\u3164\r\u202e é\nAllow? " + long, Diff: "+a\r\n\n-b",
		}}})
	})
	want := "  | Run in /w\n  | ls<U+200B><U+00A0><U+3164><U+000D><U+202E> é\n  | Allow? " + long + "\n  | +a<U+000D>\n  | \n  | -b\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("got %.300q", got)
	}
}

func TestReplyPrintsEachWordOnce(t *testing.T) {
	event := func(typ store.EventType, text string) store.Event {
		return store.Event{Item: "m", Type: typ, Body: store.Body{Text: text}}
	}
	stream := []store.Event{event(store.EventDelta, "one "), event(store.EventBlock, "one two\n\n"), event(store.EventBlock, "one two\n\n"),
		event(store.EventDelta, "thr"), event(store.EventDelta, "ee")}
	for seen := range len(stream) + 1 { // a slow reader finds the rest replaced by the whole message
		got := printed(t, func(p *printer) {
			r := reply{out: p}
			for _, e := range stream[:seen] {
				r.add(e)
			}
			r.add(event(store.EventMessage, "one two\n\none two\n\nthree"))
		})
		if got != "one two\n\none two\n\nthree\n" {
			t.Errorf("after %d events: %q", seen, got)
		}
	}
}

func TestOnlyABareYesAllows(t *testing.T) {
	for line, want := range map[string]*store.Decision{
		"y": {Allow: true}, "YES": {Allow: true}, "n": {}, "no, use make": {Reason: "use make"},
		"": nil, "yes but not the tests": nil, "yikes": nil, "ok": nil,
	} {
		if got, understood := parseDecision(line); understood != (want != nil) || want == nil && got.Allow || want != nil && !reflect.DeepEqual(got, *want) {
			t.Errorf("%q: got %+v, %v", line, got, understood)
		}
	}
}

func TestNumbersChooseOptions(t *testing.T) {
	options := []store.Option{{Label: "Red"}, {Label: "Blue"}, {Label: "1"}}
	for _, c := range []struct {
		multiple     bool
		answer, want string
	}{{false, "2", "Blue"}, {false, "1", "1"}, {false, "4", "4"}, {false, "2 3", "2 3"}, {true, "2, 1", "Blue, Red"}, {true, "2 or so", "2 or so"}} {
		if got := chosen(store.Question{Options: options, Multiple: c.multiple}, c.answer); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
