package points

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"operator/store"
)

func TestChanges(t *testing.T) {
	f := newFolder(t, "")
	before, after := f.changes(`git mv a moved; git commit -qm move; echo 21 >>moved; rm b; ln -s moved b; rm .gitignore
		printf 'diff --git a/x b/x\n\377\n' >':new é'; printf '\0\1' >bin; seq 1 100000 >huge; touch empty; truncate -s 11M large
		echo last >z; git add z; git init -q inner`)
	changes, err := f.Changes(t.Context(), before, after)
	check(t, err)

	expected := []struct{ line, diff string }{
		{".gitignore deleted +0 -1 ", "-*.log\n"},
		{":new é added +2 -0 ", "+diff --git a/x b/x\n+\uFFFD\n"},
		{"b modified +1 -1 Symbolic link.", "+moved\n"},
		{"bin added +0 -0 Binary", ""},
		{"empty added +0 -0 Empty", ""},
		{"huge added +100000 -0 The diff is larger", ""},
		{"moved renamed +1 -0 Renamed from a.", "+21\n"},
		{"z added +1 -0 ", "--- /dev/null\n+++ b/z\n@@ -0,0 +1 @@\n+last\n"},
		{"large added +0 -0 Larger than 10 MiB", ""},
		{"inner modified +0 -0 A repository", ""},
	}
	if len(changes) != len(expected) {
		t.Fatalf("got %+v", changes)
	}
	for i, c := range changes {
		line := fmt.Sprintf("%s %s +%d -%d %s", c.Path, c.Status, c.Added, c.Removed, c.Summary)
		if e := expected[i]; !strings.HasPrefix(line, e.line) || !strings.Contains(c.Diff, e.diff) || (c.Diff == "") != (e.diff == "") || !utf8.ValidString(c.Diff) {
			t.Errorf("got %q with %q, want %q", line, c.Diff, e)
		}
	}
}

func TestAWriteInASubmoduleIsAChange(t *testing.T) {
	f := newFolder(t, `git clone -q . sub; git clone -q . sub/deep; git submodule -q add ./sub sub; git commit -qm sub`)
	for script, want := range map[string]int{`echo more >>sub/a`: 1, `echo new >sub/deep/c`: 1, `echo 1 >sub/x.log; git -C sub status`: 0} {
		before, after := f.changes(script)
		changes, err := f.Changes(t.Context(), before, after)
		if check(t, err); len(changes) != want || want > 0 && changes[0].Path != "sub" {
			t.Errorf("%s gave %+v", script, changes)
		}
		if _, left := f.rewind(before); left != strings.Repeat("sub/", want) {
			t.Errorf("a rewind of %s left %q", script, left)
		}
	}
}

func TestChangesAreBounded(t *testing.T) {
	f := newFolder(t, "")
	before, after := f.changes(`for i in $(seq 1 12); do seq 1 30000 >big$i; done; for i in $(seq 1 2000); do echo x >small$i; done`)
	changes, err := f.Changes(t.Context(), before, after)
	check(t, err)
	size, added := 0, 0
	for _, c := range changes {
		size += len(c.Diff)
		added += c.Added
		if c.Diff == "" && !strings.Contains(c.Summary, "limit") {
			t.Errorf("%s was cut silently", c.Path)
		}
	}
	if len(changes) != maxFiles+1 || size > maxTotalDiff || added != 12*30000+2000 {
		t.Errorf("%d changes, %d bytes, %d lines added", len(changes), size, added)
	}
}

func FuzzAttachDiffs(f *testing.F) {
	f.Add("diff --git a/a b/a\nindex 1..2\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- x\n+y\ndiff --git a/b b/b\nBinary files differ\n")
	f.Add("--- no header")
	f.Fuzz(func(t *testing.T, patch string) {
		changes := make([]store.Change, 2)
		check(t, attachDiffs(strings.NewReader(patch), changes))
		for _, c := range changes {
			if c.Diff != "" && (!strings.HasPrefix(c.Diff, "--- ") || strings.Contains(c.Diff, "\ndiff --git ")) {
				t.Errorf("got %q", c.Diff)
			}
		}
	})
}
