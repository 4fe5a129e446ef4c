package handlers

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"operator/store"
	"operator/views"
)

const (
	signInLasts = 30 * 24 * time.Hour
	// linkLasts is short because a link stays in a terminal's scrollback and a service's log.
	linkLasts = 15 * time.Minute

	wrongToken = `That is not the token, or it has expired or been revoked. "operator token" prints the first owner's.`
	spentLink  = "This link has been used, has expired, or is from an earlier start. Paste the token or a new pairing link instead."
)

func (a *access) newCode() string {
	code := rand.Text()
	a.codes.Store(code, time.Now().Round(0).Add(linkLasts)) // by the wall clock, which runs while a laptop sleeps
	return code
}

func (a *access) useCode(code string) bool {
	expiry, found := a.codes.LoadAndDelete(code)
	return found && time.Now().Before(expiry.(time.Time))
}

// signInID is empty unless the request has a cookie of ours. Only the database knows whether that still counts.
func (a *access) signInID(r *http.Request) string {
	id, _ := a.session(r).Values[signInValue].(string)
	return id
}

// firstOwner is proved by what the server itself holds, so it needs no database.
var firstOwner = store.Pass{Actor: store.Actor{Name: store.FirstOwner, Role: store.Owner}, Left: signInLasts}

func (s *Server) tokenPass(ctx context.Context, token string) (store.Pass, error) {
	if s.access.isToken(token) {
		return firstOwner, nil
	}
	return s.store.TokenPass(ctx, token)
}

func (s *Server) cookiePass(ctx context.Context, r *http.Request) (store.Pass, error) {
	if id := s.access.signInID(r); id != "" {
		return s.store.SignInPass(ctx, id)
	}
	return store.Pass{}, nil
}

// pass says whose request this is, by the token that it sent or else by its cookie.
func (s *Server) pass(ctx context.Context, r *http.Request) (store.Pass, error) {
	if token, sent := bearer(r); sent {
		return s.tokenPass(ctx, token)
	}
	return s.cookiePass(ctx, r)
}

// signedIn runs h, with its form read and its actor in the context, for those who have the role.
func (s *Server) signedIn(role store.Role, h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pass, err := s.pass(r.Context(), r)
		if !pass.Admits() && err == nil {
			problem, back := "", ""
			if _, sent := bearer(r); sent {
				problem = wrongToken
			} else if r.Method == http.MethodGet {
				back = here(r)
			}
			s.askToSignIn(w, r, problem, back)
			return
		}
		r = s.attribute(r, pass.Actor)
		// The form is read even if the database is away, so that the answer can hand it back.
		uploads, unreadable := readForm(w, r)
		if err = cmp.Or(err, pass.Need(role, "do this"), unreadable); err == nil {
			r = r.WithContext(context.WithValue(r.Context(), uploadsKey{}, uploads))
			err = h(w, r)
		}
		if err != nil {
			s.fail(w, r, err)
		}
	})
}

// whileSignedIn returns r with a context that ends with its token or sign-in, and a function that releases it.
func (s *Server) whileSignedIn(r *http.Request) (*http.Request, func()) {
	ctx, cancel := context.WithCancel(r.Context())
	watcher := s.store.Watch(store.TopicSignIn(s.access.signInID(r)), store.TopicPeople)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for {
			var pass store.Pass
			_ = store.Persist(ctx, func() (err error) {
				pass, err = s.pass(ctx, r)
				return err
			})
			if !pass.Admits() || !watcher.Await(ctx, pass.Left) {
				return
			}
		}
	})
	return r.WithContext(ctx), func() {
		cancel()
		watching.Wait()
		watcher.Close()
	}
}

// askToSignIn does not redirect, which a stream or a script would follow blindly.
func (s *Server) askToSignIn(w http.ResponseWriter, r *http.Request, problem, back string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	_ = render(w, r, http.StatusUnauthorized, views.SignIn(problem, back))
}

// signInByLink spends the link that the studio printed. A pairing link travels through other programs, so it only asks.
func (s *Server) signInByLink(w http.ResponseWriter, r *http.Request) {
	code := r.URL.Query().Get("code")
	if code == "" {
		s.signIn(w, r, "", true, func() (store.Pass, error) { return store.Pass{}, nil })
		return
	}
	link, err := s.store.LinkPass(r.Context(), store.LinkID(code))
	if link.Admits() {
		_ = render(w, r, http.StatusOK, views.ConfirmPairing(link.Name, code))
		return
	}
	s.signIn(w, r, spentLink, true, func() (store.Pass, error) {
		if err == nil && s.access.useCode(code) {
			return firstOwner, nil
		}
		return store.Pass{}, err
	})
}

func (s *Server) signInByToken(w http.ResponseWriter, r *http.Request) {
	if _, err := readForm(w, r); err != nil {
		status, cause := explain(r, err)
		http.Error(w, cause, status)
		return
	}
	token := r.PostForm.Get("token")
	if code := cmp.Or(r.PostForm.Get("code"), codeIn(token)); code != "" {
		s.signIn(w, r, spentLink, true, func() (store.Pass, error) { return s.store.UseSignInCode(r.Context(), code) })
		return
	}
	s.signIn(w, r, wrongToken, false, func() (store.Pass, error) { return s.tokenPass(r.Context(), token) })
}

// signIn lets a browser in that proves itself, or that is in already and opens a spent link. It keeps
// a sign-in of the same person, so that signing out ends all of that browser's tabs, and ends another's.
func (s *Server) signIn(w http.ResponseWriter, r *http.Request, problem string, byLink bool, prove func() (store.Pass, error)) {
	var proved store.Pass
	current, err := s.cookiePass(r.Context(), r)
	if err == nil {
		proved, err = prove()
	}
	switch {
	case err != nil:
	case !proved.Admits() && (!current.Admits() || !byLink):
		s.askToSignIn(w, r, problem, r.PostFormValue("back"))
		return
	case proved.Admits() && proved.Name != current.Name:
		err = s.startSession(w, s.attribute(r, proved.Actor))
	}
	if err != nil { // as plain text, since a page would show the frame to someone who is not in
		status, cause := explain(r, err)
		http.Error(w, cause, status)
		return
	}
	_ = redirect(w, back(r, views.URL(r.Context(), "/")))
}

func (s *Server) startSession(w http.ResponseWriter, r *http.Request) (err error) {
	if before := s.access.signInID(r); before != "" {
		if err := s.store.SignOut(store.Unattributed(r.Context()), before); err != nil {
			return err
		}
	}
	session := s.access.session(r)
	clear(session.Values)
	if session.Values[signInValue], err = s.store.SignIn(r.Context(), deviceName(r.UserAgent()), signInLasts); err != nil {
		return err
	}
	return session.Save(r, w)
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.SignOut(r.Context(), s.access.signInID(r)); err != nil {
		return err
	}
	session := s.access.session(r)
	clear(session.Values)
	session.Options.MaxAge = -1
	if err := session.Save(r, w); err != nil {
		return err
	}
	return redirect(w, views.URL(r.Context(), "/"))
}
