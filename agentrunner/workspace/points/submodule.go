package points

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var submodulePath = regexp.MustCompile(`(?m)^\s*path\s*=\s*"?(.*?)"?\s*$`)

// stampSubmodules lets Changes say that one was written to. Like git status, it does not look into other inner repositories.
func (s Store) stampSubmodules(ctx context.Context, root string, notes Notes) {
	for _, match := range submodulePath.FindAllSubmatch(readRegular(filepath.Join(root, ".gitmodules")), -1) {
		if path := string(match[1]) + "/"; slices.Contains(notes.Nested, path) {
			digest := sha256.New()
			s.stampFiles(ctx, filepath.Join(root, path), digest)
			notes.Large[path] = fmt.Sprintf("%x", digest.Sum(nil)[:12])
		}
	}
}

// stampFiles lists a repository against an empty index, so that nothing of its own but its ignore files is read.
// One that cannot be listed has no files, and does not cost the workspace its point.
func (s Store) stampFiles(ctx context.Context, dir string, digest io.Writer) {
	out, _ := s.with("GIT_WORK_TREE="+dir, "GIT_INDEX_FILE="+filepath.Join(s.dir, "none")).git(ctx, "", "ls-files", "-z", "--others", "--exclude-standard")
	for _, path := range records(out) {
		var stat unix.Stat_t
		if strings.HasSuffix(path, "/") {
			s.stampFiles(ctx, filepath.Join(dir, path), digest)
		} else if unix.Lstat(filepath.Join(dir, path), &stat) == nil {
			fmt.Fprintln(digest, path, stat.Size, stat.Ctim.Nano())
		}
	}
}
