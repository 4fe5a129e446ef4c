package handlers

import (
	"context"
	"net/http"
	"net/url"

	"operator/views"
)

func (s *Server) tools(ctx context.Context, _ url.Values) (views.Page, error) {
	machines, err := s.store.Machines(ctx)
	return views.Tools(machines), err
}

func (s *Server) checkTools(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.CheckTools(r.Context(), r.FormValue("machine")); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/tools"))
}

func (s *Server) runners(ctx context.Context, _ url.Values) (views.Page, error) {
	machines, err := s.store.Machines(ctx)
	if err != nil {
		return views.Page{}, err
	}
	live, err := s.store.Runners(ctx)
	return views.Runners(machines, live), err
}
