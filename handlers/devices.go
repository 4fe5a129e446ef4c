package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"operator/store"
	"operator/views"
)

// loadDevices takes from the query which sign-in is the reader's and which link their page shows.
func (s *Server) loadDevices(ctx context.Context, query url.Values) (page views.Devices, err error) {
	page.Current = query.Get("current")
	if page.List, err = s.store.Devices(ctx); err == nil && query.Has("link") {
		var link store.Pass
		link, err = s.store.LinkPass(ctx, query.Get("link"))
		page.Left = link.Left
	}
	return page, err
}

func (s *Server) devices(ctx context.Context, query url.Values) (views.Page, error) {
	page, err := s.loadDevices(ctx, query)
	return page.Page(), err
}

func (s *Server) showDevices(w http.ResponseWriter, r *http.Request) error {
	return s.renderDevices(w, r, Pairing{})
}

// pair answers with the page itself, so that the code is in no URL of this browser's.
func (s *Server) pair(w http.ResponseWriter, r *http.Request) error {
	p, err := Pair(r.Context(), s.store, s.phoneURL(r))
	if err != nil {
		return err
	}
	w.Header().Set("HX-Push-Url", "false")
	w.Header().Set("Operator-Pairing-Url", p.URL)
	return s.renderDevices(w, r, p)
}

func (s *Server) renderDevices(w http.ResponseWriter, r *http.Request, p Pairing) error {
	live := views.Query("page", "devices", "current", s.access.signInID(r), "link", p.id)
	devices, err := s.loadDevices(r.Context(), live)
	if err != nil {
		return err
	}
	devices.Address, devices.Link, devices.QR = s.phoneURL(r), p.URL, p.QR
	page := devices.Page()
	page.Live = live
	return s.renderPage(w, r, http.StatusOK, page)
}

func (s *Server) signOutDevice(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.store.SignOutDevice(r.Context(), id(r)); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/devices"))
}

// A User-Agent also claims to be its ancestors, so the first mark that it has counts.
var (
	browserMarks = [][2]string{{"Edg", "Edge"}, {"OPR/", "Opera"}, {"SamsungBrowser/", "Samsung Internet"}, {"Firefox/", "Firefox"},
		{"FxiOS/", "Firefox"}, {"CriOS/", "Chrome"}, {"Chrome/", "Chrome"}, {"AppleWebKit/", "Safari"}, {"curl/", "curl"}}
	systemMarks = [][2]string{{"iPhone", "iPhone"}, {"iPad", "iPad"}, {"Android", "Android"}, {"CrOS", "ChromeOS"},
		{"Windows", "Windows"}, {"Macintosh", "Mac"}, {"Linux", "Linux"}}
)

// deviceName is in our own words only, such as "Safari on iPhone". It is empty if nothing is recognised.
func deviceName(userAgent string) string {
	var names []string
	for _, marks := range [][][2]string{browserMarks, systemMarks} {
		for _, mark := range marks {
			if strings.Contains(userAgent, mark[0]) {
				names = append(names, mark[1])
				break
			}
		}
	}
	return strings.Join(names, " on ")
}
