package handlers

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"operator/store"
	"operator/views"
)

var morningTopics = []store.Topic{store.TopicRuns, store.TopicInbox, store.TopicTickets, store.TopicMerges, store.TopicLooks, store.TopicActivity}

func (s *Server) morning(ctx context.Context, _ url.Values) (views.Page, error) {
	m, err := s.store.Morning(ctx)
	if err != nil {
		return views.Page{}, err
	}
	return views.Morning(m), nil
}

func toMorning(w http.ResponseWriter, r *http.Request, err error) error {
	if err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/morning"))
}

func (s *Server) markLooked(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	until, err := time.Parse(time.RFC3339, f.text("until"))
	if err != nil && f.text("until") != "" {
		f.complain("until", "a time such as 2030-01-31T07:00:00Z")
		return f.err
	}
	return toMorning(w, r, s.store.MarkLooked(r.Context(), until))
}

func (s *Server) mergeAll(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	n, everything := store.NewMergeAll{Squash: f.flag("squash")}, f.flag("all")
	for _, text := range r.Form["run"] {
		n.Runs = append(n.Runs, store.ParseSeenRun(text))
	}
	if r.Form.Has("after") {
		n.After = new(f.text("after"))
	}
	if f.err != nil || everything == (n.Runs != nil) {
		return cmp.Or(f.err, store.Refuse(store.Invalid, "Send either run=ID for each run to merge, or all=true for all that are ready and passing now."))
	}
	if everything {
		m, err := s.store.Morning(r.Context())
		if err == nil {
			n.Runs, err = m.ToMerge()
		}
		if err != nil {
			return err
		}
	}
	started, err := s.store.StartMergeAll(r.Context(), n)
	if err == nil {
		w.Header().Set("Operator-Merge-Id", started.ID)
	}
	return toMorning(w, r, err)
}

func (s *Server) stopMergeAll(w http.ResponseWriter, r *http.Request) error {
	return toMorning(w, r, s.store.StopMergeAll(r.Context(), r.FormValue("id")))
}
