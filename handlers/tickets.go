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
	if b.Choices, err = s.choices(ctx); err != nil {
		return views.Page{}, err
	}
	if b.Boards, err = s.store.Boards(ctx); err != nil {
		return views.Page{}, err
	}
	b.Project = chooseProject(query, b.Boards, b.Machines)
	// The stream is given this query, and must keep to this project when others are opened.
	query.Set("project", b.Project.Dir)
	query.Set("machine", b.Project.Machine)
	b.Tickets, err = s.store.ShownTickets(ctx, b.Project)
	return b.Page(), err
}

func (s *Server) ticket(ctx context.Context, query url.Values) (views.Page, error) {
	t, err := s.store.Ticket(ctx, query.Get("id"))
	if err != nil {
		return views.Page{}, err
	}
	c, err := s.choices(ctx)
	return views.Ticket(t, c), err
}

// chooseProject prefers the project that the query names, then the default
// directory if it has tickets, then any that has, then the default directory.
func chooseProject(query url.Values, projects []store.Board, machines []store.Machine) store.Board {
	want := store.Board{Machine: cmp.Or(query.Get("machine"), store.DefaultMachine), Dir: query.Get("project")}
	named := want.Dir != ""
	if !named && len(machines) > 0 {
		want = store.Board{Machine: machines[0].Name, Dir: machines[0].DefaultDir}
	}
	if i := slices.IndexFunc(projects, func(p store.Board) bool { return p.Machine == want.Machine && p.Dir == want.Dir }); i >= 0 {
		return projects[i]
	}
	if !named && len(projects) > 0 {
		return projects[0]
	}
	return want
}

func postedProject(r *http.Request) store.Board {
	f := fields{r: r}
	return store.Board{Machine: f.text("machine"), Dir: f.text("project")}
}

func postedLaunch(r *http.Request) (store.Launch, error) {
	f := fields{r: r}
	l := store.Launch{TicketID: id(r), Tool: f.text("tool"), Model: f.text("model"), Host: f.text("host"), Key: f.text("key"),
		Sandbox: store.Mode(f.text("permissions")) == store.ModeSandbox, Base: f.text("base"), Terms: f.terms(store.Terms{})}
	return l, f.err
}

func boardURL(r *http.Request, machine, dir string) string {
	return views.URL(r.Context(), "/tickets", "project", dir, "machine", machine)
}

func (s *Server) openBoard(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.OpenBoard(r.Context(), postedProject(r))
	if err != nil {
		return err
	}
	return redirect(w, boardURL(r, p.Machine, p.Dir))
}

func (s *Server) forgetBoard(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.ForgetBoard(r.Context(), postedProject(r)); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/tickets"))
}

func (s *Server) newTicket(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	t, err := s.store.SubmitTicket(r.Context(), store.NewTicket{Project: postedProject(r),
		Type: f.text("type"), Title: f.text("title"), Body: r.FormValue("body"), Priority: f.text("priority"), DependsOn: f.text("depends_on")})
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Ticket-Id", t.ID)
	return redirect(w, boardURL(r, t.Machine, t.Project))
}

func (s *Server) editTicket(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	edit := store.TicketEdit{TicketID: id(r), Text: r.FormValue("text")}
	if !f.flag("overwrite") {
		edit.Version = f.text("version")
	}
	if f.err != nil {
		return f.err
	}
	if err := s.store.SubmitTicketEdit(r.Context(), edit); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/tickets/"+id(r)))
}

func (s *Server) deleteTicket(w http.ResponseWriter, r *http.Request) error {
	t, err := s.store.Ticket(r.Context(), id(r))
	if err = cmp.Or(err, t.CheckDelete()); err != nil {
		return err
	}
	if f := (fields{r: r}); !f.flag("confirm") {
		return cmp.Or(f.err, store.Refuse(store.Invalid, "Deleting removes the ticket's file for good. To go on, send confirm=true."))
	}
	if err := s.store.SubmitTicketDeletion(r.Context(), t); err != nil {
		return err
	}
	return redirect(w, boardURL(r, t.Machine, t.Project))
}

func (s *Server) launchTicket(w http.ResponseWriter, r *http.Request) error {
	t, err := s.store.Ticket(r.Context(), id(r))
	launch, invalid := postedLaunch(r)
	if err = cmp.Or(err, invalid); err != nil {
		return err
	}
	sub, err := s.store.SubmitLaunch(r.Context(), launch)
	if err != nil {
		return err
	}
	w.Header().Set(turnHeader, sub.TurnID)
	if t.Paired {
		return s.selectInDock(w, r, sub.RunID, views.RunURL(r.Context(), sub.RunID))
	}
	return done(w, r, s.startedURL(w, r, sub))
}

func (s *Server) workQueue(w http.ResponseWriter, r *http.Request) error {
	launch, err := postedLaunch(r)
	if err != nil {
		return err
	}
	p, err := s.store.OpenBoard(r.Context(), postedProject(r)) // which reads the queue afresh
	if err != nil {
		return err
	}
	started, err := s.store.WorkQueue(r.Context(), p, launch, s.store.SubmitLaunch)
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
