package handlers

import (
	"context"
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) choices(ctx context.Context) (c views.Choices, err error) {
	if c.Machines, err = s.store.Machines(ctx); err != nil {
		return c, err
	}
	c.Projects, err = s.projects.read(ctx)
	return c, err
}

// completeFolder answers a form's directory field. Without a runner's help it still knows the projects.
func (s *Server) completeFolder(w http.ResponseWriter, r *http.Request) error {
	c, err := s.choices(r.Context())
	if err != nil {
		return err
	}
	found := store.Completion{Place: c.Place(r.URL.Query())}
	if found.Place.Host == "" && r.FormValue("cwd") != "" {
		waiting, cancel := context.WithTimeout(r.Context(), glancePatience)
		defer cancel()
		if answer, err := s.store.CompletePath(waiting, found.Place); err == nil {
			found = answer
		}
	}
	p, err := s.store.ProjectAt(r.Context(), found.Place)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.Folders("folders", c, p, found.Dirs))
}
