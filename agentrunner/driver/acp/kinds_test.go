package acp

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"operator/e2e/pinned"
)

// handled are the kinds of update that session.update has a case for.
var handled = []string{
	"agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan", "usage_update",
	"available_commands_update", "current_mode_update", "config_option_update", "notice", "compaction_update",
}

func TestEveryUpdateOfThePinnedAgentsIsKnown(t *testing.T) {
	t.Parallel()
	bundles, _ := filepath.Glob(pinned.File(t, "@google/gemini-cli/bundle") + "/gemini-*.js")
	for _, file := range append(bundles, pinned.File(t, ".bin/opencode")) {
		code, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		found := 0
		for _, after := range bytes.Split(code, []byte("sessionUpdate:"))[1:] {
			if rest, literal := bytes.CutPrefix(bytes.TrimLeft(after, " "), []byte(`"`)); literal {
				kind, _, _ := bytes.Cut(rest, []byte(`"`))
				if found++; !slices.Contains(handled, string(kind)) && !slices.Contains(ignored, string(kind)) {
					t.Errorf("%s sends %s, which is neither handled nor ignored", file, kind)
				}
			}
		}
		if found < 5 || len(bundles) == 0 {
			t.Errorf("found only %d updates in %s, among Gemini's %d bundles and opencode", found, file, len(bundles))
		}
	}
}
