package handlers

import (
	"cmp"
	"context"
	"net/http"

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
	return redirect(w, views.RunURL(r.Context(), sub.RunID))
}

func (s *Server) addTurn(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	n := store.NewTurn{RunID: id(r), BranchID: f.text("branch"), Prompt: r.FormValue("prompt"), RetryOf: f.text("retry_of"),
		Fork: f.flag("fork"), Permissions: store.Mode(f.text("permissions")), Key: f.text("key"), Timeout: f.duration("timeout")}
	if f.err != nil {
		return f.err
	}
	sub, err := s.store.AddTurn(r.Context(), n)
	if err != nil {
		return err
	}
	s.accept(w, r, sub)
	to := views.RunURL(r.Context(), sub.RunID)
	if fromDock(r) || n.RetryOf != "" {
		return done(w, r, to)
	}
	s.remember(w, acceptedCookie, sub.RunID+"."+sub.TurnID, 30)
	return redirect(w, to)
}

// accept names a submission's turn. Without JavaScript it is also when Auto-allow's box is first heard of.
func (s *Server) accept(w http.ResponseWriter, r *http.Request, sub store.Submission) {
	w.Header().Set(turnHeader, sub.TurnID)
	if fromDock(r) && !isHTMX(r) {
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
		return done(w, r, views.RunURL(r.Context(), id(r)))
	}
}

func byID(method func(ctx context.Context, runID string) error) runAction {
	return func(r *http.Request) error { return method(r.Context(), id(r)) }
}

func (s *Server) stopRun(r *http.Request) error {
	return s.store.StopRun(r.Context(), id(r), r.FormValue("turn"))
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

func (s *Server) discardWorktree(r *http.Request) error {
	if f := (fields{r: r}); !f.flag("confirm") {
		return cmp.Or(f.err, store.Refuse(store.Invalid, "Discarding removes the changes for good. To go on, send confirm=true."))
	}
	return s.store.DiscardWorktree(r.Context(), id(r))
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
