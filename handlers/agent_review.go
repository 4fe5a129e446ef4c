package handlers

import (
	"net/http"

	"github.com/gorilla/mux"

	"operator/store"
)

const reviewHeader = "Operator-Review-Id"

func (s *Server) startReview(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	sub, err := s.store.StartReview(r.Context(), store.NewReview{RunID: id(r), Tool: f.text("tool"), Model: f.text("model"), Prompt: f.text("prompt"),
		Permissions: store.Mode(f.text("permissions")), Key: f.text("key")}, s.store.Prepare)
	if err != nil {
		return err
	}
	w.Header().Set(reviewHeader, sub.RunID)
	return done(w, r, changesURL(r, ""))
}

func (s *Server) editComment(w http.ResponseWriter, r *http.Request) error {
	commentID := mux.Vars(r)["comment"]
	if err := s.store.EditComment(r.Context(), id(r), commentID, r.FormValue("text")); err != nil {
		return err
	}
	return done(w, r, changesURL(r, commentID))
}
