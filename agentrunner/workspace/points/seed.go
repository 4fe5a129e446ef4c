package points

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const unseeded = "ref: refs/heads/none\n"

// The index is split because writing all of it, three times, would cost a point more than its git status.
const config = `[core]
	repositoryFormatVersion = 1
	quotePath = false
	looseCompression = 1
	untrackedCache = false
	splitIndex = true
[splitIndex]
	sharedIndexExpire = 1.hour.ago
[extensions]
	objectFormat = %s
[index]
	skipHash = true
[user]
	name = Operator
	email = operator@localhost
`

// verbatim switches off whatever a repository's attributes would do to a file's bytes.
const verbatim = "* -text -eol -filter -ident -working-tree-encoding\n"

// seed starts from a copy of the repository's index, so that no unchanged file is read or stored.
func (s Store) seed(ctx context.Context, r repository) error {
	if err := cmp.Or(s.write("HEAD", []byte(unseeded)), s.write("packs", []byte(r.packs())), s.write("config", fmt.Appendf(nil, config, r.format)),
		s.write("objects/info/alternates", []byte(filepath.Join(r.common, "objects")+"\n")),
		s.write("info/attributes", readRegular(filepath.Join(r.common, "info", "attributes"))), os.MkdirAll(filepath.Join(s.dir, "refs"), 0o700)); err != nil {
		return err
	}
	if s.borrowIndex(ctx, r) != nil { // there is none, or it cannot be used: every file is read instead
		if err := os.RemoveAll(filepath.Join(s.dir, "index")); err != nil {
			return err
		}
	}
	if err := s.write("info/attributes", []byte(verbatim)); err != nil {
		return err
	}
	_, err := s.commitIndex(ctx, Notes{})
	return err
}

// borrowIndex keeps an entry as it is only if its object has the very bytes of its file.
func (s Store) borrowIndex(ctx context.Context, r repository) error {
	entries, _ := os.ReadDir(r.own)
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			info, err := entry.Info() // by the index's time git spots edits made in the same instant as it
			if err != nil {
				return err
			}
			if err := cmp.Or(s.write(name, readRegular(filepath.Join(r.own, name))), os.Chtimes(filepath.Join(s.dir, name), info.ModTime(), info.ModTime())); err != nil {
				return err
			}
		}
	}
	listing, err := s.git(ctx, "", "ls-files", "--stage", "-v", "--debug", "-z")
	if err != nil {
		return err
	}
	index := parseIndex(listing)
	var ids strings.Builder
	for _, e := range index {
		ids.WriteString(e.id + "\n")
	}
	out, err := s.git(ctx, ids.String(), "cat-file", "--buffer", "--batch-check=%(objectsize)")
	sizes := strings.Split(out, "\n")
	if err != nil || len(sizes) != len(index) {
		return cmp.Or(err, os.ErrInvalid)
	}
	filtered := map[string]bool{}
	if strings.Contains(listing, ".gitattributes\x00") || len(readRegular(filepath.Join(s.dir, "info", "attributes"))) > 0 {
		if out, err = s.git(ctx, "", "ls-files", "-z", "--", ":(exclude,attr:!filter)"); err != nil {
			return err
		}
		for _, path := range records(out) {
			filtered[path] = true
		}
	}
	var edits, unsettled []string
	for i, e := range index {
		switch {
		case e.mode == submoduleMode || e.stage != "0" || strings.HasSuffix(sizes[i], "missing"):
			edits = append(edits, "0 "+e.id+"\t"+e.path)
		case e.tag != "H" || e.size != sizes[i] || filtered[e.path]: // hidden from git, or converted as it was checked out
			edits = append(edits, e.mode+" "+e.id+"\t"+e.path)
		case isUnsettled(e.changed, e.modified):
			unsettled = append(unsettled, e.path)
		}
	}
	return cmp.Or(s.updateIndex(ctx, edits, "--index-info"), s.write("unsettled", []byte(strings.Join(unsettled, "\x00"))))
}

type indexEntry struct {
	tag, mode, id, stage, path, size string
	changed, modified                int64
}

// parseIndex reads records of "TAG MODE ID STAGE\tPATH\0", each followed by five lines of what git knows of the file.
func parseIndex(listing string) (index []indexEntry) {
	for {
		head, rest, found := strings.Cut(listing, "\x00")
		info, path, _ := strings.Cut(head, "\t")
		fields := strings.Fields(info)
		if !found || len(fields) != 4 {
			return index
		}
		next := func(name, end string) (value string) {
			_, rest, _ = strings.Cut(rest, name)
			value, rest, _ = strings.Cut(rest, end)
			return value
		}
		e := indexEntry{tag: fields[0], mode: fields[1], id: fields[2], stage: fields[3], path: path}
		e.changed, _ = strconv.ParseInt(next("ctime: ", ":"), 10, 64)
		e.modified, _ = strconv.ParseInt(next("mtime: ", ":"), 10, 64)
		e.size = next("size: ", "\t")
		next("flags: ", "\n")
		index, listing = append(index, e), rest
	}
}
