package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

const (
	// pendingPage is large because all but the first few requests take one line each.
	pendingPage = 500
	trailPage   = 30
	reviewsPage = 100
	// maxAlerts is how many of the newest requests a tab is told of, for its notifications.
	maxAlerts = 10
)

func (s *Server) inbox(ctx context.Context, query url.Values) (_ views.Page, err error) {
	i := views.Inbox{After: query.Get("after")}
	if i.Pending, i.PendingCount, err = s.store.PendingPage(ctx, i.After, pendingPage); err != nil {
		return views.Page{}, err
	}
	if i.Reviews, err = s.store.TicketsInReview(ctx); err != nil {
		return views.Page{}, err
	}
	if i.Runs, i.RunCount, err = s.store.RunsInReview(ctx, reviewsPage); err != nil {
		return views.Page{}, err
	}
	i.Trail, err = s.store.Trail(ctx, query.Get("before"), trailPage)
	return i.Page(), err
}

func (s *Server) request(ctx context.Context, query url.Values) (views.Page, error) {
	req, err := s.store.Request(ctx, query.Get("id"))
	return views.Request(req), err
}

// sender says where a decision or rule was made.
func sender(r *http.Request) string {
	if _, script := bearer(r); script {
		return "script"
	}
	return "browser"
}

func (s *Server) decide(w http.ResponseWriter, r *http.Request) error {
	d := store.Decision{Allow: mux.Vars(r)["decision"] == "allow", Reason: r.FormValue("reason"), By: sender(r),
		Remember: store.Scope(r.FormValue("remember")), Rule: r.FormValue("rule")}
	for field, values := range r.Form {
		if n, err := strconv.ParseUint(strings.TrimPrefix(field, "answer."), 10, 8); err == nil && strings.HasPrefix(field, "answer.") {
			d.Answers = append(d.Answers, make([]string, max(0, int(n)+1-len(d.Answers)))...)
			d.Answers[n] = views.Answer(values)
		}
	}
	req, err := s.store.Decide(r.Context(), id(r), d)
	if err != nil {
		return err
	}
	return done(w, r, views.RunURL(r.Context(), req.RunID))
}

// inboxCount answers the slow poll of a hidden tab, which holds no stream.
func (s *Server) inboxCount(w http.ResponseWriter, r *http.Request) error {
	regions, err := s.waitingRegions(r.Context())
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.Morph(regions[0]))
}

// waiting is the inbox's count, with its newest requests.
type waiting struct {
	count  int
	newest []store.Request
}

func (s *Server) loadWaiting(ctx context.Context) (w waiting, err error) {
	if w.count, err = s.store.InboxCount(ctx); err == nil && w.count > 0 {
		w.newest, err = s.store.NewestRequests(ctx, maxAlerts)
	}
	return w, err
}

func (s *Server) waitingRegions(ctx context.Context) ([]views.Region, error) {
	w, err := s.waiting.read(ctx)
	return []views.Region{views.Waiting(w.count, w.newest)}, err
}
