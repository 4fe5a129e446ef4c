package handlers

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"operator/store"
	"operator/store/transcript"
	"operator/views"
)

func requestedRewind(f *fields) store.Rewind {
	return store.Rewind{RunID: id(f.r), Target: f.text("turn"), Restore: store.Restore(f.text("restore")), Key: f.text("key"), Seen: f.text("seen")}
}

// showRewind offers a turn's Rewind, Edit and resend, or Fork from here.
func (s *Server) showRewind(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, f := r.Context(), fields{r: r}
	rewind := requestedRewind(&f)
	page := views.Rewinding{Do: f.text("do"), Target: rewind.Target}
	if page.RunState, err = s.store.RunState(ctx, rewind.RunID); err != nil {
		return err
	}
	if turn, _ := s.store.Turn(ctx, rewind.Target); turn.RunID == rewind.RunID {
		page.Turn = turn
	} else if undone, _ := s.store.StoredRewind(ctx, rewind.Target); undone.RunID == rewind.RunID {
		page.Do = ""
	} else {
		return store.Refuse(store.NotFound, "This run has no turn %q.", rewind.Target)
	}
	if page.Do != views.DoFork {
		if page.Plan, err = s.store.PlanRewind(ctx, rewind, nil); store.CodeOf(err) != "" {
			page.Problem, rewind.Restore = err.Error(), store.RestoreConversation
			page.Plan, err = s.store.PlanRewind(ctx, rewind, nil)
		}
		if page.Refused = store.CodeOf(err) != ""; err != nil && !page.Refused {
			return err
		}
	}
	return s.renderPage(w, r, http.StatusOK, page.Page())
}

// rewindRun with a prompt is Edit and resend.
func (s *Server) rewindRun(w http.ResponseWriter, r *http.Request) error {
	ctx, f := r.Context(), fields{r: r}
	rewind, confirmed, next := requestedRewind(&f), f.flag("confirm"), nextTurn(&f)
	switch {
	case f.err != nil:
		return f.err
	case !confirmed:
		plan, err := s.store.PlanRewind(ctx, rewind, nil)
		return cmp.Or(err, store.Refuse(store.Invalid, "%s To go on, send confirm=true.", describeRewind(plan)))
	case r.Form.Has("prompt"):
		sub, err := s.store.Resend(ctx, rewind, next, nil)
		return s.goToTurn(w, r, sub, err)
	}
	plan, err := s.store.Rewind(ctx, rewind, nil)
	if err != nil {
		return err
	}
	if plan.ID != "" {
		w.Header().Set("Operator-Rewind-Id", plan.ID)
	}
	return redirect(w, back(r, views.RunURL(ctx, rewind.RunID)))
}

func describeRewind(plan store.RewindPlan) string {
	var files []string
	for _, file := range plan.Files {
		if file.Foreign {
			files = append(files, file.Action+" "+file.Path+" (someone else has changed it since)")
		} else {
			files = append(files, file.Action+" "+file.Path)
		}
	}
	return fmt.Sprintf("Turns to rewind: %d. Files: %s.", plan.Turns, cmp.Or(transcript.Headline(strings.Join(files, ", "), 4000), "none"))
}

func (s *Server) forkRun(w http.ResponseWriter, r *http.Request) (err error) {
	f := fields{r: r}
	var sub store.Submission
	switch next, worktree := nextTurn(&f), f.flag("worktree"); {
	case f.err != nil:
		return f.err
	case worktree:
		sub, err = s.store.ForkToWorktree(r.Context(), f.text("turn"), next, s.store.Prepare)
	default:
		sub, err = s.store.ForkFrom(r.Context(), f.text("turn"), next)
	}
	return s.goToTurn(w, r, sub, err)
}

func nextTurn(f *fields) store.NewTurn {
	return store.NewTurn{RunID: id(f.r), Prompt: f.r.FormValue("prompt"), Permissions: store.Mode(f.text("permissions")),
		Key: f.text("key"), Timeout: f.duration("timeout"), Lasting: fromPage(f.r)}
}

func (s *Server) goToTurn(w http.ResponseWriter, r *http.Request, sub store.Submission, err error) error {
	if err != nil {
		return err
	}
	s.accept(w, r, sub)
	return redirect(w, views.RunURL(r.Context(), sub.RunID))
}
