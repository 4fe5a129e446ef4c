package session

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/project/locate"
	"operator/store"
	"operator/store/transcript"
)

const (
	// maxListed is how many of a project's sessions are listed.
	maxListed = 50
	// maxBeforePrompt is how far into a file its first prompt is looked for.
	maxBeforePrompt = 32 << 20
	maxImport       = 256 << 20
)

// Importer makes runs of the sessions that were begun in a machine's terminals.
type Importer struct{ Machine *machine.Machine }

// candidate is a session file with the tool that reads it.
type candidate struct {
	driver.Found
	tool      *catalog.Tool
	historian driver.Historian
	info      os.FileInfo
}

func (c candidate) spec() driver.Spec {
	return driver.Spec{Tool: c.tool.Name, Dir: c.Dir, Session: c.Saved}
}

// candidates returns the sessions of one tool or, if that is empty, of all, newest first.
// Tools that share a home have the same sessions, and those go to the first.
func (im Importer) candidates(only string, roots []string) (all []candidate) {
	for _, offered := range im.Machine.Describe().Tools {
		tool, err := im.Machine.Tool(offered.Name)
		if err != nil || !tool.Sessions || only != "" && tool.Name != only {
			continue
		}
		historian, ok := driverFor(tool).(driver.Historian)
		if !ok {
			continue
		}
		for _, found := range historian.Sessions(driver.Spec{Tool: tool.Name}, roots, tool.Getenv) {
			if info, err := os.Stat(found.Path); err == nil && info.Mode().IsRegular() {
				all = append(all, candidate{found, tool, historian, info})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(c candidate) bool {
		defer func() { seen[c.ID] = true }()
		return seen[c.ID]
	})
}

// describe reads a session as far as its first prompt. It has no Title if there is none.
func (c candidate) describe() store.TerminalSession {
	session := store.TerminalSession{ID: c.ID, Tool: c.tool.Name, Dir: c.Dir, UpdatedAt: c.info.ModTime()}
	file, err := os.Open(c.Path)
	if err != nil {
		return session
	}
	defer file.Close()
	for past := range c.historian.History(c.spec(), io.LimitReader(file, maxBeforePrompt)) {
		if past.Prompt == "" {
			continue
		}
		session.Title, session.Dir = transcript.Headline(past.Prompt, 200), cmp.Or(session.Dir, past.Dir)
		// A command such as /clear says little about the session.
		if !strings.HasPrefix(past.Prompt, "/") || strings.Contains(past.Prompt, " ") {
			break
		}
	}
	return session
}

// List returns the latest sessions of the project at a directory that are not Operator's already.
func (im Importer) List(ctx context.Context, at store.Place) (list store.TerminalSessions, err error) {
	place := locate.Dir(at.Dir)
	all := im.candidates("", place.Workspaces())
	ids := make([]string, len(all))
	for i, c := range all {
		ids[i] = c.ID
	}
	var known []string
	if st := im.Machine.Store; st != nil {
		known, err = st.KnownSessions(ctx, im.Machine.Name, ids)
	}
	slices.Sort(known)
	list.Sessions = []store.TerminalSession{}
	for _, c := range all {
		if _, isKnown := slices.BinarySearch(known, c.ID); isKnown || c.Dir != "" && locate.Dir(c.Dir).Checkout != place.Checkout {
			continue
		}
		session := c.describe()
		if session.Title == "" || !filepath.IsAbs(session.Dir) || locate.Dir(session.Dir).Checkout != place.Checkout {
			continue
		}
		if list.More = len(list.Sessions) == maxListed; list.More {
			break
		}
		list.Sessions = append(list.Sessions, session)
	}
	return list, err
}

// Import makes a run of a session in any project, or returns the run that has it.
func (im Importer) Import(ctx context.Context, job store.ImportJob) (none store.Submission, err error) {
	c, err := im.find(job)
	if err != nil {
		return none, err
	}
	if c.info.Size() > maxImport {
		return none, store.Refuse(store.TooLarge, "%s is larger than the limit of 256 MiB for an import.", c.Path)
	}
	n := store.Import{TerminalSession: c.describe(), File: c.File}
	if n.Title == "" || !filepath.IsAbs(n.Dir) {
		return none, store.Refuse(store.Conflict, "%s has no prompt that Operator can read, so there is nothing to import.", c.Path)
	}
	if c.Dir, err = im.Machine.CheckDir(n.Dir); err != nil {
		return none, store.Refuse(store.Conflict, "The session cannot go on where it began: %v", err)
	}
	data, err := os.ReadFile(c.Path)
	if err != nil {
		return none, err
	}
	// The agent may be in the middle of a line.
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	n.Growth = store.Growth{Data: data, Hash: hashOf(data), Turns: turnsAfter(c.historian.History(c.spec(), bytes.NewReader(data)), 0)}
	if n.Turns == nil {
		return none, store.Refuse(store.Conflict, "%s is still being written; try again.", c.Path)
	}
	n.Dir, n.Place = c.Dir, store.Place{Machine: im.Machine.Name, Dir: c.Dir, Checkout: locate.Dir(c.Dir).Checkout}
	n.Command = terminalCommand(c.tool, driverFor(c.tool), c.spec(), "")
	return im.Machine.Store.CreateImported(ctx, n)
}

func (im Importer) find(job store.ImportJob) (none candidate, err error) {
	id := strings.ToLower(strings.TrimSpace(job.Session))
	if id == "" {
		return none, store.Refuse(store.Invalid, `Name the session by its id. "operator import --list" shows them.`)
	}
	if job.Tool != "" {
		tool, err := im.Machine.Tool(job.Tool)
		if err != nil {
			return none, store.Refuse(store.Invalid, "%v", err)
		}
		job.Tool = tool.Name
	}
	switch found := slices.DeleteFunc(im.candidates(job.Tool, nil), func(c candidate) bool { return !strings.HasPrefix(c.ID, id) }); len(found) {
	case 0:
		return none, store.Refuse(store.NotFound, `No session on %s has the id %q. "operator import --list" shows a project's.`, im.Machine.Name, job.Session)
	case 1:
		return found[0], nil
	}
	return none, store.Refuse(store.Invalid, "More than one session has an id that starts with %q; give more of it.", job.Session)
}
