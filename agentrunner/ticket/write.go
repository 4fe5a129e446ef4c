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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"
)

var statuses = map[string]string{Queue: "queued", InProgress: "in-progress", Completed: "completed"}

// Move puts a ticket in a folder and brings its status key, if it has one, into
// step. Repeating it after a crash finishes whichever half was left.
func Move(projectDir, name, folder string) error {
	status, ok := statuses[folder]
	if !ok {
		return fmt.Errorf("%q is not a ticket folder; use %s", folder, strings.Join(folders, ", "))
	}
	p, err := open(projectDir)
	if err != nil {
		return err
	}
	defer p.close()
	found := p.locate(name)
	if len(found) == 0 {
		return p.notFound(name)
	} else if len(found) > 1 {
		return duplicate(name, found)
	}
	target := pathOf(folder, name)
	if found[0] != folder {
		if err := p.MkdirAll(path.Dir(target), 0o777); err != nil {
			return err
		}
		if err := p.Rename(pathOf(found[0], name), target); err != nil {
			return err
		}
	}
	if data, info, err := p.read(target); err == nil {
		if updated := restatus(data, status); !bytes.Equal(updated, data) {
			return p.write(target, updated, info)
		}
	}
	return nil
}

// restatus is withStatus for a file in any encoding that we read.
func restatus(data []byte, status string) []byte {
	for mark, order := range map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian} {
		if !bytes.HasPrefix(data, []byte(mark)) {
			continue
		}
		utf16 := unicode.UTF16(order, unicode.UseBOM)
		text, _ := utf16.NewDecoder().String(string(data))
		if same, _ := utf16.NewEncoder().String(text); same != string(data) {
			return data // damaged, and rewriting would lose bytes
		}
		updated, _ := utf16.NewEncoder().String(withStatus(text, status))
		return []byte(updated)
	}
	return []byte(withStatus(string(data), status))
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
	At                          time.Time
}

// New writes a ticket into the queue and returns its name. The same Draft, At
// included, gives the same ticket again, even after that has moved on.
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
	data := []byte(strings.TrimSpace(fmt.Sprintf("---\nstatus: %s\npriority: P%d-%s\ncreated: %s\n---\n\n# %s\n\n%s",
		statuses[Queue], priority, priorities[priority], d.At.UTC().Format(time.RFC3339), title, lineEnds.Replace(d.Body))) + "\n")
	if len(data)+len(InProgress) > maxFileBytes {
		return "", errors.New("the ticket is larger than the limit of 1 MiB")
	}
	if problem := parse("", data).Problem; problem != "" {
		return "", errors.New("the ticket is " + problem)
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
		if other, _, _ := p.read(pathOf(found[0], name)); bytes.Equal(restatus(other, statuses[Queue]), data) {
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
