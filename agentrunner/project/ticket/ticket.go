// Package ticket reads, creates and moves the Markdown files under a project's
// .tickets folder. It touches nothing outside the project.
package ticket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"operator/agentrunner/textfile"
	"operator/store/filelock"
)

// The folders that a ticket passes through.
const (
	Queue      = "queue"
	InProgress = "in-progress"
	Completed  = "completed"
)

const topFolder = ".tickets"

var folders = []string{Queue, InProgress, Completed}

// ErrNotFound means that no folder has a ticket of that name.
var ErrNotFound = errors.New("no such ticket")

// Ticket is one file. Nothing in it can set permissions, a tool or a host.
type Ticket struct {
	Name     string // the file's name, which identifies it across folders
	Folder   string
	ID       string // the front matter's, or else Name without its extension
	Type     string // FEAT, FIX, TASK, INV or SPIKE
	Title    string
	Priority int       // from 0, critical, to 3, low
	Created  time.Time // from Name, in local time, or else when the file last changed
	Text     string    // the whole file, as UTF-8 with plain line ends
	// Budget is as written.
	Budget string
	// DependsOn is as written or, from Scan, the file names that it stands for.
	DependsOn []string
	Problem   string // why it cannot be launched
}

// Paired reports whether the ticket is worked on in conversation with a person.
func (t Ticket) Paired() bool { return paired(t.Type) }

// Scan lists a project's tickets by folder, then priority, then age.
func Scan(projectDir string) ([]Ticket, error) {
	p, err := open(projectDir)
	if err != nil {
		return nil, err
	}
	defer p.close()
	var tickets []Ticket
	for _, folder := range folders {
		entries, err := p.entries(folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot list the tickets of %s: %w", projectDir, err)
		}
		start := len(tickets)
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "~") {
				tickets = append(tickets, p.ticket(folder, name))
			}
		}
		slices.SortStableFunc(tickets[start:], func(a, b Ticket) int {
			return cmp.Or(a.Priority-b.Priority, a.Created.Compare(b.Created))
		})
	}
	resolveDependencies(tickets)
	return tickets, nil
}

// Read returns the ticket of that name, wherever it is. A file that cannot be
// used comes back with a Problem, not an error.
func Read(projectDir, name string) (Ticket, error) {
	p, err := open(projectDir)
	if err != nil {
		return Ticket{}, err
	}
	defer p.close()
	found := p.locate(name)
	if len(found) == 0 {
		return Ticket{}, p.notFound(name)
	}
	return p.ticket(found[0], name), nil
}

// RefuseLinks fails if one of a project's ticket folders is a link.
func RefuseLinks(projectDir string) error {
	for _, folder := range folders {
		dir := path.Join(projectDir, topFolder, folder)
		if _, err := os.Readlink(dir); err == nil {
			return fmt.Errorf("%s is a link, which a sandbox may have made; put the folder itself there", dir)
		}
	}
	return nil
}

// project is a project whose tickets are locked, so that no other Operator
// process moves one while we look for it.
type project struct {
	*os.Root
	lock *os.File // nil if there is no .tickets
}

func open(projectDir string) (project, error) {
	root, err := os.OpenRoot(projectDir)
	if err != nil {
		return project{}, err
	}
	p := project{Root: root}
	if p.lock, err = p.openDir(topFolder); errors.Is(err, fs.ErrNotExist) {
		return p, nil
	} else if err != nil {
		root.Close()
		return project{}, fmt.Errorf("cannot open the tickets of %s: %w", projectDir, err)
	}
	// Some network disks have no flock. Tickets work there too, without the guarantee.
	_ = filelock.Wait(context.Background(), p.lock, filelock.Exclusive)
	return p, nil
}

// openAt is open for a change to one ticket, and also returns its folder.
func openAt(projectDir, name string) (p project, folder string, err error) {
	if p, err = open(projectDir); err != nil {
		return p, "", err
	}
	switch found := p.locate(name); len(found) {
	case 1:
		return p, found[0], nil
	case 0:
		err = p.notFound(name)
	default:
		err = duplicate(name, found)
	}
	p.close()
	return project{}, "", err
}

func (p project) close() {
	if p.lock != nil {
		filelock.Release(p.lock)
	}
	p.Close()
}

func (p project) openDir(name string) (*os.File, error) {
	return p.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

func (p project) entries(folder string) ([]fs.DirEntry, error) {
	dir, err := p.openDir(path.Join(topFolder, folder))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func pathOf(folder, name string) string { return path.Join(topFolder, folder, name) }

// locate lists the folders that have a file of that name.
func (p project) locate(name string) (found []string) {
	if name == "" || name[0] == '.' || strings.Contains(name, "/") {
		return nil
	}
	for _, folder := range folders {
		if _, err := p.Lstat(pathOf(folder, name)); err == nil {
			found = append(found, folder)
		}
	}
	return found
}

func (p project) notFound(name string) error {
	return fmt.Errorf("%w: %q is not in %s", ErrNotFound, name, path.Join(p.Name(), topFolder))
}

func (p project) ticket(folder, name string) Ticket {
	data, info, err := p.read(pathOf(folder, name))
	t := parse(name, data)
	t.Folder = folder
	// A file that was last changed in the minute of its name was made then.
	if info != nil && (t.Created.IsZero() || t.Created.Equal(info.ModTime().Truncate(time.Minute))) {
		t.Created = info.ModTime()
	}
	if err != nil {
		t.Problem = err.Error()
	} else if found := p.locate(name); len(found) > 1 && folder != Completed {
		t.Problem = duplicate(name, found).Error()
	}
	return t
}

func duplicate(name string, found []string) error {
	return fmt.Errorf("there is a %s in both %s and %s; rename one of them", name, found[0], found[1])
}

// read follows no symlink, by which a ticket could hand the agent a file such as .env.
func (p project) read(name string) ([]byte, fs.FileInfo, error) {
	info, err := p.Lstat(name)
	switch ext := strings.ToLower(path.Ext(name)); {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, info, errors.New("not a regular file; put the ticket itself here, not a link to it")
	case ext != ".md" && ext != ".markdown":
		return nil, info, errors.New("not a Markdown file; give it a name that ends in .md")
	case info.Size() > textfile.MaxBytes:
		return nil, info, textfile.ErrTooLarge
	}
	f, err := p.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, info, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, textfile.MaxBytes))
	return data, info, err
}
