package codex

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/proc"
	"operator/store/transcript"
)

func TestMain(m *testing.M) {
	m.Run()
}

func pinned(t *testing.T) *drivertest.Agent {
	t.Parallel()
	return drivertest.Pinned(t, Driver{}, "codex app-server")
}

func TestForkAndResume(t *testing.T) {
	a := pinned(t)
	a.Turn.Settings = transcript.Settings{Model: "gpt-6.2-sol", Plan: true}
	s := a.Open()
	first := s.Turn("Reply with exactly: first")
	s.Turn("Reply with exactly: rewound")
	s.Close()
	parent, file := a.Turn.Session, a.SessionFile()
	before, _ := os.ReadFile(file)

	a.Turn.Fork, a.Turn.At = true, first.Position
	a.Run("Reply with exactly: second")
	if after, _ := os.ReadFile(file); a.Turn.Session == parent || string(after) != string(before) {
		t.Fatal("the fork changed its parent")
	}
	a.Move()
	a.Turn.Settings = transcript.Settings{}
	out := a.Run("run: true\nhistory")
	drivertest.Contains(t, out.Text, "first", "second")
	drivertest.Equal(t, "the fork has a later turn", strings.Contains(out.Text, "rewound"), false)
	drivertest.Equal(t, "usage", out.Usage, usage(2))
	drivertest.Contains(t, lastRequest(a), `"model":"`+defaultModel, "Collaboration Mode: Default")
}

// Each kind of message in the pinned CLI's schema is handled, or ignored by name.
func TestEveryKindIsKnown(t *testing.T) {
	a := pinned(t)
	generate := exec.Command("/bin/sh", "-c", "codex app-server generate-json-schema --experimental --out .")
	generate.Dir, generate.Env = a.Turn.Dir, a.Env
	if output, err := generate.CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	type union struct {
		OneOf []struct {
			Properties struct{ Method, Type struct{ Enum []string } }
		}
	}
	var notified struct {
		union
		Definitions struct{ ThreadItem union }
	}
	var requested union
	if err := errors.Join(json.Unmarshal([]byte(a.Read("ServerNotification.json")), &notified), json.Unmarshal([]byte(a.Read("ServerRequest.json")), &requested)); err != nil {
		t.Fatal(err)
	}
	same := func(what string, schema union, known ...[]string) {
		var kinds []string
		for _, kind := range schema.OneOf {
			kinds = slices.Concat(kinds, kind.Properties.Method.Enum, kind.Properties.Type.Enum)
		}
		drivertest.Equal(t, what, slices.Sorted(slices.Values(slices.Concat(known...))), slices.Sorted(slices.Values(kinds)))
	}
	same("notifications", notified.union, names(notifications), ignored)
	same("requests", requested, names(requests))
	same("items", notified.Definitions.ThreadItem, names(tools), names(items), ignoredItems)
}

func TestOnlyStrictSchemasArePassed(t *testing.T) {
	const object = `{"type": "object", "additionalProperties": false, "required": [%s], "properties": {"a": %s}}`
	for schema, want := range map[string]bool{
		fmt.Sprintf(object, `"a"`, `{"type": "array", "items": {"type": ["string", "null"]}}`): true,
		fmt.Sprintf(object, ``, `{"type": "string"}`):                                          false,
		fmt.Sprintf(object, `"a"`, `{"type": "array", "items": {"type": "object"}}`):           false,
		fmt.Sprintf(object, `"a"`, `{"type": "string", "not": {}}`):                            false,
		`{"type": "string"}`: false,
		``:                   false,
	} {
		drivertest.Equal(t, schema, strict(schema), want)
	}
}

const opening = `{"id":1,"result":{}}
{"id":2,"result":{}}
{"id":3,"result":{"thread":{"id":"t"},"model":"m","approvalPolicy":"untrusted","approvalsReviewer":"user"}}
{"id":5,"result":{"turn":{"id":"u"}}}
{"method":"turn/started","params":{"threadId":"t","turn":{"id":"u"}}}
`

const noisy = "warning\x00\n{broken\n" + `{"method":"novel","params":7}
{"id":0,"method":"novel"}
{"id":1,"method":"item/fileChange/requestApproval","params":{"itemId":"never announced"}}
{"method":"error","params":{"willRetry":true,"error":{"message":"Reconnecting... 1/5","additionalDetails":"Busy."}}}
{"method":"turn/completed","params":{"threadId":"subagent","turn":{"status":"failed"}}}
{"method":"item/agentMessage/delta","params":{"threadId":"t","itemId":"m","delta":"hi"}}
{"method":"turn/completed","params":{"threadId":"t","turn":{"id":"u","status":"completed"}}}`

func TestNoiseIsSkipped(t *testing.T) {
	drivertest.Equal(t, "outcome", drivertest.Replay(t, Driver{}, "codex", []byte(opening+noisy)), drivertest.Outcome{
		Result: driver.Result{Position: "u"},
		Events: []driver.Event{
			driver.SessionStarted{Session: driver.Saved{ID: "t"}, Model: "m"},
			driver.Unknown{Kind: "novel", Raw: "7"},
			driver.Unknown{Kind: "item/fileChange/requestApproval", Raw: `{"itemId":"never announced"}`},
			driver.Notice{Text: "The model API failed (Busy). Retrying (1/5)."},
			driver.Delta{ID: "m", Text: "hi"},
		},
	})
}

func TestRefusesToRunUngated(t *testing.T) {
	out := drivertest.Replay(t, Driver{}, "codex", []byte(strings.Replace(opening, "untrusted", "on-request", 1)+noisy))
	drivertest.Contains(t, out.Err, "will not ask before every command")
}

func FuzzOutput(f *testing.F) {
	f.Add(noisy)
	f.Add(`{"method":"item/started","params":{"item":{"type":"fileChange","id":"i","changes":[{"path":"a"}]}}}
{"id":1,"method":"item/fileChange/requestApproval","params":{"itemId":"i"}}`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, request := range drivertest.Replay(t, Driver{}, "codex", []byte(opening+output)).Requests {
			if request.Call.Action == transcript.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}

// A card shows a script exactly, or else the whole command line.
func FuzzUnwrap(f *testing.F) {
	for _, script := range []string{"ls", `echo "it's $HOME" \ ~ {a,b} *`, "a\nb", "a\r\nb", ""} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		word := proc.Quote(script)
		if got := unwrap("/bin/bash -lc " + word); got != script && got != "/bin/bash -lc "+word {
			t.Errorf("unwrap showed %q for %q", got, script)
		}
		for _, command := range []string{"./bash -lc " + word, "/bin/bash -lc " + word + " more", "/bin/bash -lc $(x)" + word} {
			drivertest.Equal(t, "unwrap", unwrap(command), command)
		}
	})
}
