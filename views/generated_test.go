package views

import (
	"bytes"
	"go/format"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a-h/templ"
	"github.com/a-h/templ/generator"
	"github.com/a-h/templ/parser/v2"
)

// This uses templ's library, which compiles in a fraction of the time that its command takes.
func TestGeneratedViewsAreCurrent(t *testing.T) {
	sources, _ := filepath.Glob("*.templ")
	if generated, _ := filepath.Glob("*_templ.go"); len(sources) == 0 || len(generated) != len(sources) {
		t.Errorf(`%d templates have %d generated files; run "just generate"`, len(sources), len(generated))
	}
	for _, source := range sources {
		template, err := parser.Parse(source)
		if err != nil {
			t.Fatal(source, err)
		}
		var code bytes.Buffer
		if _, err := generator.Generate(template, &code, generator.WithVersion(templ.Version()), generator.WithFileName(source)); err != nil {
			t.Fatal(source, err)
		}
		want, err := format.Source(code.Bytes())
		got, _ := os.ReadFile(strings.TrimSuffix(source, ".templ") + "_templ.go")
		// The path in templ's error messages depends on the folder that it was run for.
		if got = bytes.ReplaceAll(got, []byte("`views/"+source), []byte("`"+source)); err != nil || !bytes.Equal(got, want) {
			t.Errorf(`what was generated from %s is out of date (%v); run "just generate"`, source, err)
		}
	}
}
