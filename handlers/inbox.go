package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

const (
	trailPage = 30
	// maxAlerts is how many of the newest requests a tab is told of, for its notifications.
	maxAlerts = 10
)

func (s *Server) inbox(ctx context.Context, query url.Values) (_ views.Page, err error) {
	var i views.Inbox
	if i.Pending, err = s.store.PendingRequests(ctx); err != nil {
		return views.Page{}, err
	}
	if i.Reviews, err = s.store.TicketsInReview(ctx); err != nil {
		return views.Page{}, err
	}
	if i.Settled, err = s.store.SettledRequests(ctx, query.Get("before"), trailPage+1); len(i.Settled) > trailPage {
		i.Settled = i.Settled[:trailPage]
		i.Older = i.Settled[trailPage-1].ID
	}
	return i.Page(), err
}

func (s *Server) request(ctx context.Context, query url.Values) (views.Page, error) {
	req, err := s.store.Request(ctx, query.Get("id"))
	return views.Request(req), err
}

func (s *Server) decide(w http.ResponseWriter, r *http.Request) error {
	d := store.Decision{Allow: mux.Vars(r)["decision"] == "allow", Reason: r.FormValue("reason"), By: "browser"}
	if _, script := bearer(r); script {
		d.By = "script"
	}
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
	regions, err := s.waiting.regions(r.Context())
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.Morph(regions[0]))
}

// waiting is the inbox's count. All tabs share it, and it is read again only after a change.
type waiting struct {
	store   *store.Store
	watcher *store.Watcher

	mu      sync.Mutex
	current bool
	count   int
	newest  []store.Request
}

func newWaiting(st *store.Store) *waiting {
	return &waiting{store: st, watcher: st.Watch(store.TopicInbox)}
}

func (w *waiting) read(ctx context.Context) (count int, newest []store.Request, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if changed := w.watcher.Changed(); !w.current || len(changed) > 0 {
		w.current, w.newest = false, nil
		if w.count, err = w.store.InboxCount(ctx); err == nil && w.count > 0 {
			var pending []store.Request
			pending, err = w.store.PendingRequests(ctx)
			w.newest = pending[max(0, len(pending)-maxAlerts):]
		}
		w.current = err == nil
	}
	return w.count, w.newest, err
}

func (w *waiting) regions(ctx context.Context) ([]views.Region, error) {
	count, newest, err := w.read(ctx)
	return []views.Region{views.Waiting(count, newest)}, err
}
