package handlers

import (
	"context"
	"net/http"

	"operator/store"
	"operator/views"
)

// health says whether work can be done, and adds a warning on a second line. It needs no sign-in, so it names no path.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	switch trouble := s.store.Trouble(); {
	case trouble.Full:
		http.Error(w, "The disk under the database is full.", http.StatusServiceUnavailable)
	case s.store.Ping(r.Context()) != nil:
		http.Error(w, "The database does not answer.", http.StatusServiceUnavailable)
	case trouble.Message != "":
		write(w, "ok\nThe disk under the database is nearly full.\n")
	default:
		write(w, "ok\n")
	}
}

// troubleFeed keeps a tab's banner about the database true.
func (t *tab) troubleFeed() feed {
	return t.regions(listPace, func(context.Context) ([]views.Region, error) {
		return []views.Region{views.Trouble()}, nil
	}, store.TopicTrouble)
}
