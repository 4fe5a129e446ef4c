package handlers

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"operator/store"
	"operator/views"
)

const attemptsHeader = "Operator-Attempt-Ids"

// startedURL names a new run's attempts, if it has any, and returns where its sender goes
// next: a person to their comparison, and a script to the first run as ever.
func (s *Server) startedURL(w http.ResponseWriter, r *http.Request, sub store.Submission) string {
	started, err := s.store.Started(r.Context(), sub)
	if store.Report(r.Context(), "list a run's attempts", err); len(started) < 2 {
		return views.RunURL(r.Context(), sub.RunID)
	}
	var ids []string
	for _, one := range started {
		ids = append(ids, one.RunID)
	}
	w.Header().Set(attemptsHeader, strings.Join(ids, ","))
	if _, script := bearer(r); script {
		return views.RunURL(r.Context(), sub.RunID)
	}
	return views.AttemptsURL(r.Context(), sub.RunID)
}

func (s *Server) showAttempts(w http.ResponseWriter, r *http.Request) error {
	attempts, err := s.store.Attempts(r.Context(), id(r))
	if err != nil {
		return err
	}
	for i := range attempts {
		s.look(r, &attempts[i].Run)
	}
	return s.renderPage(w, r, http.StatusOK, views.Comparison{Attempts: attempts, Path: r.FormValue("path")}.Page())
}

// attemptsFeed follows only the attempts' own runs, since each drawing reads their diffs.
func (t *tab) attemptsFeed(runID string) feed {
	return t.orGone(func(ctx context.Context, out *stream) error {
		started, err := t.store.Started(ctx, store.Submission{RunID: runID})
		if err != nil {
			return err
		}
		var topics []store.Topic
		for _, one := range started {
			topics = append(topics, store.TopicState(one.RunID))
		}
		return t.regions(listPace, func(ctx context.Context) ([]views.Region, error) {
			attempts, err := t.store.Attempts(ctx, runID)
			return views.Comparison{Attempts: attempts, Path: t.query.Get("path")}.Regions(), err
		}, topics...)(ctx, out)
	}, missingPage("These attempts have been deleted."))
}

func (s *Server) pickAttempt(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	if !f.flag("confirm") {
		return cmp.Or(f.err, store.Refuse(store.Invalid, "This discards the other attempts' worktrees for good. To go on, send confirm=true."))
	}
	if err := s.store.PickAttempt(r.Context(), store.Pick{RunID: id(r), Seen: f.text("seen")}); err != nil {
		return err
	}
	return done(w, r, views.AttemptsURL(r.Context(), id(r)))
}
