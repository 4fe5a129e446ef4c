package handlers

import (
	"net/http"

	"operator/store"
	"operator/views"
)

// showStart is not live, since each look starts every tool to ask for its login.
func (s *Server) showStart(w http.ResponseWriter, r *http.Request) (err error) {
	page := views.Start{Query: r.URL.Query()}
	if page.Choices, err = s.choices(r.Context()); err != nil {
		return err
	}
	page.FirstLook, err = s.store.FirstLook(r.Context(), page.Choices.Place(page.Query))
	if code := store.CodeOf(err); code == store.Invalid || code == store.Forbidden {
		return s.renderPage(w, r, http.StatusUnprocessableEntity, page.Refused(err.Error()))
	} else if err != nil {
		return err
	}
	if page.Project, err = s.store.ProjectAt(r.Context(), page.Place); err != nil {
		return err
	}
	return s.renderPage(w, r, http.StatusOK, page.Page())
}
