package handlers

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

// The list shows a schedule's last few firings, and its own page a longer run of them at a time.
const (
	shownFirings = 5
	firingsPage  = 100
)

func (s *Server) schedules(ctx context.Context, query url.Values) (_ views.Page, err error) {
	page := views.Schedules{Form: query, Firings: map[string][]store.Firing{}}
	if page.List, err = s.store.Schedules(ctx); err != nil {
		return views.Page{}, err
	}
	for _, schedule := range page.List {
		if page.Firings[schedule.ID], err = s.store.Firings(ctx, schedule.ID, shownFirings); err != nil {
			return views.Page{}, err
		}
	}
	page.Choices, err = s.choices(ctx)
	return page.Page(), err
}

func (s *Server) schedule(ctx context.Context, query url.Values) (_ views.Page, err error) {
	page := views.Schedule{Query: query}
	if page.Schedule, err = s.store.Schedule(ctx, query.Get("id")); err != nil {
		return views.Page{}, err
	}
	if page.Choices, err = s.choices(ctx); err != nil {
		return views.Page{}, err
	}
	asked, _ := strconv.ParseUint(query.Get("firings"), 10, 20)
	limit := cmp.Or(int(asked), firingsPage)
	if page.Firings, err = s.store.Firings(ctx, page.ID, limit+1); len(page.Firings) > limit {
		page.Firings, page.More = page.Firings[:limit], limit+firingsPage
	}
	return page.Page(), err
}

func (s *Server) previewSchedule(w http.ResponseWriter, r *http.Request) error {
	return render(w, r, http.StatusOK, views.Upcoming(r.URL.Query()))
}

func (s *Server) createSchedule(w http.ResponseWriter, r *http.Request) error {
	asked, err := newRun(r)
	if err != nil {
		return err
	}
	run, err := asked.Check()
	if err != nil {
		return err
	}
	f := fields{r: r}
	schedule, err := s.store.CreateSchedule(r.Context(), store.NewSchedule{Name: f.text("name"),
		Cron: f.text("cron"), Every: f.text("every"), At: f.text("at"), Zone: f.text("zone"), Run: run}, s.store.Prepare)
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Schedule-Id", schedule.ID)
	return redirect(w, views.URL(r.Context(), "/schedules"))
}

func (s *Server) editSchedule(w http.ResponseWriter, r *http.Request) error {
	run, err := newRun(r)
	if err != nil {
		return err
	}
	f := fields{r: r}
	schedule, err := s.store.EditSchedule(r.Context(), id(r), store.ScheduleEdit{Sent: r.Form.Has, Name: f.text("name"), Run: run,
		When: store.When{Cron: f.text("cron"), Every: f.text("every"), At: f.text("at"), Zone: f.text("zone")}}, s.store.Prepare)
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Schedule-Id", schedule.ID)
	return redirect(w, views.URL(r.Context(), "/schedules/"+schedule.ID))
}

func (s *Server) triggerSchedule(w http.ResponseWriter, r *http.Request) error {
	firing, err := s.store.TriggerSchedule(r.Context(), id(r), s.store.Prepare)
	if err != nil {
		return err
	}
	return done(w, r, views.RunURL(r.Context(), firing.RunID))
}

func (s *Server) enableSchedule(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.EnableSchedule(r.Context(), id(r), mux.Vars(r)["switch"] == "enable"); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/schedules"))
}

func (s *Server) deleteSchedule(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.DeleteSchedule(r.Context(), id(r)); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/schedules"))
}
