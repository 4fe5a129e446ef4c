package handlers

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"operator/store"
	"operator/views"
)

func (s *Server) alertsPage(ctx context.Context, _ url.Values) (_ views.Page, err error) {
	var page views.Alerts
	if page.Receivers, err = s.store.Receivers(ctx); err != nil {
		return views.Page{}, err
	}
	if page.Events, err = s.store.ChosenAlerts(ctx); err != nil {
		return views.Page{}, err
	}
	page.BaseURL, page.PushKey, err = s.alerts.Origin(ctx)
	return page.Page(), err
}

// ownSignIn is empty for a script.
func (s *Server) ownSignIn(r *http.Request) string {
	if _, script := bearer(r); script {
		return ""
	}
	return s.access.signInID(r)
}

func (s *Server) chooseAlerts(w http.ResponseWriter, r *http.Request) error {
	events, err := store.ParseAlertEvents(r.Form["events"])
	if err == nil {
		err = s.store.ChooseAlerts(r.Context(), events)
	}
	if err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/alerts"))
}

func (s *Server) addPushDevice(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	sub := store.Subscription{Endpoint: f.text("endpoint"), P256dh: f.text("p256dh"), Auth: f.text("auth")}
	id, err := s.alerts.Subscribe(r.Context(), s.ownSignIn(r), cmp.Or(f.text("name"), deviceName(r.UserAgent())), sub)
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Receiver-Id", id)
	return done(w, r, views.URL(r.Context(), "/alerts"))
}

func (s *Server) removePushDevice(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.store.RemoveDevice(r.Context(), id(r)); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/alerts"))
}

func (s *Server) testReceiver(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.alerts.Test(r.Context(), id(r)); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/alerts"))
}

func (s *Server) noteLook(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.Look(r.Context(), s.ownSignIn(r), r.FormValue("tab"), r.Form["shown"]); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
