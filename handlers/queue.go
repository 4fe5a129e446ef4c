package handlers

import (
	"net/http"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

func (s *Server) sendQueue(r *http.Request) error {
	return s.store.SendQueue(r.Context(), id(r), r.FormValue("branch"))
}

func (s *Server) changeQueued(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	c := store.QueueChange{RunID: id(r), TurnID: mux.Vars(r)["turn"], Position: int(f.number("position")), Delivery: store.Delivery(f.text("delivery"))}
	if r.Form.Has("prompt") {
		c.Prompt = new(r.FormValue("prompt"))
	}
	if f.err != nil {
		return f.err
	}
	if err := s.store.ChangeQueued(r.Context(), c); err != nil {
		return err
	}
	return done(w, r, views.RunURL(r.Context(), id(r)))
}
