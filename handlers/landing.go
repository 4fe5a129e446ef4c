package handlers

import (
	"cmp"
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) mergeWorktree(r *http.Request) error {
	f := fields{r: r}
	l := store.Landing{Message: r.FormValue("message"), Squash: f.flag("squash"), Tree: f.text("tree"), Target: f.text("target"), Also: f.flag("also")}
	if f.err != nil {
		return f.err
	}
	return s.store.CloseWorktree(r.Context(), id(r), l)
}

func (s *Server) discardWorktree(r *http.Request) error {
	f := fields{r: r}
	if !f.flag("confirm") {
		return cmp.Or(f.err, store.Refuse(store.Invalid, "Discarding removes the changes for good. To go on, send confirm=true."))
	}
	return s.store.CloseWorktree(r.Context(), id(r), store.Landing{Discard: true, Tree: f.text("tree")})
}

func (s *Server) resolveObstacle(w http.ResponseWriter, r *http.Request) error {
	sub, err := s.store.AddTurn(r.Context(), store.NewTurn{RunID: id(r), Resolve: true, Permissions: store.Mode(r.FormValue("permissions"))})
	if err != nil {
		return err
	}
	w.Header().Set(turnHeader, sub.TurnID)
	return redirect(w, views.RunURL(r.Context(), sub.RunID))
}
