package handlers

import (
	"context"
	"net/http"
	"time"

	"operator/store"
	"operator/views"
)

const (
	// A page waits glancePatience for a runner if it has more to show than the runner's answer, and otherwise surveyPatience.
	glancePatience = 2 * time.Second
	surveyPatience = 30 * time.Second
	// surveyPace is the least time between two surveys for one tab.
	surveyPace = time.Second
)

// inspect has a runner look at a workspace. That it cannot is no error, but a part of the answer.
func (s *Server) inspect(ctx context.Context, w store.Workspace, patience time.Duration) (found views.Inspection, err error) {
	if found.Project, err = s.store.Project(ctx, w.ProjectID); err != nil || found.Project.Host != "" {
		return found, err
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch survey, err := s.store.Survey(waiting, w); {
	case err == nil:
		found.Review, err = s.store.Review(ctx, w.ProjectID, survey)
		return found, err
	case store.CodeOf(err) != "":
		found.Obstacle = err.Error()
	case waiting.Err() != nil:
		found.Obstacle = "The runner of " + found.Project.Machine + " has not answered yet."
	default:
		return found, err
	}
	return found, nil
}

func workspace(r *http.Request) store.Workspace {
	return store.Workspace{ProjectID: id(r), RunID: r.FormValue("run")}
}

// showTrust is not live, since its form stands for exactly what a person has read.
func (s *Server) showTrust(w http.ResponseWriter, r *http.Request) (err error) {
	var page views.Trust
	if runID := workspace(r).RunID; runID != "" {
		if page.Run, err = s.store.Run(r.Context(), runID); err != nil {
			return err
		}
	}
	if page.Inspection, err = s.inspect(r.Context(), workspace(r), surveyPatience); err != nil {
		return err
	}
	return s.renderPage(w, r, http.StatusOK, page.Page())
}

func (s *Server) trustProject(w http.ResponseWriter, r *http.Request) error {
	seen := r.FormValue("digest")
	if seen == "" {
		return store.Refuse(store.Invalid, "Trust is given to what was shown; send the digest from the project's trust page.")
	}
	survey, err := s.store.Survey(r.Context(), workspace(r))
	if err != nil {
		return err
	}
	if err := s.store.TrustProject(r.Context(), id(r), survey, seen); err != nil {
		return err
	}
	if runID := workspace(r).RunID; runID != "" {
		return redirect(w, views.RunURL(r.Context(), runID))
	}
	return redirect(w, views.ProjectURL(r.Context(), id(r)))
}

func (s *Server) untrustProject(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.UntrustProject(r.Context(), id(r)); err != nil {
		return err
	}
	return redirect(w, views.ProjectURL(r.Context(), id(r)))
}
