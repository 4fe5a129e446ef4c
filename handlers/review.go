package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/store/patch"
	"operator/views"
)

const commentHeader = "Operator-Comment-Id"

func (s *Server) loadReview(ctx context.Context, runID string, query url.Values) (r views.Review, err error) {
	r = views.Review{RunID: runID, Side: patch.New}
	if r.ChangeReview, err = s.store.ChangeReview(ctx, runID, store.ChangeScope(query.Get("changes"))); err != nil {
		return r, err
	}
	// A link may be older than the changes, and then chooses nothing.
	if f, err := r.File(query.Get("path")); err == nil {
		r.Chosen = f
		r.Line, _ = strconv.Atoi(query.Get("line"))
		if query.Get("side") == string(patch.Old) {
			r.Side = patch.Old
		}
	}
	if r.Agents, err = s.store.AgentReviews(ctx, runID); err != nil {
		return r, err
	}
	r.Turns, err = s.store.ChangedTurns(ctx, runID)
	return r, err
}

func fileRef(r *http.Request) store.FileRef {
	return store.FileRef{RunID: id(r), Scope: store.ChangeScope(r.FormValue("changes")), Path: r.FormValue("path"), Digest: r.FormValue("digest")}
}

func changesURL(r *http.Request, element string) string {
	return views.ChangesURL(r.Context(), id(r), fileRef(r).Scope, element)
}

func (s *Server) showDiff(w http.ResponseWriter, r *http.Request) error {
	review, f, err := s.store.ReviewFile(r.Context(), fileRef(r))
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.FileBody(views.Review{ChangeReview: review, RunID: id(r)}, f))
}

// onFile leads back to the file that it has acted on.
func (s *Server) onFile(act func(r *http.Request, f store.ReviewFile) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		_, f, err := s.store.ReviewFile(r.Context(), fileRef(r))
		if err == nil {
			err = act(r, f)
		}
		if err != nil {
			return err
		}
		return done(w, r, changesURL(r, views.FileID(f)))
	}
}

func (s *Server) markViewed(r *http.Request, _ store.ReviewFile) error {
	f := fields{r: r}
	viewed := f.text("viewed") == "" || f.flag("viewed")
	if f.err != nil {
		return f.err
	}
	return s.store.MarkViewed(r.Context(), fileRef(r), viewed)
}

func (s *Server) showLines(r *http.Request, _ store.ReviewFile) error {
	first, last, err := store.ParseLines(strings.TrimSpace(r.FormValue("lines")))
	if err != nil {
		return err
	}
	return s.store.ShowLines(r.Context(), fileRef(r), first, last)
}

func (s *Server) revertFile(r *http.Request, f store.ReviewFile) error {
	return s.store.RevertFile(r.Context(), id(r), f.Path)
}

func (s *Server) markReviewed(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.MarkReviewed(r.Context(), id(r), r.FormValue("tree")); err != nil {
		return err
	}
	return redirect(w, views.ChangesURL(r.Context(), id(r), store.ChangesSinceReview, ""))
}

func (s *Server) addComment(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	n := store.NewComment{FileRef: fileRef(r), Author: sender(r), Side: patch.Side(f.text("side")),
		Line: int(f.number("line")), EndLine: int(f.number("end_line")), Text: r.FormValue("text"), Key: f.text("key")}
	if f.err != nil {
		return f.err
	}
	commentID, err := s.store.AddComment(r.Context(), n)
	if err != nil {
		return err
	}
	w.Header().Set(commentHeader, commentID)
	return done(w, r, changesURL(r, commentID))
}

func (s *Server) deleteComment(w http.ResponseWriter, r *http.Request) error {
	if err := s.store.DeleteComment(r.Context(), id(r), mux.Vars(r)["comment"]); err != nil {
		return err
	}
	return done(w, r, changesURL(r, ""))
}

func (s *Server) sendComments(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	sub, err := s.store.SendComments(r.Context(), store.NewTurn{RunID: id(r), BranchID: f.text("branch"), Prompt: r.FormValue("prompt"),
		Permissions: store.Mode(f.text("permissions")), Key: f.text("key"), Delivery: store.Delivery(f.text("delivery")), Lasting: fromPage(r)}, f.text("tree"))
	if err != nil {
		return err
	}
	s.accept(w, r, sub)
	s.remember(w, acceptedCookie, sub.RunID+"."+sub.TurnID, 30)
	return redirect(w, views.RunURL(r.Context(), sub.RunID))
}
