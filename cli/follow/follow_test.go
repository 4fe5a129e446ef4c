package follow

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func TestReplyPrintsEachWordOnce(t *testing.T) {
	event := func(typ transcript.EventType, text string) transcript.Event {
		return transcript.Event{Item: "m", Type: typ, Body: transcript.Body{Text: text}}
	}
	stream := []transcript.Event{event(transcript.EventDelta, "one "), event(transcript.EventBlock, "one two\n\n"), event(transcript.EventBlock, "one two\n\n"),
		event(transcript.EventDelta, "thr"), event(transcript.EventDelta, "ee")}
	for seen := range len(stream) + 1 { // a slow reader finds the rest replaced by the whole message
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		r := reply{out: term.NewPrinter(file)}
		for _, e := range stream[:seen] {
			r.add(e)
		}
		r.add(event(transcript.EventMessage, "one two\n\none two\n\nthree"))
		file.Close()
		if got, _ := os.ReadFile(file.Name()); string(got) != "one two\n\none two\n\nthree\n" {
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
	options := []transcript.Option{{Label: "Red"}, {Label: "Blue"}, {Label: "1"}}
	for _, c := range []struct {
		multiple     bool
		answer, want string
	}{{false, "2", "Blue"}, {false, "1", "1"}, {false, "4", "4"}, {false, "2 3", "2 3"}, {true, "2, 1", "Blue, Red"}, {true, "2 or so", "2 or so"}} {
		if got := Chosen(transcript.Question{Options: options, Multiple: c.multiple}, c.answer); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestASubagentIsNarratedButIsNotTheReply(t *testing.T) {
	printer := func() (*term.Printer, func() string) {
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		return term.NewPrinter(file), func() string {
			file.Close()
			text, _ := os.ReadFile(file.Name())
			return string(text)
		}
	}
	stdout, replied := printer()
	stderr, narrated := printer()
	n := (&Console{Stdout: stdout, Stderr: stderr}).newNarrator(Started{}, false)
	for _, e := range []transcript.Event{
		{Item: "a", Type: transcript.EventCall, Body: transcript.Body{Call: transcript.Call{Name: "Agent"}}},
		{Item: "b", Parent: "a", Type: transcript.EventCall, Body: transcript.Body{Call: transcript.Call{Name: "Look"}}},
		{Item: "c", Parent: "b", Type: transcript.EventRequest, Body: transcript.Body{Request: transcript.RequestLine{State: transcript.StateAllowed}}},
		{Item: "d", Parent: "a", Type: transcript.EventMessage, Body: transcript.Body{Text: "aside"}},
		{Item: "e", Type: transcript.EventNotice, Body: transcript.Body{Text: "hot", Warning: true}},
		{Item: "f", Type: transcript.EventUnknown, Body: transcript.Body{Kind: "odd"}},
		{Item: "g", Type: transcript.EventMessage, Body: transcript.Body{Text: "answer"}},
	} {
		e.Opens = true
		n.show(e)
	}
	if got := replied() + narrated(); got != "answer\n> Agent\n    > Look\n      allowed\nWarning: hot\nUnknown message: odd\n" {
		t.Errorf("the command printed %q", got)
	}
}
