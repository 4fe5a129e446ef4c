package handlers

import (
	"context"
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) sidebarRegions(ctx context.Context) ([]views.Region, error) {
	projects, err := s.attention.read(ctx)
	return []views.Region{views.Sidebar(projects)}, err
}

// look marks a run that a page is about to show as read, unless the page is for a script.
func (s *Server) look(r *http.Request, run *store.Run) {
	if _, script := bearer(r); run.Unread && !script && r.Method == http.MethodGet {
		run.Unread = s.store.MarkRead(r.Context(), run.ID) != nil // the page is worth showing either way
	}
}
