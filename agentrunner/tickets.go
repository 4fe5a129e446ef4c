package agentrunner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"operator/agentrunner/proc"
	"operator/agentrunner/ticket"
	"operator/store"
)

// ticketPoll is how often ticket folders are checked for edits by hand.
const ticketPoll = time.Second

// keepTickets keeps the machine's ticket files and their rows in step. It never launches one.
func (r *Runner) keepTickets(ctx context.Context) {
	watcher := r.store.Watch(store.TopicTickets)
	defer watcher.Close()
	// seen holds each project's fingerprint at its last sync; clearing it syncs them all.
	seen := map[string]string{}
	for going := true; going; going = await(ctx, watcher.C, ticketPoll) {
		if len(seen) == 0 || len(watcher.Changed()) > 0 {
			projects, err := r.store.Projects(ctx)
			if clear(seen); err != nil {
				continue
			}
			seen[r.config.DefaultDir] = "" // it becomes a project once it has tickets
			for _, project := range projects {
				if project.Machine == r.config.Machine {
					seen[project.Dir] = "stale"
				}
			}
		}
		for dir, last := range seen {
			if now := fingerprint(dir); now != last {
				err := r.syncTickets(ctx, dir)
				if report(ctx, "read the tickets of "+dir, err); !store.Passing(err) {
					seen[dir] = now
				}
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

func (r *Runner) syncTickets(ctx context.Context, dir string) error {
	return r.store.SyncTickets(ctx, store.Project{Machine: r.config.Machine, Dir: dir}, func(known []store.Ticket) ([]store.Ticket, error) {
		stuck := map[string]string{}
		for _, t := range known {
			if t.MoveTo == "" {
				continue
			}
			if err := ticket.Move(dir, t.Name, t.MoveTo); err != nil {
				stuck[t.Name] = fmt.Sprintf("It cannot be moved to %s: %v", t.MoveTo, err)
			}
		}
		files, err := ticket.Scan(dir)
		var found []store.Ticket
		named := map[string]bool{}
		for _, f := range files {
			t := store.Ticket{Name: f.Name, Folder: f.Folder, Label: f.ID, Type: f.Type, Title: f.Title, Priority: f.Priority,
				Paired: f.Paired(), Problem: f.Problem, CreatedAt: f.Created}
			if named[f.Name] {
				t.Name, t.Problem = f.Folder+"/"+f.Name, "A ticket in another folder has the same name; rename one of them."
			} else if len(f.Text) > store.MaxPrompt {
				t.Problem = "It is longer than a prompt's limit of 256 KiB; move the bulk to a file that it names."
			} else if t.Problem == "" {
				t.Problem = stuck[f.Name]
			}
			named[f.Name], found = true, append(found, t)
		}
		return found, err
	})
}

// OpenProject checks a directory and brings its tickets and their rows into step.
func (r *Runner) OpenProject(ctx context.Context, dir string) (store.Project, error) {
	dir, err := r.checkDir(dir)
	if err == nil {
		err = r.syncTickets(ctx, dir)
	}
	return store.Project{Machine: r.config.Machine, Dir: dir}, err
}

// NewTicket writes a ticket into a project's queue.
func (r *Runner) NewTicket(ctx context.Context, n store.NewTicket) (store.Ticket, error) {
	dir, err := r.checkDir(n.Project.Dir)
	if err != nil {
		return store.Ticket{}, err
	}
	name, err := ticket.New(dir, ticket.Draft{Type: n.Type, Title: n.Title, Body: n.Body, Priority: n.Priority, At: n.At.Local()})
	if err != nil {
		return store.Ticket{}, store.Refuse(store.Invalid, "%v", err)
	}
	project, err := r.OpenProject(ctx, dir)
	if err != nil {
		return store.Ticket{}, err
	}
	tickets, err := r.store.Tickets(ctx, project)
	for _, t := range tickets {
		if t.Name == name {
			return t, nil
		}
	}
	return store.Ticket{}, errors.Join(err, fmt.Errorf("the ticket %s was written but cannot be found again", name))
}

// PrepareTicket returns the run that launching a ticket would start.
func (r *Runner) PrepareTicket(ctx context.Context, l store.Launch) (n store.NewRun, err error) {
	t, err := r.store.Ticket(ctx, l.TicketID)
	if err != nil {
		return n, err
	}
	if t.Machine != r.config.Machine {
		return n, store.Refuse(store.Invalid, "%s is on the machine %s; launch it from there, or from the board.", t.Name, t.Machine)
	}
	file, err := ticket.Read(t.Project, t.Name)
	if err == nil && file.Problem != "" {
		err = errors.New(file.Problem)
	}
	if err != nil {
		return n, store.Refuse(store.Invalid, "%s cannot be launched: %v", t.Name, err)
	}
	n = store.NewRun{Kind: store.KindTicket, Title: store.Headline(file.Title, 200), Prompt: file.Text, Tool: l.Tool, Model: l.Model,
		Host: l.Host, Key: l.Key, Pin: l.Pin, Permissions: t.Permissions()}
	if l.Host == "" {
		n.Dir, n.Worktree = t.Project, !t.Paired
	}
	if n, err = r.Prepare(ctx, n); err != nil {
		return n, err
	}
	if l.Host == "" { // refusing here leaves the ticket, and the rest of a queue being worked, where they are
		tool, err := r.catalog.Load().Get(n.Tool)
		if err == nil {
			err = tool.Ready(ctx)
		}
		if err != nil {
			return n, store.Refuse(store.Invalid, "%s was not launched: %v", t.Name, err)
		}
	}
	project := proc.NewLocal(proc.Options{Dir: t.Project})
	defer project.Close()
	guide, err := project.ReadFile(ctx, "CLAUDE.md")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.Prepared.Warnings = append(n.Prepared.Warnings, "The project's CLAUDE.md was not passed on: "+err.Error())
	}
	n.Prepared.Instructions = string(guide)
	return n, nil
}

// LaunchTicket starts a queued ticket's run and moves its file.
func (r *Runner) LaunchTicket(ctx context.Context, l store.Launch) (sub store.Submission, err error) {
	t, err := r.store.Ticket(ctx, l.TicketID)
	if err == nil {
		err = r.syncTickets(ctx, t.Project) // the file may have been moved or retyped a moment ago
	}
	if err != nil {
		return sub, err
	}
	n, err := r.PrepareTicket(ctx, l)
	if err != nil {
		return sub, err
	}
	if sub, err = r.store.StartTicket(ctx, t.ID, n); err == nil {
		report(ctx, "move "+t.Name, r.syncTickets(ctx, t.Project))
	}
	return sub, err
}
