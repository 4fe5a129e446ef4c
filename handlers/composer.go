package handlers

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"operator/store"
	"operator/views"
)

// switches reads what a follow-up changes.
func (f *fields) switches() store.Switches {
	s := store.Switches{Tool: f.text("tool"), Model: f.text("model"), Effort: f.text("effort"), ListsOf: f.text("lists_of")}
	if f.text("plan") != "" {
		s.Plan = new(f.flag("plan"))
	}
	return s
}

// viewing returns the run whose page is beside the dock that a message comes from, if any.
func viewing(r *http.Request) string {
	page, err := url.Parse(cmp.Or(r.PostFormValue(views.FromField), r.Referer()))
	if err != nil || !fromDock(r) {
		return ""
	}
	if runID, found := strings.CutPrefix(page.Path, views.RunURL(r.Context(), "")); found && !strings.Contains(runID, "/") {
		return runID
	}
	return ""
}

// addressee reads whom a composer's form would send its message to.
func (s *Server) addressee(r *http.Request) (store.Addressee, error) {
	f := fields{r: r}
	if runID := f.text("run"); runID != "" {
		return s.store.AddresseeIn(r.Context(), runID, f.text("branch"), f.text("tool"))
	}
	return s.store.AddresseeAt(r.Context(), store.Place{Machine: f.text("machine"), Host: f.text("host"), Dir: f.text("cwd")}, f.text("tool"))
}

// complete lists what a word that starts with / or @ may stand for.
func (s *Server) complete(w http.ResponseWriter, r *http.Request) error {
	to, err := s.addressee(r)
	if err != nil {
		return err
	}
	word := r.FormValue("word")
	if typed, found := strings.CutPrefix(word, "@"); found {
		files, err := s.store.Files(r.Context(), store.Mention{Addressee: to, Typed: strings.TrimPrefix(typed, `"`)})
		if err != nil {
			return err
		}
		return render(w, r, http.StatusOK, views.FileOptions(files))
	}
	typed, found := strings.CutPrefix(word, "/")
	if !found {
		return store.Refuse(store.Invalid, "word must start with / for a command or @ for a file.")
	}
	menu, err := s.store.Menu(r.Context(), to)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.CommandOptions(to.Tool, menu.Commands, typed))
}

// showMenu brings the lists of a new run's form up to date with its tool.
func (s *Server) showMenu(w http.ResponseWriter, r *http.Request) error {
	to, err := s.addressee(r)
	if err != nil {
		return err
	}
	menu, err := s.store.Menu(r.Context(), to)
	if err != nil {
		return err
	}
	machine, err := s.store.Machine(r.Context(), to.Machine)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, views.ToolMenu(r.Form, views.FindTool(machine, to.Tool), menu))
}
