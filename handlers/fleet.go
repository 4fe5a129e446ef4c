package handlers

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"operator/store"
	"operator/views"
)

const paletteRuns = 8

func (s *Server) overview(ctx context.Context, query url.Values) (_ views.Page, err error) {
	// The contract gives both lists the same filters, and a filtered Overview is Fleet.
	if query.Get("q")+query.Get("status")+query.Get("kind")+query.Get("tool") != "" {
		return s.fleet(ctx, query)
	}
	o := views.Overview{Week: query.Get("period") == "7d"}
	width, buckets := time.Hour, 24
	if o.Week {
		width, buckets = 6*time.Hour, 28
	}
	if o.Overview, err = s.store.Overview(ctx, width, buckets); err != nil {
		return views.Page{}, err
	}
	if o.Reviews, err = s.store.TicketsInReview(ctx); err != nil {
		return views.Page{}, err
	}
	first, err := s.store.Fleet(ctx, store.Filter{Limit: 1})
	o.AnyRuns = len(first.Rows)+len(o.Reviews) > 0
	return o.Page(), err
}

func (s *Server) fleet(ctx context.Context, query url.Values) (_ views.Page, err error) {
	f := views.Fleet{Query: query}
	f.Fleet, err = s.store.Fleet(ctx, store.Filter{
		Status: store.Status(query.Get("status")), Kind: store.Kind(query.Get("kind")), Tool: query.Get("tool"),
		Show: query.Get("show"), Query: query.Get("q"), Archived: query.Get("archived") == "true", After: query.Get("after"),
	})
	if err == nil {
		f.Machines, err = s.store.Machines(ctx)
	}
	return f.Page(), err
}

func (s *Server) palette(w http.ResponseWriter, r *http.Request) error {
	query := r.FormValue("q")
	fleet, err := s.store.Fleet(r.Context(), store.Filter{Query: query, Limit: paletteRuns})
	if err != nil {
		return err
	}
	if len(fleet.Rows) == 0 { // perhaps it is an id
		if ref, err := s.store.Resolve(r.Context(), query); err == nil {
			if run, err := s.store.Run(r.Context(), ref.RunID); err == nil {
				fleet.Rows = []store.Row{{Run: run}}
			}
		}
	}
	return render(w, r, http.StatusOK, views.PaletteRuns(fleet.Rows))
}
