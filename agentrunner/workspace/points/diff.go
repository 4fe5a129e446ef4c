package points

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"operator/store"
)

const (
	maxFiles     = 2000
	maxFileDiff  = 256 << 10
	maxTotalDiff = 2 << 20
	maxTextFile  = 8 << 20 // git treats larger files as binary, so it never loads them
)

var statuses = map[byte]string{'A': "added", 'M': "modified", 'T': "modified", 'D': "deleted", 'R': "renamed"}

// Changes compares two sides. Its strings are valid UTF-8 without NULs.
func (s Store) Changes(ctx context.Context, old, fresh string) ([]store.Change, error) {
	if old == fresh {
		return nil, nil
	}
	diff := []string{"-c", "core.bigFileThreshold=" + strconv.Itoa(maxTextFile), "diff-tree", "-r", "--find-renames", old, fresh}
	out, err := s.git(ctx, "", slices.Concat(diff, []string{"--raw", "--numstat", "-z"})...)
	if err != nil {
		return nil, err
	}
	changes := listChanges(records(out))
	omitted := changes[min(len(changes), maxFiles):]
	changes = slices.Clone(changes[:len(changes)-len(omitted)])

	patch, pipe := io.Pipe()
	defer patch.Close()
	go func() {
		_, err := run(s.command(ctx, slices.Concat(diff, []string{"--patch"})...), "", pipe)
		pipe.CloseWithError(err)
	}()
	if err := attachDiffs(patch, changes); err != nil {
		return nil, err
	}
	if changes, err = s.addUnkept(ctx, changes, old, fresh); err != nil {
		return nil, err
	}
	if len(omitted) > 0 {
		rest := store.Change{Path: "…", Status: "omitted", Summary: fmt.Sprintf("%d more files, past the limit of %d.", len(omitted), maxFiles)}
		for _, c := range omitted {
			rest.Added += c.Added
			rest.Removed += c.Removed
		}
		changes = append(changes, rest)
	}
	for i := range changes {
		c := &changes[i]
		c.Path, c.OldPath, c.Diff, c.Summary = storable(c.Path), storable(c.OldPath), storable(c.Diff), storable(c.Summary)
	}
	return changes, nil
}

// addUnkept deals with the files and repositories that a side only names.
func (s Store) addUnkept(ctx context.Context, changes []store.Change, old, fresh string) ([]store.Change, error) {
	was, wasErr := s.notes(ctx, old)
	now, err := s.notes(ctx, fresh)
	if err = cmp.Or(wasErr, err); err != nil {
		return nil, err
	}
	// Nobody is known to have written these, and one may be a secret that a sandbox could not read.
	unseen := Notes{Ignored: was.Ignored}.unseen()
	for i, c := range changes {
		if (c.Status == "added" || c.Status == "renamed") && unseen(c.Path) != "" {
			changes[i] = store.Change{Path: c.Path, OldPath: c.OldPath, Status: c.Status, Summary: "Git ignored it before, so it is not shown."}
		}
	}
	large := slices.AppendSeq(slices.Collect(maps.Keys(was.Large)), maps.Keys(now.Large))
	slices.Sort(large)
	for _, path := range slices.Compact(large) {
		if was.Large[path] == now.Large[path] {
			continue
		}
		c := store.Change{Path: path, Status: "modified", Summary: fmt.Sprintf("Larger than %d MiB, so it is neither shown nor kept for Rewind.", MaxFile>>20)}
		if name, submodule := strings.CutSuffix(path, "/"); submodule {
			c.Path, c.Summary = name, "A submodule whose files were written to. They are neither shown nor kept for Rewind."
		} else if _, size, _ := s.File(ctx, old, path); size == 0 && was.Large[path] == "" {
			c.Status = "added"
		} else if _, size, _ := s.File(ctx, fresh, path); size == 0 && now.Large[path] == "" {
			c.Status = "deleted"
		}
		changes = append(slices.DeleteFunc(changes, func(listed store.Change) bool { return listed.Path == path }), c)
	}
	for _, path := range now.Nested {
		if !slices.Contains(was.Nested, path) && was.Large[path] == now.Large[path] {
			changes = append(changes, store.Change{Path: strings.TrimSuffix(path, "/"), Status: "modified", Summary: "A repository of its own, whose changes cannot be shown or merged."})
		}
	}
	return changes, nil
}

func storable(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}

func note(c *store.Change, format string, args ...any) {
	c.Summary = strings.TrimSpace(c.Summary + " " + fmt.Sprintf(format, args...))
}

// listChanges reads every file's --raw record, and then every file's --numstat record.
func listChanges(records []string) []store.Change {
	next := func() (record string) {
		if len(records) > 0 {
			record, records = records[0], records[1:]
		}
		return record
	}
	var changes []store.Change
	for len(records) > 0 && strings.HasPrefix(records[0], ":") {
		fields := strings.Fields(next()[1:]) // old mode, new mode, old object, new object, status
		c := store.Change{Path: next(), Status: statuses[fields[4][0]]}
		if c.Status == "renamed" {
			note(&c, "Renamed from %s.", c.Path)
			c.OldPath, c.Path = c.Path, next()
		}
		switch before, after := fields[0], fields[1]; {
		case after == linkMode:
			note(&c, "Symbolic link.")
		case after == submoduleMode:
			note(&c, "Submodule.")
		case before != after && c.Status != "added" && c.Status != "deleted":
			note(&c, "Mode changed from %s to %s.", before, after)
		}
		changes = append(changes, c)
	}
	for i := range changes {
		c := &changes[i]
		_, err := fmt.Sscan(next(), &c.Added, &c.Removed)
		if err != nil {
			note(c, "Binary, or larger than %d MiB.", maxTextFile>>20)
		} else if c.Added+c.Removed == 0 && c.Summary == "" {
			note(c, "Empty file.")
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
func attachDiffs(patch io.Reader, changes []store.Change) error {
	var header string
	var body []byte
	index, total := -1, 0
	finish := func() {
		switch {
		case index < 0 || index >= len(changes):
		case len(body) > maxFileDiff:
			note(&changes[index], "The diff is larger than the limit of %d KiB.", maxFileDiff>>10)
		case total+len(body) > maxTotalDiff:
			note(&changes[index], "Not shown: the diffs together pass the limit of %d MiB.", maxTotalDiff>>20)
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
