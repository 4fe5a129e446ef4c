package handlers

import (
	"cmp"
	"context"
	"net/http"

	"operator/store"
	"operator/views"
)

type budgetSetter func(ctx context.Context, id string, c store.BudgetChange) ([]store.Submission, error)

func (s *Server) setRunBudget(w http.ResponseWriter, r *http.Request) error {
	return setBudget(w, r, "budget", s.store.SetRunBudget, views.RunURL(r.Context(), id(r)))
}

func (s *Server) setDailyBudget(w http.ResponseWriter, r *http.Request) error {
	return setBudget(w, r, "daily_budget", s.store.SetDailyBudget, views.ProjectURL(r.Context(), id(r)))
}

func setBudget(w http.ResponseWriter, r *http.Request, field string, set budgetSetter, page string) error {
	f := fields{r: r}
	budget, err := store.ParseBudget(f.text(field))
	c := store.BudgetChange{Budget: budget, Zone: f.text("zone"), Continue: f.flag("continue")}
	if err = cmp.Or(err, f.err); err != nil {
		return err
	}
	continued, err := set(r.Context(), id(r), c)
	if err != nil {
		return err
	}
	for _, sub := range continued {
		w.Header().Add("Operator-Run-Id", sub.RunID)
	}
	return done(w, r, page)
}
