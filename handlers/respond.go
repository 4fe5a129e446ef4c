package handlers

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

// The refusals that only HTTP has.
const (
	malformed   store.Code = "malformed"
	wrongMethod store.Code = "wrong_method"
	wrongType   store.Code = "wrong_type"
)

var statuses = map[store.Code]int{
	store.Invalid:     http.StatusUnprocessableEntity,
	store.TooLarge:    http.StatusRequestEntityTooLarge,
	store.Forbidden:   http.StatusForbidden,
	store.NotFound:    http.StatusNotFound,
	store.Conflict:    http.StatusConflict,
	store.Unavailable: http.StatusServiceUnavailable,
	malformed:         http.StatusBadRequest,
	wrongMethod:       http.StatusMethodNotAllowed,
	wrongType:         http.StatusUnsupportedMediaType,
}

// explain turns an error into a status and words for a person.
func explain(r *http.Request, err error) (status int, cause string) {
	if status, refused := statuses[store.CodeOf(err)]; refused {
		return status, err.Error()
	}
	if store.Passing(err) || r.Context().Err() != nil {
		return http.StatusServiceUnavailable, store.Outage(err)
	}
	slog.Error("a request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return http.StatusInternalServerError, "Operator failed at this; the server's log has the cause."
}

// fail answers with the cause and, for a plain post, with the form as it was sent.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, cause := explain(r, err)
	problem := views.Problem{Title: http.StatusText(status), Cause: cause, Back: back(r, views.URL(r.Context(), "/fleet"))}
	if status == http.StatusServiceUnavailable && store.CodeOf(err) == "" { // an outage, which the page waits out
		w.Header().Set("Retry-After", "5")
	}
	if r.Method == http.MethodPost {
		if isHTMX(r) {
			_ = render(w, r, status, views.Cause(cause))
			return
		}
		problem.Title, problem.Action, problem.Form = "That was not done", here(r), r.PostForm
		if status < http.StatusInternalServerError { // otherwise the outcome is unknown, and the key prevents a double
			problem.Form.Del("key")
		}
		if store.CodeOf(err) != "" && s.returnForm(w, r, status, cause) {
			return
		}
		if strings.HasPrefix(r.URL.Path, "/runs/") && status != http.StatusNotFound {
			problem.Back = views.RunURL(r.Context(), url.PathEscape(id(r)))
		}
	}
	_ = s.renderPage(w, r, status, problem.Page())
}

func isHTMX(r *http.Request) bool { return r.Header.Get("HX-Request") == "true" }

func id(r *http.Request) string { return mux.Vars(r)["id"] }

// here is the request's own URL, as a browser would ask for it.
func here(r *http.Request) string { return views.URL(r.Context(), r.URL.RequestURI()) }

// back is the page of ours that the form asks to return to, or else fallback.
func back(r *http.Request, fallback string) string {
	to := r.FormValue("back")
	if _, err := url.Parse(to); err != nil || !strings.HasPrefix(to, views.URL(r.Context(), "/")) ||
		strings.HasPrefix(to, "//") || strings.Contains(to, `\`) {
		return fallback
	}
	return to
}

// redirect takes every kind of client to another page.
func redirect(w http.ResponseWriter, to string) error {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// done answers a post that succeeded. htmx stays where it is, since the tab's stream shows the effect.
func done(w http.ResponseWriter, r *http.Request, to string) error {
	if !isHTMX(r) {
		return redirect(w, back(r, to))
	}
	w.Header().Set("HX-Push-Url", "false")
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func render(w http.ResponseWriter, r *http.Request, status int, c templ.Component) error {
	html, err := views.Render(r.Context(), c)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	write(w, html+"\n")
	return nil
}

// download sends an agent's text in a way that no browser renders.
func download(w http.ResponseWriter, contentType, name, text string) error {
	w.Header().Set("Content-Type", contentType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	write(w, views.Printable(text))
	return nil
}

// write gives up on a reader that does not read; there is nobody to tell.
func write(w http.ResponseWriter, body string) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(4 * writePatience))
	_, _ = io.WriteString(w, body)
}

// renderPage sends a page in its frame, or alone to htmx. What the frame cannot
// read is left out, so that a page about a failed database can still be shown.
func (s *Server) renderPage(w http.ResponseWriter, r *http.Request, status int, p views.Page) error {
	w.Header().Set("Vary", "HX-Request")
	if isHTMX(r) {
		return render(w, r, status, views.Main(p))
	}
	frame := views.Frame{DockOpen: recall(r, dockOpenCookie) == "true"}
	if r.Method == http.MethodGet {
		frame.Here = here(r)
	}
	// Over plain HTTP a browser does not say whether a person or a refresh asked.
	frame.Clicked = r.Referer() != "" && (r.Header.Get("Sec-Fetch-User") != "" || r.Header.Get("Sec-Fetch-Mode") == "")
	if status < http.StatusInternalServerError {
		inbox, _ := s.waiting.read(r.Context())
		frame.Waiting = inbox.count
		if _, script := bearer(r); !script {
			if dock, err := s.loadDock(r, recall(r, dockRunCookie)); err == nil {
				if frame.Dock = &dock; frame.DockOpen && dock.Thread != nil {
					s.look(r, &dock.Thread.Run)
				}
			}
			frame.Projects, _ = s.attention.read(r.Context())
		}
	}
	return render(w, r, status, views.Document(frame, p))
}

// page is a page that is read from the store whole, for a request and again for the tab's stream.
type page struct {
	load   func(ctx context.Context, query url.Values) (views.Page, error)
	topics []store.Topic
}

func (s *Server) livePages() map[string]page {
	return map[string]page{
		"overview":  {s.overview, []store.Topic{store.TopicRuns, store.TopicSpending, store.TopicActivity, store.TopicTickets, store.TopicMachines}},
		"fleet":     {s.fleet, []store.Topic{store.TopicRuns, store.TopicActivity, store.TopicTickets}},
		"inbox":     {s.inbox, []store.Topic{store.TopicInbox}},
		"morning":   {s.morning, morningTopics},
		"request":   {s.request, []store.Topic{store.TopicInbox}},
		"alerts":    {s.alertsPage, []store.Topic{store.TopicAlerts, store.TopicPeople, store.TopicDevices}},
		"projects":  {s.projectList, projectTopics},
		"devices":   {s.devices, []store.Topic{store.TopicDevices, store.TopicPeople}},
		"people":    {s.people, []store.Topic{store.TopicPeople}},
		"trail":     {s.trail, []store.Topic{store.TopicTrail, store.TopicInbox}},
		"tools":     {s.tools, []store.Topic{store.TopicMachines}},
		"runners":   {s.runners, []store.Topic{store.TopicMachines, store.TopicRuns, store.TopicHeartbeats}},
		"tickets":   {s.tickets, []store.Topic{store.TopicTickets, store.TopicMachines, store.TopicProjects}},
		"ticket":    {s.ticket, []store.Topic{store.TopicTickets, store.TopicMachines, store.TopicProjects}},
		"schedules": {s.schedules, []store.Topic{store.TopicSchedules, store.TopicRuns}},
		"schedule":  {s.schedule, []store.Topic{store.TopicSchedules, store.TopicRuns}},
	}
}

func (s *Server) show(name string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		query := r.URL.Query()
		if id(r) != "" {
			query.Set("id", id(r))
		}
		p, err := s.pages[name].load(r.Context(), query)
		if err != nil {
			return err
		}
		p.Live = query
		p.Live.Set("page", name)
		return s.renderPage(w, r, http.StatusOK, p)
	}
}
