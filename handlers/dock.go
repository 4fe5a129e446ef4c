package handlers

import (
	"context"
	"net/http"
	"strconv"

	"operator/store"
	"operator/views"
)

// The browser remembers the dock in cookies, so that the server can draw it with the page.
const (
	dockRunCookie  = "operator_dock"
	dockOpenCookie = "operator_dock_open"
	dockSeconds    = 365 * 24 * 60 * 60

	dockConversations = 30
)

func fromDock(r *http.Request) bool { return r.FormValue("dock") == "true" }

func (s *Server) conversations(ctx context.Context) ([]store.Row, error) {
	fleet, err := s.store.Fleet(ctx, store.Filter{Dock: true, Limit: dockConversations})
	return fleet.Rows, err
}

// loadDock reads a conversation, or a new one if runID names none.
func (s *Server) loadDock(r *http.Request, runID string) (d views.Dock, err error) {
	d.AutoAllow = s.access.has(r, autoAllowValue)
	if d.Conversations, err = s.conversations(r.Context()); err != nil {
		return d, err
	}
	if runID != "" {
		t, err := s.loadThread(r.Context(), views.InDock, runID, store.Page{})
		if err == nil && t.Run.Dock {
			d.Thread = &t
			return d, s.returnWithdrawn(r, &t)
		} else if err != nil && store.CodeOf(err) != store.NotFound {
			return d, err
		}
	}
	d.Choices, err = s.choices(r.Context())
	return d, err
}

// selectInDock opens the dock on a conversation. A plain post goes on to the page at to.
func (s *Server) selectInDock(w http.ResponseWriter, r *http.Request, runID, to string) error {
	s.remember(w, dockRunCookie, runID, dockSeconds)
	s.remember(w, dockOpenCookie, "true", dockSeconds)
	if !isHTMX(r) {
		return redirect(w, back(r, to))
	}
	d, err := s.loadDock(r, runID)
	if err != nil {
		return err
	}
	w.Header().Set("HX-Push-Url", "false")
	w.Header().Set("HX-Trigger", "dock-selected")
	return render(w, r, http.StatusOK, views.ReplaceDock(d))
}

// changeDock stores what the browser remembers: the conversation, Auto-allow, or whether the dock is open.
func (s *Server) changeDock(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	runID, autoAllow, open := f.text("run"), f.flag("auto_allow"), f.flag("open")
	to := views.URL(r.Context(), "/")
	switch {
	case f.err != nil:
		return f.err
	case r.Form.Has("auto_allow"):
		if err := s.access.set(w, r, autoAllowValue, autoAllow); err != nil {
			return err
		}
	case r.Form.Has("open"):
		s.remember(w, dockOpenCookie, strconv.FormatBool(open), dockSeconds)
	default:
		return s.selectInDock(w, r, runID, to)
	}
	return done(w, r, to)
}
