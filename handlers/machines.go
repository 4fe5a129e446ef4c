package handlers

import (
	"context"
	"net/http"
	"net/url"

	"operator/store"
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

func (s *Server) runners(ctx context.Context, _ url.Values) (_ views.Page, err error) {
	var page views.Runners
	machines, err := s.store.Machines(ctx)
	if err != nil {
		return views.Page{}, err
	}
	for _, m := range machines {
		if m.Served {
			continue
		}
		remains, err := s.store.Remains(ctx, m.Name)
		if err != nil && store.CodeOf(err) == "" {
			return views.Page{}, err
		}
		page.Unserved = append(page.Unserved, views.Unserved{Name: m.Name, Removable: err == nil, Remains: remains})
	}
	if page.Offers, err = s.store.Offers(ctx); err != nil {
		return views.Page{}, err
	}
	if page.Live, err = s.store.Runners(ctx); err != nil {
		return views.Page{}, err
	}
	page.Now, err = s.store.Now(ctx)
	return page.Page(), err
}

func (s *Server) removeMachine(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	confirmed := f.flag("confirm")
	if f.err != nil {
		return f.err
	}
	if _, err := s.store.RemoveMachine(r.Context(), id(r), confirmed); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/runners"))
}
