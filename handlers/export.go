package handlers

import (
	"net/http"
	"path"
	"strings"

	"github.com/gorilla/mux"

	"operator/store/transcript"
	"operator/views"
)

// exportRun sends the document as it is read, so a run of any size takes one page of memory.
func (s *Server) exportRun(w http.ResponseWriter, r *http.Request) error {
	state, err := s.store.RunState(r.Context(), id(r))
	if err != nil {
		return err
	}
	run := state.Run
	head := "# " + run.Title + "\n\n" + strings.TrimSpace(run.ID+", "+run.Tool+", "+run.Status.Label()+". "+run.Reason) + "\n\n"
	if run.Pruned != "" {
		head += run.Pruned + "\n\n"
	}
	_ = download(w, "text/markdown", run.ID+".md", head)
	for _, branch := range state.Branches {
		branchID := "" // which keeps the notices about the whole run
		if len(state.Branches) > 1 {
			branchID = branch.ID
			write(w, views.Printable("# Branch "+branch.Name+"\n\n"))
		}
		if s.store.WalkItems(r.Context(), run.ID, branchID, func(items []transcript.Item) error {
			write(w, views.Printable(transcript.Markdown(items)))
			return nil
		}) != nil {
			panic(http.ErrAbortHandler) // a clean end would pass a part off as the whole
		}
	}
	return nil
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
