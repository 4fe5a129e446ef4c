package answer

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const count = `{"type":"object","properties":{"n":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"integer"}}}`

var answers = []struct{ schema, text, want, problem string }{
	{count, ` {"n":1} `, `{"n":1}`, ""},
	{count, "Here:\r\n```json\r\n{\"n\":1}\r\n```\r\nNot {} or [1].", `{"n":1}`, ""},
	{count, `See [docs](x) and {this}: {"n":1,"s":"} \" ]"} as in [2].`, `{"n":1,"s":"} \" ]"}`, ""},
	{count, "Draft:\n{\"n\":100}\nFinal:\n{\"n\":2}", `{"n":2}`, ""},
	{count, "```\n{\"n\":\n```\nAgain:\n```\n{\"n\":2}\n```", `{"n":2}`, ""},
	{count, "So:\n{\"n\":12345678901234567890123}", `{"n":12345678901234567890123}`, ""},
	{`{"type":"string"}`, "It is\n```json\n\"blue\"\n```", `"blue"`, ""},
	{`{"type":"array"}`, "The list: [1, 2, 3].", `[1, 2, 3]`, ""},
	{count, "I could not do it.", "", "no JSON"},
	{count, `{"all":[{"n":1},{"n":`, "", "not valid JSON"},
	{count, `{"a": oops, "b": {"n":1}}`, "", "not valid JSON"},
	{count, "{\"n\":\"one\"}\nAn empty one would be {}.", "", "at '/n': got string, want integer"},
	{`{"required":["a"]}`, `{}`, "", "at the top level: missing property 'a'"},
	{`{"items":{"type":"string"}}`, "[" + strings.Repeat("1,", 29) + "1]", "", "and 10 more"},
}

func TestCheck(t *testing.T) {
	for _, c := range answers {
		schema, err := Compile([]byte(c.schema))
		if err != nil {
			t.Fatal(err)
		}
		got, err := schema.Check(c.text)
		if string(got) != c.want || (err != nil && (c.problem == "" || !strings.Contains(err.Error(), c.problem))) {
			t.Errorf("%q gave %s, %v", c.text, got, err)
		}
	}
}

func TestCompileRefusals(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, want := range map[string]string{
		`{"$ref":"` + server.URL + `"}`:       "outside it",
		`{"$schema":"` + server.URL + `"}`:    "outside it",
		`{"$ref":"file://` + file + `"}`:      "outside it",
		`{"$ref":"other.json"}`:               "refers to other.json",
		`{"$ref":"#/$defs/gone"}`:             "not found",
		`{"type":"text"}`:                     "at '/type'",
		`{"type":`:                            "not JSON",
		`{}` + strings.Repeat(" ", 1024*1024): "1 MiB",
	} {
		if _, err := Compile([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gave %v", schema, err)
		}
	}
	if _, err := Compile([]byte(`{"$schema":"http://json-schema.org/draft-07/schema#"}`)); err != nil {
		t.Errorf("the known drafts are built in, yet: %v", err)
	}
}

func FuzzCheck(f *testing.F) {
	for _, c := range answers {
		f.Add(c.text)
	}
	anything, err := Compile([]byte(`true`))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := anything.Check(text)
		if err == nil && (!json.Valid(got) || !strings.Contains(strings.ToValidUTF8(text, "\uFFFD"), string(got))) {
			t.Errorf("%q gave %q", text, got)
		}
	})
}
