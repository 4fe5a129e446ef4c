package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

// attribute returns r as the request of the person that it proved: the store records them, and pages are made for them.
func (s *Server) attribute(r *http.Request, actor store.Actor) *http.Request {
	actor.Via = store.Via(sender(r))
	ctx := store.WithActor(r.Context(), actor)
	if actor.Name == "" { // the database is away, and the page about that hands every form back
		return r.WithContext(ctx)
	}
	team, _ := s.team.read(ctx) // only what a page shows depends on it
	return r.WithContext(views.WithAudience(ctx, views.Audience{Actor: actor, Team: team, Offers: s.offers}))
}

func (s *Server) people(ctx context.Context, _ url.Values) (_ views.Page, err error) {
	// A tab's stream loads this too, by a route that is every role's.
	if err := store.ActorOf(ctx).Need(store.Owner, "manage tokens"); err != nil {
		return views.Page{}, err
	}
	var p views.People
	if p.List, err = s.store.People(ctx); err == nil {
		p.Team, err = s.store.Team(ctx)
	}
	return p.Page(), err
}

// createToken answers with a page rather than a redirect, since the token is stored nowhere.
func (s *Server) createToken(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	var lasts time.Duration
	if typed := f.text("expires"); typed != "" && !strings.EqualFold(typed, "never") {
		if lasts = f.duration("expires"); lasts <= 0 {
			f.complain("expires", "a duration such as 30d, or never")
		}
	}
	if f.err != nil {
		return f.err
	}
	person, token, err := s.store.CreateToken(r.Context(), f.text("name"), store.Role(f.text("role")), lasts)
	if err != nil {
		return err
	}
	return s.renderPage(w, r, http.StatusOK, views.NewToken(person, token))
}

func (s *Server) revokeToken(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.store.RevokeToken(r.Context(), mux.Vars(r)["name"]); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/people"))
}

func (s *Server) sandboxMembers(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	on := f.flag("sandbox_members")
	if f.text("sandbox_members") == "" {
		f.complain("sandbox_members", "true or false")
	}
	if f.err != nil {
		return f.err
	}
	if err := s.store.SandboxMembers(r.Context(), on); err != nil {
		return err
	}
	return done(w, r, views.URL(r.Context(), "/people"))
}

func (s *Server) trail(ctx context.Context, query url.Values) (_ views.Page, err error) {
	t := views.Trail{Query: query}
	t.TrailPage, err = s.store.WholeTrail(ctx, store.TrailFilter{Person: query.Get("person"), RunID: query.Get("run"),
		Kind: store.TrailKind(query.Get("kind")), Before: query.Get("before")})
	if err == nil {
		t.People, err = s.store.People(ctx)
	}
	return t.Page(), err
}
