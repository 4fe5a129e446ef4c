package worktree

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	maxFiles      = 2000
	maxFileDiff   = 256 << 10
	maxTotalDiff  = 2 << 20
	maxTextFile   = 8 << 20 // git treats larger files as binary, so it never loads them
	submoduleMode = "160000"
)

// Change is one file's difference from the starting commit. Its strings are
// valid UTF-8 without NULs.
type Change struct {
	Path           string // from the root of the repository
	Status         string // added, modified, deleted or renamed; omitted on a last entry that counts the files left out
	Added, Removed int
	Diff           string // unified, from the --- line on; empty when only Summary applies
	Summary        string // what Diff does not show, in words
}

var statuses = map[byte]string{'A': "added", 'M': "modified", 'T': "modified", 'D': "deleted", 'R': "renamed"}

// Changes compares the worktree with the starting commit, taking in commits,
// edits and new files alike. It leaves the worktree and its index as they are.
func (t Tree) Changes(ctx context.Context) ([]Change, error) {
	r, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	defer r.close()
	g, err := r.worktree(ctx, t)
	if err != nil {
		return nil, err
	}
	now, err := r.readContents(ctx, g)
	if err != nil {
		return nil, err
	}
	diff := []string{"-c", "core.bigFileThreshold=" + strconv.Itoa(maxTextFile), "diff-tree", "-r", "--find-renames",
		"--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", t.Base, now.tree}
	records, err := g.list(ctx, slices.Concat(diff, []string{"--raw", "--numstat", "-z"})...)
	if err != nil {
		return nil, err
	}
	changes := listChanges(records)
	omitted := changes[min(len(changes), maxFiles):]
	changes = slices.Clone(changes[:len(changes)-len(omitted)])

	patch, out := io.Pipe()
	defer patch.Close()
	go func() { out.CloseWithError(g.stream(ctx, out, slices.Concat(diff, []string{"--patch"})...)) }()
	if err := attachDiffs(patch, changes); err != nil {
		return nil, err
	}

	for _, path := range now.nested {
		changes = append(changes, Change{Path: path, Status: "modified", Summary: "A repository of its own, whose changes cannot be shown or merged."})
	}
	if len(omitted) > 0 {
		rest := Change{Path: "…", Status: "omitted", Summary: fmt.Sprintf("%d more files, past the limit of %d.", len(omitted), maxFiles)}
		for _, c := range omitted {
			rest.Added += c.Added
			rest.Removed += c.Removed
		}
		changes = append(changes, rest)
	}
	storable := func(s string) string { return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD") }
	for i := range changes {
		c := &changes[i]
		c.Path, c.Diff, c.Summary = storable(c.Path), storable(c.Diff), storable(c.Summary)
	}
	return changes, nil
}

func (c *Change) note(format string, args ...any) {
	c.Summary = strings.TrimSpace(c.Summary + " " + fmt.Sprintf(format, args...))
}

// listChanges reads every file's --raw record, and then every file's --numstat record.
func listChanges(records []string) []Change {
	next := func() (record string) {
		if len(records) > 0 {
			record, records = records[0], records[1:]
		}
		return record
	}
	var changes []Change
	for len(records) > 0 && strings.HasPrefix(records[0], ":") {
		fields := strings.Fields(next()[1:]) // old mode, new mode, old object, new object, status
		c := Change{Path: next(), Status: statuses[fields[4][0]]}
		if c.Status == "renamed" {
			c.note("Renamed from %s.", c.Path)
			c.Path = next()
		}
		switch before, after := fields[0], fields[1]; {
		case after == "120000":
			c.note("Symbolic link.")
		case after == submoduleMode:
			c.note("Submodule.")
		case before != after && c.Status != "added" && c.Status != "deleted":
			c.note("Mode changed from %s to %s.", before, after)
		}
		changes = append(changes, c)
	}
	for i := range changes {
		c := &changes[i]
		_, err := fmt.Sscan(next(), &c.Added, &c.Removed)
		if err != nil {
			c.note("Binary, or larger than %d MiB.", maxTextFile>>20)
		} else if c.Added+c.Removed == 0 && c.Summary == "" {
			c.note("Empty file.")
		}
		if c.Status == "renamed" {
			next()
			next()
		}
	}
	return changes
}

// attachDiffs deals out a patch that is in the same order as changes, holding
// no more of it than the limits allow.
func attachDiffs(patch io.Reader, changes []Change) error {
	var header string
	var body []byte
	index, total := -1, 0
	finish := func() {
		switch {
		case index < 0 || index >= len(changes):
		case len(body) > maxFileDiff:
			changes[index].note("The diff is larger than the limit of %d KiB.", maxFileDiff>>10)
		case total+len(body) > maxTotalDiff:
			changes[index].note("Not shown: the diffs together pass the limit of %d MiB.", maxTotalDiff>>20)
		default:
			changes[index].Diff = string(body)
			total += len(body)
		}
		body = body[:0]
	}
	lines := bufio.NewReaderSize(patch, 64<<10)
	for atStart, inBody := true, false; ; {
		line, err := lines.ReadSlice('\n')
		if atStart && bytes.HasPrefix(line, []byte("diff --git ")) {
			// A file that changes type comes as a deletion and an addition under one header.
			if string(line) != header {
				finish()
				index++
			}
			header, inBody = string(line), false
		}
		inBody = inBody || (atStart && bytes.HasPrefix(line, []byte("--- ")))
		if inBody && len(body) <= maxFileDiff {
			body = append(body, line...)
		}
		if atStart = err == nil; errors.Is(err, io.EOF) {
			finish()
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
