package handlers

import (
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) tryNow(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	try := store.Try{RunID: f.text("run"), Tool: f.text("tool"), Machine: f.text("machine")}
	if _, err := s.store.TryNow(r.Context(), try); err != nil {
		return err
	}
	if try.RunID != "" {
		return done(w, r, views.RunURL(r.Context(), try.RunID))
	}
	return done(w, r, views.URL(r.Context(), "/tools"))
}
