package claude

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"operator/e2e/pinned"
)

func TestEveryKindOfMessageIsHandledOrIgnored(t *testing.T) {
	listing, err := os.ReadFile("testdata/kinds.txt")
	if err != nil {
		t.Fatal(err)
	}
	var cli struct{ Version string }
	manifest, _ := os.ReadFile(pinned.File(t, "@anthropic-ai/claude-code/package.json"))
	if err := json.Unmarshal(manifest, &cli); err != nil {
		t.Fatal(err)
	}
	version, kinds, _ := strings.Cut(string(listing), "\n")
	if version != cli.Version {
		t.Fatalf("the kinds are those of %s, not of the pinned %s; run testdata/kinds.sh", version, cli.Version)
	}
	for kind := range strings.FieldsSeq(kinds) {
		if (handlers[kind] != nil) == ignored[kind] {
			t.Errorf("%s must be either handled or ignored", kind)
		}
	}
}
