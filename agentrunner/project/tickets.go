package project

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"operator/agentrunner/project/ticket"
	"operator/store"
)

// ticketPoll is how often ticket folders are checked for edits by hand.
const ticketPoll = time.Second

// Keep keeps the machine's ticket files and their rows in step. It never launches one.
func (b Board) Keep(ctx context.Context) {
	watcher := b.machine.Store.Watch(store.TopicTickets)
	defer watcher.Close()
	// seen holds each project's fingerprint at its last sync. Rows change with every step of every ticket's run, so
	// only their moves are made at once. Whatever else they need takes all the files, and waits until store.Backstop has passed.
	seen := map[string]string{}
	var polled, cleared time.Time
	for going, changed := true, true; going; going = watcher.Await(ctx, ticketPoll) {
		told := len(watcher.Changed()) > 0
		if changed = changed || told; changed && time.Since(cleared) >= store.Backstop {
			clear(seen)
			changed, cleared = false, time.Now()
		}
		if len(seen) == 0 || told {
			seen = b.followed(ctx, seen)
		}
		if time.Since(polled) >= ticketPoll {
			b.poll(ctx, seen)
			polled = time.Now()
		}
	}
}

// followed makes the moves of the machine's projects, and returns those with their fingerprints, or none if they cannot be listed.
func (b Board) followed(ctx context.Context, seen map[string]string) map[string]string {
	projects, err := b.machine.Store.Boards(ctx)
	if err != nil {
		return nil
	}
	followed := map[string]string{b.machine.DefaultDir: ""} // it becomes a project once it has tickets
	for _, project := range projects {
		if project.Machine != b.machine.Name {
			continue
		}
		last, known := seen[project.Dir]
		if err := b.move(ctx, project.Dir); err != nil || !known {
			last = "stale"
		}
		followed[project.Dir] = last
	}
	return followed
}

// poll syncs the projects whose files have changed.
func (b Board) poll(ctx context.Context, seen map[string]string) {
	for dir, last := range seen {
		if now := fingerprint(dir); now != last {
			sync := b.machine.Store.ResyncTickets
			if dir == b.machine.DefaultDir && now != "" {
				sync = b.machine.Store.SyncTickets
			}
			err := sync(ctx, b.project(dir), b.visitor(dir))
			if store.Report(ctx, "read the tickets of "+dir, err); !store.Passing(err) {
				seen[dir] = now
			}
		}
	}
}

// fingerprint changes whenever a ticket does, and is empty when there are none.
func fingerprint(project string) string {
	sum, found := sha256.New(), false
	for _, folder := range []string{ticket.Queue, ticket.InProgress, ticket.Completed} {
		entries, _ := os.ReadDir(filepath.Join(project, ".tickets", folder))
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				found = true
				fmt.Fprintln(sum, folder, entry.Name(), info.Size(), info.Mode(), info.ModTime().UnixNano())
			}
		}
	}
	if !found {
		return ""
	}
	return string(sum.Sum(nil))
}

// Sync makes the moves that a project's rows ask for, and records what its files say.
func (b Board) Sync(ctx context.Context, dir string) error {
	return b.machine.Store.ResyncTickets(ctx, b.project(dir), b.visitor(dir))
}

func (b Board) project(dir string) store.Board {
	return store.Board{Machine: b.machine.Name, Dir: dir}
}

func (b Board) visitor(dir string) store.TicketVisitor {
	return func(known []store.Ticket) ([]store.Ticket, error) {
		if err := b.checkFolders(dir); err != nil {
			return nil, err
		}
		stuck := map[string]string{}
		for _, t := range known {
			if t.MoveTo == "" {
				continue
			}
			if err := ticket.Move(dir, t.Name, t.MoveTo); err != nil {
				stuck[t.Name] = fmt.Sprintf("It cannot be moved to %s: %v", t.MoveTo, err)
			}
		}
		found, err := b.scan(dir)
		for i, t := range found {
			found[i].Problem = cmp.Or(t.Problem, stuck[t.Name])
		}
		return found, err
	}
}

// scan returns what a project's files say.
func (b Board) scan(dir string) (found []store.Ticket, err error) {
	if err := b.checkFolders(dir); err != nil {
		return nil, err
	}
	files, err := ticket.Scan(dir)
	named := map[string]bool{}
	for _, f := range files {
		t := store.Ticket{Machine: b.machine.Name, Project: dir, Name: f.Name, Folder: f.Folder, Label: f.ID, Type: f.Type, Title: f.Title,
			Priority: f.Priority, Paired: f.Paired(), Problem: f.Problem, CreatedAt: f.Created, Text: f.Text, DependsOn: f.DependsOn, Version: version(f)}
		if named[f.Name] {
			t.Name, t.Problem = f.Folder+"/"+f.Name, "A ticket in another folder has the same name; rename one of them."
		} else if len(f.Text) > store.MaxPrompt {
			t.Problem = "It is longer than a prompt's limit of 256 KiB; move the bulk to a file that it names."
		}
		named[f.Name], found = true, append(found, t)
	}
	return found, err
}

// Open checks a directory, makes a board of it, and brings its tickets and their rows into step.
func (b Board) Open(ctx context.Context, dir string) (store.Board, error) {
	dir, err := b.machine.FindDir(ctx, dir)
	if err == nil {
		err = b.machine.Store.SyncTickets(ctx, b.project(dir), b.visitor(dir))
	}
	return b.project(dir), err
}

// NewTicket writes a ticket into a project's queue.
func (b Board) NewTicket(ctx context.Context, n store.NewTicket) (store.Ticket, error) {
	dir, err := b.machine.FindDir(ctx, n.Project.Dir)
	if err != nil {
		return store.Ticket{}, err
	}
	name, err := ticket.New(dir, ticket.Draft{Type: n.Type, Title: n.Title, Body: n.Body, Priority: n.Priority, DependsOn: n.DependsOn, At: n.At.Local()})
	if err != nil {
		return store.Ticket{}, store.Refuse(store.Invalid, "%v", err)
	}
	store.Report(ctx, "record who wrote a ticket", b.machine.Store.TicketWritten(ctx, name))
	return b.Adopt(ctx, dir, name)
}

// Adopt returns the row of a ticket's file, and has its project followed if it is not yet.
func (b Board) Adopt(ctx context.Context, dir, name string) (store.Ticket, error) {
	project, err := b.Open(ctx, dir)
	if err != nil {
		return store.Ticket{}, err
	}
	tickets, err := b.machine.Store.Tickets(ctx, project)
	for _, t := range tickets {
		if t.Name == name {
			return t, nil
		}
	}
	return store.Ticket{}, cmp.Or(err, store.Refuse(store.NotFound, "The ticket %s cannot be found in %s.", name, dir))
}
