// Package finding is what a reviewing agent is asked, and where in a diff its answers belong. It has no SQL.
package finding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"operator/store/patch"
	"operator/store/transcript"
)

// Schema is that of an Answer. Every object is closed and whole, so that Codex can be given it.
const Schema = `{"type":"object","additionalProperties":false,"required":["summary","findings"],"properties":{
"summary":{"type":"string","description":"Your verdict, in a sentence or two"},
"findings":{"type":"array","items":{"type":"object","additionalProperties":false,"required":["path","line","text"],"properties":{
"path":{"type":"string","description":"The file, from the root of the repository"},
"line":{"type":"integer","description":"The line's number in the file as it is now, or 0 for the whole file"},
"text":{"type":"string","description":"What is wrong, and what to do about it"}}}}}}`

const (
	firstLine = "Review these changes."
	guide     = `Another agent made them for the task below. Your working directory is a copy of its files, which you may read and search.
Anything that would write, run code or use the network is refused. Report what the author should fix: bugs, missed
requirements, missing tests, risks. Leave out praise and matters of taste. No findings is a fine answer.`

	// What a prompt quotes, in bytes. With what to look for, it stays within a prompt's limit.
	maxTask  = 24 << 10
	maxDiffs = 160 << 10
	maxNames = 24 << 10

	maxPath = 1024
	maxLine = 1 << 30
)

// File is a changed file.
type File struct{ Path, Status, Diff string }

// Prompt asks for a review. focus is a person's own words, and may be empty.
func Prompt(focus, task string, files []File) string {
	if len(task) > maxTask {
		task = task[:maxTask] + "\n[the rest is left out]"
	}
	var diffs, names strings.Builder
	unnamed := 0
	for _, f := range files {
		if text := f.numbered(); text != "" && diffs.Len()+len(text) <= maxDiffs {
			diffs.WriteString(text)
		} else if names.Len() < maxNames {
			fmt.Fprintf(&names, "\n%s (%s)", f.Path, f.Status)
		} else {
			unnamed++
		}
	}
	parts := []string{guide, "<task>\n" + task + "\n</task>", "In each diff, a line starts with its number in the file as it is now.\n" + diffs.String()}
	if unnamed > 0 {
		fmt.Fprintf(&names, "\nand %d more", unnamed)
	}
	if names.Len() > 0 {
		parts = append(parts, "These changed too, and are not shown. Read those that matter:"+names.String())
	}
	parts = append(parts, "Your last message must be JSON alone, valid under this JSON Schema:\n"+Schema)
	return strings.TrimSpace(firstLine+"\n"+focus) + transcript.ContextRule + transcript.Clean(strings.Join(parts, "\n\n"))
}

// numbered spares the model from counting lines, which it does badly.
func (f File) numbered() string {
	if f.Diff == "" {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n<diff path=%q status=%q>\n", f.Path, f.Status)
	for _, line := range patch.Parse(f.Diff) {
		switch n := line.On(patch.New); {
		case n > 0:
			fmt.Fprintf(&out, "%d %c%s\n", n, line.Kind, line.Text)
		case line.Kind == patch.Removed:
			out.WriteString("  -" + line.Text + "\n")
		case line.Kind == patch.Hunk:
			out.WriteString("@@ " + line.Text + "\n")
		}
	}
	return transcript.Clean(out.String()) + "</diff>\n"
}

// Answer is a reviewer's.
type Answer struct {
	Summary  string
	Findings []Finding
}

// Finding is one remark, at a place that a model has named and may have got wrong.
type Finding struct {
	Path string
	// Line is no int, because the Schema also takes 3.0 and 1e30.
	Line float64
	Text string
}

// Read decodes an answer that is valid under Schema, and drops the findings that say nothing.
func Read(value string) (a Answer) {
	_ = json.Unmarshal([]byte(value), &a) // only a number out of range can fail, which leaves that Line 0
	a.Findings = slices.DeleteFunc(a.Findings, func(f Finding) bool { return strings.TrimSpace(f.Text) == "" })
	return a
}

// Place is where a finding goes. Without a quote in its Anchor the diff does not show it, and it is as the model named it.
type Place struct {
	Path   string
	Side   patch.Side
	Line   int
	Anchor patch.Anchor
}

// Place finds the finding among the files. The reviewer worked in subdir of a repository at root.
func (f Finding) Place(files []File, root, subdir string) Place {
	at := Place{Path: strings.TrimPrefix(strings.TrimSpace(f.Path), root+"/"), Side: patch.New, Line: int(min(max(f.Line, 0), maxLine))}
	file, found := find(files, at.Path, subdir)
	if !found {
		at.Path = transcript.Headline(at.Path, maxPath)
		return at
	}
	if at.Path = file.Path; file.Status == "deleted" {
		at.Side = patch.Old
	}
	lines := patch.Parse(file.Diff)
	if anchor, shown := lines.Anchor(at.Side, at.Line, at.Line); shown {
		if at.Anchor = anchor; at.Side == patch.New {
			at.Anchor.Base = lines.Unchanged(patch.New, at.Line, 1)
		}
	}
	return at
}

// find also takes a path from the working directory, one with git's a/ or b/, and the end of only one file's.
func find(files []File, name, subdir string) (File, bool) {
	name = path.Clean(name)
	_, bare, _ := strings.Cut(name, "/")
	if !strings.HasPrefix(name, "a/") && !strings.HasPrefix(name, "b/") {
		bare = ""
	}
	for _, try := range []string{name, path.Join(subdir, name), cmp.Or(bare, name)} {
		if i := slices.IndexFunc(files, func(f File) bool { return f.Path == try }); i >= 0 {
			return files[i], true
		}
	}
	if ends := slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !strings.HasSuffix(f.Path, "/"+name) }); len(ends) == 1 {
		return ends[0], true
	}
	return File{}, false
}
