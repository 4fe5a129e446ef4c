package handlers

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"operator/store"
	"operator/store/transcript"
	"operator/views"
)

// eventsAfterHit is how far past a search's hit its page reaches.
const eventsAfterHit = 80

// loadThread reads a page of one branch. Unless the page names it, that is a
// flow's own branch, or the one that was given an instruction last.
func (s *Server) loadThread(ctx context.Context, scope views.Scope, runID string, page store.Page) (t views.Thread, err error) {
	t, page.Inherited = views.Thread{Scope: scope, BranchID: page.BranchID, Past: page.Before > 0}, true
	if t.Transcript, err = s.store.Transcript(ctx, runID, page); err != nil {
		return t, err
	}
	if t.BranchID == "" && len(t.Branches) > 0 {
		t.BranchID = defaultBranch(t.Transcript)
		if page.BranchID = t.BranchID; len(t.Branches) > 1 {
			if t.Transcript, err = s.store.Transcript(ctx, runID, page); err != nil {
				return t, err
			}
		}
	}
	return t, s.findTool(ctx, &t)
}

func defaultBranch(t store.Transcript) string {
	if t.Run.Kind.IsFlow() {
		if t.Flow != nil {
			return t.Flow.BranchID
		}
		return t.Branches[0].ID
	}
	if last := len(t.InFlight) - 1; last >= 0 && t.InFlight[last].Waiting && !t.InFlight[last].Held { // it has no prompt in the transcript yet
		return t.InFlight[last].BranchID
	}
	id := ""
	for _, item := range slices.Backward(t.Items) {
		if item.Type == transcript.EventPrompt && item.Role != transcript.RoleOwn {
			return item.BranchID
		} else if id == "" {
			id = item.BranchID
		}
	}
	if id == "" {
		return t.Branches[0].ID
	}
	return id
}

// loadState is loadThread without the items, for the regions around a transcript.
func (s *Server) loadState(ctx context.Context, scope views.Scope, runID, branchID string) (t views.Thread, err error) {
	t = views.Thread{Scope: scope, BranchID: branchID}
	if t.RunState, err = s.store.RunState(ctx, runID); err != nil {
		return t, err
	}
	return t, s.findTool(ctx, &t)
}

func (s *Server) findTool(ctx context.Context, t *views.Thread) error {
	name := t.Run.Tool
	if i := slices.IndexFunc(t.Branches, func(b store.Branch) bool { return b.ID == t.BranchID }); i >= 0 {
		name = t.Branches[i].Tool
	} else if len(t.Branches) > 0 {
		return store.Refuse(store.NotFound, "This run has no branch %q.", t.BranchID)
	}
	machine, err := s.store.Machine(ctx, t.Run.Machine)
	t.Machine, t.Tool = machine, views.FindTool(machine, name)
	return err
}

func (s *Server) runDetail(ctx context.Context, t views.Thread, query url.Values) (d views.RunDetail, err error) {
	d = views.RunDetail{Thread: t, Still: query.Get("refresh") == "off" || query.Has("withdrawn")}
	if d.Rivals, err = s.store.Rivals(ctx, t.Run); err != nil {
		return d, err
	}
	switch view := query.Get("view"); {
	case view == views.ViewDetails:
		d.View = view
	case view == views.ViewChanges && t.HasChanges():
		d.View = view
		d.Review, err = s.loadReview(ctx, t.Run.ID, query)
		d.Changes, d.Review.Closed = d.Review.All.Files, t.Worktree != nil && t.Worktree.State != store.TreeOpen
	}
	return d, err
}

func (s *Server) requestedThread(r *http.Request, scope views.Scope) (views.Thread, error) {
	f := fields{r: r}
	page, at := store.Page{BranchID: f.text("branch"), Before: f.number("before")}, f.number("at")
	if f.err != nil {
		return views.Thread{}, f.err
	}
	t, err := s.loadThread(r.Context(), scope, id(r), page)
	// The item at an event is shown with what came next, unless that alone fills a page.
	for _, following := range []int64{eventsAfterHit, 0} {
		if page.Before = at + following + 1; err == nil && at > 0 && at < t.Older {
			t, err = s.loadThread(r.Context(), scope, id(r), page)
		}
	}
	return t, err
}

func requestedScope(r *http.Request) views.Scope {
	if r.FormValue("scope") == string(views.InDock) {
		return views.InDock
	}
	return views.InPage
}

// returnWithdrawn puts the follow-up that the URL names back in its composer, for a browser without JavaScript.
func (s *Server) returnWithdrawn(r *http.Request, t *views.Thread) error {
	turnID := r.URL.Query().Get("withdrawn")
	if turnID == "" || requestedScope(r) != t.Scope {
		return nil
	}
	turn, err := s.store.Turn(r.Context(), turnID)
	if turn.RunID == t.Run.ID {
		t.Withdrawn = turn
	}
	return err
}

func (s *Server) showRun(w http.ResponseWriter, r *http.Request) error {
	t, err := s.requestedThread(r, views.InPage)
	if err != nil {
		return err
	}
	if err := s.returnWithdrawn(r, &t); err != nil {
		return err
	}
	s.look(r, &t.Run)
	store.Report(r.Context(), "look for a terminal's turns", s.store.CatchUp(r.Context(), t.RunState))
	d, err := s.runDetail(r.Context(), t, r.URL.Query())
	if err != nil {
		return err
	}
	if turnID, found := strings.CutPrefix(recall(r, acceptedCookie), t.Run.ID+"."); found {
		d.Accepted = turnID
		s.remember(w, acceptedCookie, "", -1)
	}
	return s.renderPage(w, r, http.StatusOK, d.Page())
}

func (s *Server) olderItems(w http.ResponseWriter, r *http.Request) error {
	t, err := s.requestedThread(r, requestedScope(r))
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.OlderItems(t))
}
