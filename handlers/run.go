package handlers

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"operator/store"
	"operator/views"
)

// loadThread reads a page of one branch. Unless the page names it, that is a
// flow's own branch, or the one that was given an instruction last.
func (s *Server) loadThread(ctx context.Context, scope views.Scope, runID string, page store.Page) (t views.Thread, err error) {
	t = views.Thread{Scope: scope, BranchID: page.BranchID, Past: page.Before > 0}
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
	if last := len(t.InFlight) - 1; last >= 0 && t.InFlight[last].Waiting { // it has no prompt in the transcript yet
		return t.InFlight[last].BranchID
	}
	id := ""
	for _, item := range slices.Backward(t.Items) {
		if item.Type == store.EventPrompt {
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
	t.Tool = views.FindTool(machine, name)
	return err
}

func (s *Server) runDetail(ctx context.Context, t views.Thread, query url.Values) (d views.RunDetail, err error) {
	d = views.RunDetail{Thread: t, Still: query.Get("refresh") == "off"}
	switch view := query.Get("view"); {
	case view == views.ViewDetails:
		d.View = view
	case view == views.ViewChanges && t.Worktree != nil:
		d.View = view
		d.Changes, err = s.store.Changes(ctx, t.Run.ID)
	}
	return d, err
}

func (s *Server) requestedThread(r *http.Request, scope views.Scope) (views.Thread, error) {
	f := fields{r: r}
	page := store.Page{BranchID: f.text("branch"), Before: f.number("before")}
	if f.err != nil {
		return views.Thread{}, f.err
	}
	return s.loadThread(r.Context(), scope, id(r), page)
}

func (s *Server) showRun(w http.ResponseWriter, r *http.Request) error {
	t, err := s.requestedThread(r, views.InPage)
	if err != nil {
		return err
	}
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
	scope := views.InPage
	if r.FormValue("scope") == string(views.InDock) {
		scope = views.InDock
	}
	t, err := s.requestedThread(r, scope)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.OlderItems(t))
}

func (s *Server) exportRun(w http.ResponseWriter, r *http.Request) error {
	state, err := s.store.RunState(r.Context(), id(r))
	if err != nil {
		return err
	}
	run := state.Run
	var doc strings.Builder
	doc.WriteString("# " + run.Title + "\n\n" + strings.TrimSpace(run.ID+", "+run.Tool+", "+run.Status.Label()+". "+run.Reason) + "\n\n")
	if run.Pruned != "" {
		doc.WriteString(run.Pruned + "\n\n")
	}
	for _, branch := range state.Branches {
		branchID := "" // which keeps the notices about the whole run
		if len(state.Branches) > 1 {
			branchID = branch.ID
			doc.WriteString("# Branch " + branch.Name + "\n\n")
		}
		items, err := s.store.Items(r.Context(), run.ID, branchID)
		if err != nil {
			return err
		}
		doc.WriteString(store.Markdown(items))
	}
	return download(w, "text/markdown", run.ID+".md", doc.String())
}

func (s *Server) showArtifact(w http.ResponseWriter, r *http.Request) error {
	run, err := s.store.Run(r.Context(), id(r))
	if err != nil {
		return err
	}
	artifact, err := s.store.Artifact(r.Context(), run.ID, mux.Vars(r)["path"])
	if err != nil {
		return err
	}
	if r.FormValue("raw") == "true" {
		return download(w, "text/plain", path.Base(artifact.Path), artifact.Content)
	}
	return s.renderPage(w, r, http.StatusOK, views.Artifact(run, artifact))
}
