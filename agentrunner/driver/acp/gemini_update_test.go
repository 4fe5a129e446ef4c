package acp

import (
	"cmp"
	"testing"

	"operator/store/transcript"
)

// A rule may grant a call by its folder or host, so neither is taken from wording that could hide another.
func TestGeminisWordingIsBelievedOnlyWhereItIsClear(t *testing.T) {
	for note, unclear := range map[string]bool{
		"[in sub] (List it.) [background]": false,
		"[in sub] (x/../other]":            true,
		"[current working directory /p]":   false,
	} {
		call := transcript.Call{Dir: "/p", Input: note}
		if geminiDir(&call); (call.Warning != "") != unclear {
			t.Errorf("%q gave %+v", note, call)
		}
	}
	for prompt, want := range map[string]string{
		"Read https://a.example/x":                   "https://a.example/x",
		"https://a.example and https://b.example":    "",
		"https://a.example and much more besides...": "",
	} {
		title := `Processing URLs and instructions from prompt: "` + prompt + `"`
		call := transcript.Call{Target: title}
		if geminiURL(&call); call.Target != cmp.Or(want, title) {
			t.Errorf("%q gave %+v", prompt, call)
		}
	}
}
