package ticket

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"operator/agentrunner/textfile"
)

var statuses = map[string]string{Queue: "queued", InProgress: "in-progress", Completed: "completed"}

// Move puts a ticket in a folder and brings its status key, if it has one, into
// step. Repeating it after a crash finishes whichever half was left.
func Move(projectDir, name, folder string) error {
	status, ok := statuses[folder]
	if !ok {
		return fmt.Errorf("%q is not a ticket folder; use %s", folder, strings.Join(folders, ", "))
	}
	p, from, err := openAt(projectDir, name)
	if err != nil {
		return err
	}
	defer p.close()
	target := pathOf(folder, name)
	if from != folder {
		if err := p.MkdirAll(path.Dir(target), 0o777); err != nil {
			return err
		}
		if err := p.Rename(pathOf(from, name), target); err != nil {
			return err
		}
	}
	if data, info, err := p.read(target); err == nil {
		if updated := withStatus(data, status); !bytes.Equal(updated, data) {
			return p.write(target, updated, info)
		}
	}
	return nil
}

// write replaces a file atomically, keeping the mode and time of the old one, if
// any: a plain ticket's time is its place in the queue.
func (p project) write(name string, data []byte, old fs.FileInfo) error {
	temp := path.Join(path.Dir(name), ".operator-writing")
	_ = p.Remove(temp)
	f, err := p.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil && old != nil {
		err = errors.Join(p.Chmod(temp, old.Mode().Perm()), p.Chtimes(temp, time.Time{}, old.ModTime()))
	}
	if err != nil {
		_ = p.Remove(temp)
		return err
	}
	return p.Rename(temp, name)
}

// Draft is a ticket to be created. Type defaults to TASK, Priority to medium and At to now.
type Draft struct {
	Type, Title, Body, Priority string
	// DependsOn has ids or file names, with commas between them.
	DependsOn string
	At        time.Time
}

// New writes a ticket into the queue and returns its name. The same Draft within
// a second of At gives the same ticket again, even after that has moved on.
func New(projectDir string, d Draft) (name string, err error) {
	kind := types[cmp.Or(strings.ToUpper(strings.TrimSpace(d.Type)), "TASK")]
	if kind == "" {
		return "", fmt.Errorf("type %q is not one of FEAT, FIX, TASK, INV and SPIKE", d.Type)
	}
	priority, err := parsePriority(d.Priority)
	if err != nil {
		return "", err
	}
	title := strings.Join(strings.Fields(d.Title), " ")
	if title == "" {
		return "", errors.New("a ticket needs a title")
	}
	if d.At.IsZero() {
		d.At = time.Now()
	}
	needs := strings.Join(strings.Fields(d.DependsOn), " ")
	if needs != "" {
		needs = "depends_on: " + needs + "\n"
	}
	madeAt := func(at time.Time) []byte {
		return []byte(plain(fmt.Sprintf("---\nstatus: %s\npriority: P%d-%s\ncreated: %s\n%s---\n\n# %s\n\n%s",
			statuses[Queue], priority, priorities[priority], at.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano), needs, title, d.Body)) + "\n")
	}
	data := madeAt(d.At)
	if len(data)+len(InProgress) > textfile.MaxBytes {
		return "", fmt.Errorf("the ticket is %w", textfile.ErrTooLarge)
	}
	if problem := parse("", data).Problem; problem != "" {
		return "", errors.New(problem)
	}

	if projectDir, err = filepath.Abs(projectDir); err != nil {
		return "", err
	}
	if err := makeQueue(projectDir); err != nil {
		return "", fmt.Errorf("cannot make a ticket queue in %s: %w", projectDir, err)
	}
	p, err := open(projectDir)
	if err != nil {
		return "", err
	}
	defer p.close()
	stem := strings.Join([]string{d.At.Local().Format(stampLayout), kind, slug(filepath.Base(projectDir), "project"), slug(title, "ticket")}, "-")
	name = stem + ".md"
	for n := 2; ; n++ {
		found := p.locate(name)
		if len(found) == 0 {
			return name, p.write(pathOf(Queue, name), data, nil)
		}
		other, _, _ := p.read(pathOf(found[0], name))
		front, _, _ := splitFrontMatter(string(other))
		if made, ok := front.made(); ok && d.At.Sub(made).Abs() < time.Second && bytes.Equal(withStatus(other, statuses[Queue]), madeAt(made)) {
			return name, nil
		}
		name = fmt.Sprintf("%s-%d.md", stem, n)
	}
}

func makeQueue(projectDir string) error {
	root, err := os.OpenRoot(projectDir)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.MkdirAll(pathOf(Queue, ""), 0o777)
}

var notWord = regexp.MustCompile(`[^\pL\pM\pN]+`)

// slug keeps letters and digits of any script, and is short enough for two to fit in a file name.
func slug(text, fallback string) string {
	text = strings.Trim(notWord.ReplaceAllString(strings.ToLower(norm.NFC.String(text)), "-"), "-")
	return cmp.Or(strings.TrimRight(strings.ToValidUTF8(text[:min(len(text), 60)], ""), "-"), fallback)
}
