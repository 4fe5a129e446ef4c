package handlers

import (
	"context"
	"net/http"
	"slices"

	"operator/store"
	"operator/views"
)

const (
	turnHeader = "Operator-Turn-Id"
	// acceptedCookie carries a follow-up across the redirect, whose URL the contract fixes.
	acceptedCookie = "operator_accepted"
)

func (s *Server) startRun(w http.ResponseWriter, r *http.Request) error {
	n, err := newRun(r)
	if err != nil {
		return err
	}
	sub, err := s.store.SubmitRun(r.Context(), n)
	if err != nil {
		return err
	}
	s.accept(w, r, sub)
	if fromDock(r) {
		return s.selectInDock(w, r, sub.RunID, views.RunURL(r.Context(), sub.RunID))
	}
	return redirect(w, s.startedURL(w, r, sub))
}

func (s *Server) addTurn(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	n := store.NewTurn{RunID: id(r), BranchID: f.text("branch"), Prompt: r.FormValue("prompt"), RetryOf: f.text("retry_of"),
		Switches: f.switches(), Expand: f.flag("expand"), Viewing: viewing(r),
		Fork: f.flag("fork"), Permissions: store.Mode(f.text("permissions")), Key: f.text("key"), Timeout: f.duration("timeout"), Lasting: fromPage(r)}
	n.Delivery, n.Attachments, n.Continue = store.Delivery(f.last("delivery")), f.uploads(), f.flag("continue")
	if f.err != nil {
		return f.err
	}
	for _, term := range store.TermFields {
		if f.text(term.Name) != "" {
			return store.Refuse(store.Invalid, "A run keeps its settings; leave out %s, or start a new run.", term.Name)
		}
	}
	sub, err := s.store.AddTurn(r.Context(), n)
	if err != nil {
		return err
	}
	s.accept(w, r, sub)
	to := views.RunURL(r.Context(), sub.RunID)
	if n.Tool != "" && fromDock(r) { // a handover goes on in a new branch
		return s.selectInDock(w, r, sub.RunID, to)
	}
	if fromDock(r) || (n.RetryOf != "" || n.Continue) && n.Tool == "" || f.flag("stay") && sub.BranchID == n.BranchID {
		return done(w, r, to)
	}
	s.remember(w, acceptedCookie, sub.RunID+"."+sub.TurnID, 30)
	return redirect(w, to)
}

// accept names a submission's turn. Without JavaScript it is also when Auto-allow's box is first heard of.
func (s *Server) accept(w http.ResponseWriter, r *http.Request, sub store.Submission) {
	w.Header().Set(turnHeader, sub.TurnID)
	// A mode that the form had from its project is no choice for other projects.
	if fromDock(r) && !isHTMX(r) && !slices.Contains(r.Form["project_permissions"], r.FormValue("permissions")) {
		_ = s.access.set(w, r, autoAllowValue, r.FormValue("permissions") == string(store.ModeAll)) // the turn stands either way
	}
}

// runAction changes the run that the path names.
type runAction func(r *http.Request) error

func (s *Server) onRun(act runAction) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := act(r); err != nil {
			return err
		}
		// Apply sends the composer along, whose text is not done with.
		if r.PostFormValue("prompt") != "" && s.returnForm(w, r, http.StatusOK, "") {
			return nil
		}
		return done(w, r, views.RunURL(r.Context(), id(r)))
	}
}

func byID(method func(ctx context.Context, runID string) error) runAction {
	return func(r *http.Request) error { return method(r.Context(), id(r)) }
}

func (s *Server) stopRun(r *http.Request) error {
	if task := r.FormValue("task"); task != "" {
		return s.store.StopTask(r.Context(), id(r), task)
	}
	f := fields{r: r}
	hold, withdraw := f.flag("hold"), f.flag("withdraw")
	if f.err != nil {
		return f.err
	}
	if withdraw {
		return s.store.Withdraw(r.Context(), id(r), r.FormValue("turn"))
	}
	return s.store.Stop(r.Context(), id(r), r.FormValue("turn"), hold)
}

func (s *Server) setPermissions(r *http.Request) error {
	return s.store.SetPermissions(r.Context(), id(r), store.Mode(r.FormValue("permissions")))
}

func (s *Server) renameRun(r *http.Request) error {
	return s.store.RenameRun(r.Context(), id(r), r.FormValue("title"))
}

func (s *Server) continueFlow(r *http.Request) error {
	f := fields{r: r}
	resume := store.Resume{RunID: id(r), AllowDegraded: f.flag("allow_degraded_context")}
	if f.err != nil {
		return f.err
	}
	return s.store.ResumeFlow(r.Context(), resume)
}

func (s *Server) steerFlow(r *http.Request) error {
	return s.store.SteerFlow(r.Context(), id(r), r.FormValue("message"))
}

func (s *Server) archiveRun(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	archived := f.text("archived") == "" || f.flag("archived")
	if f.err != nil {
		return f.err
	}
	if err := s.store.ArchiveRun(r.Context(), id(r), archived); err != nil {
		return err
	}
	if archived && fromDock(r) {
		return s.selectInDock(w, r, "", views.RunURL(r.Context(), id(r)))
	}
	return done(w, r, views.RunURL(r.Context(), id(r)))
}

func (s *Server) deleteRun(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.DeleteRun(r.Context(), id(r)); err != nil {
		return err
	}
	if fromDock(r) {
		return s.selectInDock(w, r, "", views.URL(r.Context(), "/fleet"))
	}
	return redirect(w, views.URL(r.Context(), "/fleet"))
}
