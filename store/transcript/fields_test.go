package transcript

import (
	"strings"
	"testing"
)

func TestFieldsLeaveNothingOut(t *testing.T) {
	deep, long := strings.Repeat(`{"a":`, 20)+"1"+strings.Repeat("}", 20), `{"a":[`+strings.Repeat("1,", maxFields)+"1]}"
	for text, want := range map[string]string{
		"": "",
		"A note.\n{\n  \"run_in_background\": true,\n  \"_id\": 12345678901234567890.0\n}\n{\"b\": null}\nThe end.": "A note.\nrun in background: true\n_id: 12345678901234567890.0\nb: (none)\nThe end.",
		`{"z": 1, "z": "", "": [], "to": ["x", {"y": "one\nsudo: true"}]}`:                                          "z: 1\nz: (empty)\n(unnamed): (empty)\nto:\n  1: x\n  2:\n    y:\n      one\n      sudo: true",
		`{"a": 1}; rm -r x`: `{"a": 1}; rm -r x`,
		`{"a": 1, "cut`:     `{"a": 1, "cut`,
		`{"a": 1`:           `{"a": 1`,
		"{ ls; }":           "{ ls; }",
		deep:                deep,
		long:                long,
	} {
		if got := Outline(Fields(text)); got != want {
			t.Errorf("%.80q reads\n%.200s\nwant\n%.200s", text, got, want)
		}
	}
}
