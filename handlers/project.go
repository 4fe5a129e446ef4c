package handlers

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"operator/store"
	"operator/store/rule"
	"operator/views"
)

// projectTopics are those of the list of projects, whose order follows the runs.
var projectTopics = []store.Topic{store.TopicProjects, store.TopicRuns}

func (s *Server) projectList(ctx context.Context, _ url.Values) (views.Page, error) {
	c, err := s.choices(ctx)
	return views.Projects(c), err
}

func (s *Server) addProject(w http.ResponseWriter, r *http.Request) error {
	f := fields{r: r}
	if f.text("cwd") == "" {
		return store.Refuse(store.Invalid, "Name the project's directory, as cwd.")
	}
	p, err := s.store.OpenProject(r.Context(), f.text("machine"), f.text("cwd"))
	if err != nil {
		return err
	}
	w.Header().Set("Operator-Project-Id", p.ID)
	return redirect(w, views.ProjectURL(r.Context(), p.ID))
}

// loadProject reads all of a project's page that needs no runner.
func (s *Server) loadProject(ctx context.Context, id string) (p views.Project, err error) {
	if p.ProjectWork, err = s.store.ProjectWork(ctx, id); err != nil {
		return p, err
	}
	if p.Budgets, err = s.store.DailyBudgets(ctx, id); err != nil {
		return p, err
	}
	p.Rules, err = s.store.ProjectRules(ctx, id)
	return p, err
}

func (s *Server) showProject(w http.ResponseWriter, r *http.Request) error {
	p, err := s.loadProject(r.Context(), id(r))
	if err != nil {
		return err
	}
	if p.Choices, err = s.choices(r.Context()); err != nil {
		return err
	}
	if p.Inspection, err = s.inspect(r.Context(), store.Workspace{ProjectID: p.ID}, glancePatience); err != nil {
		return err
	}
	p.Query = r.URL.Query()
	return s.renderPage(w, r, http.StatusOK, p.Page())
}

// projectFeeds keep a project's page current. What a runner must look at follows at a slower pace.
func (t *tab) projectFeeds(id string) []feed {
	gone := missingPage("This project has become a part of another.")
	work := t.regions(listPace, func(ctx context.Context) ([]views.Region, error) {
		p, err := t.loadProject(ctx, id)
		return p.Regions(), err
	}, store.TopicProjects, store.TopicRuns, store.TopicActivity, store.TopicTickets, store.TopicSchedules, store.TopicInbox, store.TopicSpending)
	files := t.regions(surveyPace, func(ctx context.Context) ([]views.Region, error) {
		found, err := t.inspect(ctx, store.Workspace{ProjectID: id}, surveyPatience)
		if err != nil {
			return nil, err
		}
		rules, err := t.store.ProjectRules(ctx, id)
		return found.Regions(rules), err
	}, store.TopicProjects, store.TopicRuns, store.TopicMachines)
	return []feed{t.orGone(work, gone), t.orGone(files, gone)}
}

// setDefaults changes the defaults that are sent.
func (s *Server) setDefaults(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.Project(r.Context(), id(r))
	if err != nil {
		return err
	}
	f, d := fields{r: r}, p.Defaults
	if r.Form.Has("tool") { // a model's name means nothing to another tool
		d.Tool, d.Model = f.text("tool"), ""
	}
	if r.Form.Has("model") {
		d.Model = f.text("model")
	}
	if r.Form.Has("permissions") {
		d.Permissions = store.Mode(f.text("permissions"))
	}
	if d.Terms = f.terms(d.Terms); f.err != nil {
		return f.err
	}
	if err := s.store.SetDefaults(r.Context(), p.ID, d); err != nil {
		return err
	}
	return redirect(w, views.ProjectURL(r.Context(), p.ID))
}

// setOpenings replaces the lists that are sent.
func (s *Server) setOpenings(w http.ResponseWriter, r *http.Request) error {
	p, err := s.store.Project(r.Context(), id(r))
	if err != nil {
		return err
	}
	openings, err := p.Sandbox.With(r.Form)
	if err != nil {
		return err
	}
	if err := s.store.SetOpenings(r.Context(), p.ID, openings); err != nil {
		return err
	}
	return redirect(w, views.ProjectURL(r.Context(), p.ID))
}

func (s *Server) addRules(w http.ResponseWriter, r *http.Request) error {
	effect := cmp.Or(rule.Effect(r.FormValue("effect")), rule.Allow)
	added, err := s.store.AddRules(r.Context(), id(r), effect, r.FormValue("rule"), sender(r))
	if err != nil {
		return err
	}
	for _, one := range added {
		w.Header().Add("Operator-Rule-Id", one.ID)
	}
	return done(w, r, views.ProjectURL(r.Context(), id(r)))
}

func (s *Server) removeRule(w http.ResponseWriter, r *http.Request) error {
	removed, err := s.store.RemoveRule(r.Context(), id(r))
	if err != nil {
		return err
	}
	if removed.RunID != "" {
		return done(w, r, views.RunURL(r.Context(), removed.RunID))
	}
	return done(w, r, views.ProjectURL(r.Context(), removed.ProjectID))
}
