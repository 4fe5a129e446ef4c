package handlers

import (
	"net/http"

	"operator/store"
	"operator/views"
)

func (s *Server) askPull(r *http.Request) error {
	f := fields{r: r}
	a := store.PullAsk{Title: f.text("title"), Message: r.FormValue("message"), Tree: f.text("tree"), Target: f.text("target"), AutoPush: f.flag("auto_push")}
	if r.Form.Has("body") {
		a.Body = new(r.FormValue("body"))
	}
	if f.text("draft") != "" {
		a.Draft = new(f.flag("draft"))
	}
	if f.err != nil {
		return f.err
	}
	return s.store.AskPull(r.Context(), id(r), a)
}

func (s *Server) sendFeedback(kind store.FeedbackKind) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		sub, err := s.store.AddTurn(r.Context(), store.NewTurn{RunID: id(r), Feedback: kind, Digest: r.FormValue("digest"),
			Permissions: store.Mode(r.FormValue("permissions")), Lasting: fromPage(r)})
		if err != nil {
			return err
		}
		w.Header().Set(turnHeader, sub.TurnID)
		return redirect(w, views.RunURL(r.Context(), sub.RunID))
	}
}
