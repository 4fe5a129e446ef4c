package handlers

import (
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) showSessions(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.Project(r.Context(), id(r))
	if err != nil {
		return err
	}
	found, err := s.store.TerminalSessions(r.Context(), p)
	if err != nil {
		return err
	}
	return s.renderPage(w, r, http.StatusOK, views.Sessions(p, found))
}

func (s *Server) importSession(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	sub, err := s.store.ImportSession(r.Context(), id(r), store.ImportJob{Session: f.text("session"), Tool: f.text("tool")})
	if err != nil {
		return err
	}
	w.Header().Set(turnHeader, sub.TurnID)
	return redirect(w, views.RunURL(r.Context(), sub.RunID))
}
