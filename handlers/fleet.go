package handlers

import (
	"context"
	"net/http"
	"net/url"

	"operator/store"
	"operator/views"
)

const paletteRuns = 8

func (s *Server) overview(ctx context.Context, query url.Values) (_ views.Page, err error) {
	// The contract gives both lists the same filters, and a filtered Overview is Fleet.
	if query.Get("q")+query.Get("status")+query.Get("kind")+query.Get("tool")+query.Get("project")+query.Get("project_id")+query.Get("mine")+query.Get("person") != "" {
		return s.fleet(ctx, query)
	}
	o := views.Overview{Period: views.Periods[0]}
	if period, found := views.PeriodNamed(query.Get("period")); found {
		o.Period = period
	}
	if o.Overview, err = s.store.Overview(ctx, o.Period.Bucket, o.Period.Buckets); err != nil {
		return views.Page{}, err
	}
	if o.Spending, err = s.store.Spending(ctx, "", views.SpendingDays, ""); err != nil {
		return views.Page{}, err
	}
	if o.Reviews, err = s.store.TicketsInReview(ctx); err != nil {
		return views.Page{}, err
	}
	first, err := s.store.Fleet(ctx, store.Filter{Limit: 1})
	if o.AnyRuns = len(first.Rows)+len(o.Reviews) > 0; err == nil && !o.AnyRuns {
		o.Machines, err = s.store.Machines(ctx)
	}
	return o.Page(), err
}

func (s *Server) fleet(ctx context.Context, query url.Values) (_ views.Page, err error) {
	f := views.Fleet{Query: query}
	period, found := views.PeriodNamed(query.Get("period"))
	if !found && query.Get("period") != "" {
		return views.Page{}, store.Refuse(store.Invalid, "period must be 24h or 7d, not %q.", query.Get("period"))
	}
	person := query.Get("person")
	if query.Get("mine") == "true" {
		person = store.ActorOf(ctx).Name
	}
	f.Fleet, err = s.store.Fleet(ctx, store.Filter{Person: person,
		Status: store.Status(query.Get("status")), Kind: store.Kind(query.Get("kind")), Tool: query.Get("tool"),
		Only: store.Group(query.Get("only")), Within: period.Length(), Project: query.Get("project"), ProjectID: query.Get("project_id"),
		Show: query.Get("show"), Query: query.Get("q"), Archived: query.Get("archived") == "true", After: query.Get("after"),
	})
	if err == nil {
		f.Choices, err = s.choices(ctx)
	}
	return f.Page(), err
}

func (s *Server) palette(w http.ResponseWriter, r *http.Request) error {
	query := r.FormValue("q")
	fleet, err := s.store.Fleet(r.Context(), store.Filter{Query: query, Limit: paletteRuns})
	if err != nil {
		return err
	}
	if len(fleet.Rows) == 0 { // perhaps it is the start of an id, too short to be searched for
		if ref, err := s.store.Resolve(r.Context(), query); err == nil {
			if run, err := s.store.Run(r.Context(), ref.RunID); err == nil {
				fleet.Rows = []store.Row{{Run: run}}
			}
		}
	}
	return render(w, r, http.StatusOK, views.PaletteRuns(fleet.Rows))
}
