package points

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"operator/store"
)

const (
	absentMode    = "000000"
	linkMode      = "120000"
	submoduleMode = "160000"
)

// File is a path's entry on one side. The zero value is no file.
type File struct{ mode, id string }

// Step is a path on two sides.
type Step struct {
	Path     string
	From, To File
	// Left, if set, is why the step cannot be taken.
	Left string
}

// Steps returns the files that differ between two sides, by path.
func (s Store) Steps(ctx context.Context, from, to string) (map[string]Step, error) {
	steps := map[string]Step{}
	if from == to {
		return steps, nil
	}
	out, err := s.git(ctx, "", "diff-tree", "-r", "-z", "--raw", "--no-renames", from, to)
	file := func(mode, id string) File {
		if mode == absentMode || mode == submoduleMode {
			return File{}
		}
		return File{mode, id}
	}
	for list := records(out); len(list) >= 2; list = list[2:] {
		fields := strings.Fields(list[0][1:])
		if step := (Step{Path: list[1], From: file(fields[0], fields[2]), To: file(fields[1], fields[3])}); step.From != step.To {
			steps[step.Path] = step
		}
	}
	return steps, err
}

// Carry returns base with the changes from old to fresh, in the files where base and old agree.
// A comparison with the result then leaves out what others did.
func (s Store) Carry(ctx context.Context, base, old, fresh string) (string, error) {
	if old == fresh {
		return base, nil
	} else if base == old {
		return fresh, nil
	}
	own, ownErr := s.Steps(ctx, base, old)
	others, othersErr := s.Steps(ctx, old, fresh)
	notes, notesErr := s.notes(ctx, base)
	was, wasErr := s.notes(ctx, old)
	now, nowErr := s.notes(ctx, fresh)
	if err := cmp.Or(ownErr, othersErr, notesErr, wasErr, nowErr); err != nil {
		return "", err
	}
	large := map[string]string{}
	for _, named := range []Notes{notes, now} {
		for path := range named.Large {
			if large[path] = notes.Large[path]; large[path] == was.Large[path] {
				large[path] = now.Large[path]
			}
		}
	}
	maps.DeleteFunc(large, func(_, stamp string) bool { return stamp == "" })
	notes.Large = large
	var edits []string
	for path, step := range others {
		if _, both := own[path]; !both {
			edits = append(edits, cmp.Or(step.To.mode, "0")+" "+cmp.Or(step.To.id, step.From.id)+"\t"+path)
		}
	}
	scratch := s.with("GIT_INDEX_FILE="+filepath.Join(s.dir, "scratch"), "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.splitIndex", "GIT_CONFIG_VALUE_0=false")
	_, err := scratch.git(ctx, "", "read-tree", base)
	if err = cmp.Or(err, scratch.updateIndex(ctx, edits, "--index-info")); err != nil {
		return "", err
	}
	tree, err := scratch.git(ctx, "", "write-tree")
	if err != nil {
		return "", err
	}
	return s.Commit(ctx, tree, notes)
}

var objectID = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// File returns a path's entry on one side.
func (s Store) File(ctx context.Context, side, path string) (f File, size int64, err error) {
	if !objectID.MatchString(side) || !filepath.IsLocal(path) {
		return f, 0, store.Refuse(store.NotFound, "There is no file %q in these changes.", path)
	}
	out, err := s.git(ctx, "", "--literal-pathspecs", "ls-tree", "-z", "--long", side, "--", path)
	if info, name, _ := strings.Cut(out, "\t"); name == path+"\x00" && strings.Contains(info, " blob ") {
		fields := strings.Fields(info)
		f = File{fields[0], fields[2]}
		size, _ = strconv.ParseInt(fields[3], 10, 64)
	}
	return f, size, err
}

// Text returns a text file of one side.
func (s Store) Text(ctx context.Context, side, path string) (string, error) {
	f, size, err := s.File(ctx, side, path)
	switch {
	case err != nil:
		return "", err
	case f == File{}:
		return "", store.Refuse(store.NotFound, "There is no file %q in these changes.", path)
	case size > maxTextFile:
		return "", store.Refuse(store.Conflict, "%s is larger than %d MiB.", path, maxTextFile>>20)
	}
	var text strings.Builder
	if _, err := run(s.command(ctx, "cat-file", "blob", f.id), "", &text); err != nil {
		return "", fmt.Errorf("%s can no longer be read: %w", path, err)
	}
	return storable(text.String()), nil
}

// Rewritten returns a regular file with the content that convert gives it. Any other stays as it is.
func (s Store) Rewritten(ctx context.Context, f File, convert func() (string, error)) (File, error) {
	if f.id == "" || f.mode == linkMode {
		return f, nil
	}
	content, err := convert()
	if err == nil {
		f.id, err = s.git(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
	}
	return f, err
}
