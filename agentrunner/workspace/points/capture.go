package points

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxFile is the size above which a file is named but not kept.
	MaxFile = 10 << 20
	// One point takes in at most so much that is new.
	maxNewFiles = 100_000
	maxNewBytes = 2 << 30
)

// Source is a workspace.
type Source struct {
	Root string
	// GitDir is empty if Root's own .git may be believed.
	GitDir string
}

// Point is a restore point. Head is the commit that was checked out, if any.
type Point struct{ ID, Head string }

// repository is what the workspace's own git says, in commands that only read its settings.
type repository struct{ own, common, format, head, excludes string }

func (src Source) ask(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", src.Root}, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG_")
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C", "GIT_CEILING_DIRECTORIES="+filepath.Dir(src.Root))
	if src.GitDir != "" {
		cmd.Env = append(cmd.Env, "GIT_DIR="+src.GitDir)
	}
	return output(cmd, "")
}

func (src Source) repository(ctx context.Context) (r repository, err error) {
	out, err := src.ask(ctx, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format", "--quiet", "--verify", "HEAD")
	lines := append(strings.Split(out, "\n"), "") // before a first commit there is no HEAD, which git counts as a failure
	if len(lines) < 4 || len(lines) > 5 || !filepath.IsAbs(lines[0]) {
		return r, cmp.Or(err, errors.New("git 2.38 or later is needed, and a path without a line break"))
	}
	home, _ := os.UserHomeDir()
	usual := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "ignore")
	r = repository{own: lines[0], common: lines[1], format: lines[2], head: lines[3]}
	r.excludes, err = src.ask(ctx, "config", "--type=path", "--default", usual, "core.excludesFile")
	return r, err
}

// packs changes when the repository collects its garbage, among which may be what was borrowed.
func (r repository) packs() string {
	var stat unix.Stat_t
	_ = unix.Stat(filepath.Join(r.common, "objects", "pack"), &stat)
	return fmt.Sprint(stat.Ino, stat.Ctim.Nano())
}

// Capture takes a restore point.
func (s Store) Capture(ctx context.Context, src Source) (Point, error) {
	r, err := src.repository(ctx)
	if err != nil {
		return Point{}, err
	}
	s = s.with("GIT_WORK_TREE=" + src.Root)
	if head, _ := os.ReadFile(filepath.Join(s.dir, "HEAD")); len(head) > 0 && string(head) != unseeded && string(readRegular(filepath.Join(s.dir, "packs"))) == r.packs() {
		if id, err := s.capture(ctx, src.Root, r); err == nil || ctx.Err() != nil {
			return Point{id, r.head}, err
		}
		// A file vanished as it was read, or the repository has dropped objects that the last point borrowed.
	}
	if err := s.seed(ctx, r); err != nil {
		return Point{}, err
	}
	id, err := s.capture(ctx, src.Root, r)
	return Point{id, r.head}, err
}

var unreadable = regexp.MustCompile(`(?m)^warning: could not open directory '(.*)': `)

func (s Store) capture(ctx context.Context, root string, r repository) (string, error) {
	exclude := readRegular(filepath.Join(r.common, "info", "exclude"))
	if real, err := filepath.EvalSymlinks(s.stateDir); err == nil && strings.HasPrefix(real, root+"/") {
		exclude = fmt.Appendf(exclude, "\n%s/\n", regexp.QuoteMeta(real[len(root):]))
	}
	unsettled := records(string(readRegular(filepath.Join(s.dir, "unsettled"))))
	if err := cmp.Or(s.write("info/exclude", exclude), s.distrust(ctx, unsettled)); err != nil {
		return "", err
	}
	var status strings.Builder
	warnings, err := run(s.command(ctx, "-c", "core.excludesFile="+r.excludes, "status", "--porcelain", "-z", "--no-renames",
		"--untracked-files=all", "--ignored=matching"), "", &status)
	if err != nil {
		return "", err
	}
	notes := Notes{Large: map[string]string{}}
	for _, match := range unreadable.FindAllStringSubmatch(warnings, -1) {
		notes.Ignored = append(notes.Ignored, match[1])
	}
	var keep, drop []string
	var size int64
	for _, record := range records(status.String()) {
		var stat unix.Stat_t
		switch state, path := record[1], record[3:]; {
		case state == ' ':
		case state == '!':
			notes.Ignored = append(notes.Ignored, path)
		case strings.HasSuffix(path, "/"):
			notes.Nested = append(notes.Nested, path)
		case state == 'D' || unix.Lstat(filepath.Join(root, path), &stat) != nil:
			drop = append(drop, path)
		case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
			keep = append(keep, path)
		case stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Access(filepath.Join(root, path), unix.R_OK) != nil:
			drop, notes.Ignored = append(drop, path), append(notes.Ignored, path)
		case stat.Size > MaxFile:
			drop, notes.Large[path] = append(drop, path), fmt.Sprint(stat.Size, stat.Ctim.Nano())
		default:
			keep, size = append(keep, path), size+stat.Size
		}
	}
	if len(keep) > maxNewFiles || size > maxNewBytes {
		return "", fmt.Errorf("more than %d files or %d GiB are new; have git ignore what is generated", maxNewFiles, maxNewBytes>>30)
	}
	unsettled = slices.DeleteFunc(slices.Concat(unsettled, keep), func(path string) bool {
		var stat unix.Stat_t
		return unix.Lstat(filepath.Join(root, path), &stat) != nil || !isUnsettled(stat.Ctim.Sec, stat.Mtim.Sec)
	})
	slices.Sort(unsettled)
	if err := cmp.Or(s.write("unsettled", []byte(strings.Join(slices.Compact(unsettled), "\x00"))),
		s.updateIndex(ctx, drop, "--force-remove", "--stdin"), s.updateIndex(ctx, keep, "--add", "--remove", "--replace", "--stdin")); err != nil {
		return "", err
	}
	s.stampSubmodules(ctx, root, notes)
	return s.commitIndex(ctx, notes)
}

// isUnsettled reports whether a file could change again without git seeing it.
// Git compares times by the second, and is wary only of a recent modification time.
func isUnsettled(changed, modified int64) bool {
	return modified < changed && changed >= time.Now().Unix()-2
}

// distrust has git read some files again, whatever their times say.
func (s Store) distrust(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	out, err := s.git(ctx, "", "ls-files", "--stage", "-z")
	return cmp.Or(err, s.updateIndex(ctx, slices.DeleteFunc(records(out), func(entry string) bool {
		_, path, _ := strings.Cut(entry, "\t")
		_, found := slices.BinarySearch(paths, path)
		return !found
	}), "--index-info"))
}

func (s Store) updateIndex(ctx context.Context, input []string, args ...string) (err error) {
	if len(input) > 0 {
		_, err = s.git(ctx, strings.Join(input, "\x00")+"\x00", append([]string{"update-index", "-z"}, args...)...)
	}
	return err
}

// commitIndex also moves HEAD, so that the next status lists only what is new.
func (s Store) commitIndex(ctx context.Context, notes Notes) (string, error) {
	id, err := s.git(ctx, "", "write-tree")
	if err == nil {
		id, err = s.Commit(ctx, id, notes)
	}
	if err != nil {
		return "", err
	}
	return id, s.write("HEAD", []byte(id+"\n"))
}

func (s Store) write(name string, data []byte) error {
	path := filepath.Join(s.dir, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// readRegular reads nothing of what is missing, or a pipe that would hold us up.
func readRegular(path string) (data []byte) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		data, _ = os.ReadFile(path)
	}
	return data
}

// unseen returns a function that says why a side knows nothing of a path, or "".
func (n Notes) unseen() func(path string) string {
	why := map[string]string{}
	for path := range n.Large {
		why[path] = fmt.Sprintf("larger than %d MiB", MaxFile>>20)
	}
	for reason, paths := range map[string][]string{"ignored by git": n.Ignored, "in a repository of its own": n.Nested} {
		for _, path := range paths {
			why[strings.TrimSuffix(path, "/")] = reason
		}
	}
	return func(path string) string {
		for ; path != "." && why[path] == ""; path = filepath.Dir(path) {
		}
		return why[path]
	}
}
