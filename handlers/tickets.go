package handlers

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

func (s *Server) tickets(ctx context.Context, query url.Values) (_ views.Page, err error) {
	var b views.Board
	if b.Machines, err = s.store.Machines(ctx); err != nil {
		return views.Page{}, err
	}
	if b.Projects, err = s.store.Projects(ctx); err != nil {
		return views.Page{}, err
	}
	b.Project = chooseProject(query, b.Projects, b.Machines)
	// The stream is given this query, and must keep to this project when others are opened.
	query.Set("project", b.Project.Dir)
	query.Set("machine", b.Project.Machine)
	b.Tickets, err = s.store.Tickets(ctx, b.Project)
	return b.Page(), err
}

// chooseProject prefers the project that the query names, then the default
// directory if it has tickets, then any that has, then the default directory.
func chooseProject(query url.Values, projects []store.Project, machines []store.Machine) store.Project {
	want := store.Project{Machine: cmp.Or(query.Get("machine"), store.DefaultMachine), Dir: query.Get("project")}
	named := want.Dir != ""
	if !named && len(machines) > 0 {
		want = store.Project{Machine: machines[0].Name, Dir: machines[0].DefaultDir}
	}
	if i := slices.IndexFunc(projects, func(p store.Project) bool { return p.Machine == want.Machine && p.Dir == want.Dir }); i >= 0 {
		return projects[i]
	}
	if !named && len(projects) > 0 {
		return projects[0]
	}
	return want
}

func postedProject(r *http.Request) store.Project {
	f := fields{r: r}
	return store.Project{Machine: f.text("machine"), Dir: f.text("project")}
}

func postedLaunch(r *http.Request) store.Launch {
	f := fields{r: r}
	return store.Launch{TicketID: id(r), Tool: f.text("tool"), Model: f.text("model"), Host: f.text("host"), Key: f.text("key")}
}

func boardURL(r *http.Request, machine, dir string) string {
	return views.URL(r.Context(), "/tickets", "project", dir, "machine", machine)
}

func (s *Server) openProject(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.OpenProject(r.Context(), postedProject(r))
	if err != nil {
		return err
	}
	return redirect(w, boardURL(r, p.Machine, p.Dir))
}

func (s *Server) newTicket(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	t, err := s.store.SubmitTicket(r.Context(), store.NewTicket{Project: postedProject(r),
		Type: f.text("type"), Title: f.text("title"), Body: r.FormValue("body"), Priority: f.text("priority")})
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Ticket-Id", t.ID)
	return redirect(w, boardURL(r, t.Machine, t.Project))
}

func (s *Server) launchTicket(w http.ResponseWriter, r *http.Request) error {
	t, err := s.store.Ticket(r.Context(), id(r))
	if err != nil {
		return err
	}
	sub, err := s.store.SubmitLaunch(r.Context(), postedLaunch(r))
	if err != nil {
		return err
	}
	w.Header().Set(turnHeader, sub.TurnID)
	if t.Paired {
		return s.selectInDock(w, r, sub.RunID, views.RunURL(r.Context(), sub.RunID))
	}
	return done(w, r, views.RunURL(r.Context(), sub.RunID))
}

func (s *Server) workQueue(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.OpenProject(r.Context(), postedProject(r)) // which reads the queue afresh
	if err != nil {
		return err
	}
	started, err := s.store.WorkQueue(r.Context(), p, postedLaunch(r), s.store.SubmitLaunch)
	if err != nil {
		return err
	}
	if len(started) == 0 {
		return store.Refuse(store.Conflict, "The queue has no FEAT, FIX or TASK that can be launched.")
	}
	return done(w, r, boardURL(r, p.Machine, p.Dir))
}

func (s *Server) finishTicket(w http.ResponseWriter, r *http.Request) error {
	t, err := s.store.Ticket(r.Context(), id(r))
	if err == nil {
		err = s.store.FinishTicket(r.Context(), t.ID, mux.Vars(r)["move"] == "done")
	}
	if err != nil {
		return err
	}
	return done(w, r, boardURL(r, t.Machine, t.Project))
}
