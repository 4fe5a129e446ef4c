package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/gate"
	"operator/agentrunner/project/locate"
	"operator/agentrunner/project/survey"
	"operator/agentrunner/workspace/worktree"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

// openProject finds the turn's project, decides whether its workspace is trusted as
// it is now, and gathers what bears on its calls. It comes before the agent starts.
func (t *turn) openProject(ctx context.Context, place locate.Place) error {
	st := t.service.store
	var project store.Project
	if err := store.Persist(ctx, func() (err error) {
		// The run's own directory decides, since an agent can rewrite what a worktree says of itself.
		at := store.Place{Machine: t.Run.Machine, Host: t.Run.Host, Dir: t.Run.Dir, Checkout: place.Checkout}
		if t.Worktree != nil {
			at.Checkout = locate.Dir(t.Run.Dir).Checkout
			place.Checkout, t.workspace.Checkout = at.Checkout, at.Checkout
		}
		if project, err = st.Locate(ctx, at); err == nil && project.ID != t.Run.ProjectID {
			err = st.JoinProject(ctx, t.Run.ID, project.ID) // or the project's rules would not hold in it
		}
		return err
	}); err != nil {
		return err
	}
	t.openings, t.Run.ProjectID = project.Sandbox, project.ID
	near := survey.Look(ctx, t.workspace, t.dir)
	review := store.Review{Survey: near, Trust: store.Untrusted}
	if project.TrustedAt != nil && t.Run.Host == "" && !t.reviews() {
		whole, err := survey.Whole(ctx, place, t.dir)
		if err == nil {
			err = store.Persist(ctx, func() (err error) {
				review, err = st.Review(ctx, project.ID, whole)
				return err
			})
		}
		if err != nil {
			return fmt.Errorf("cannot check the project's trust: %w", err)
		}
	}
	if t.workspace.Trusted = review.Trust == store.Trusted; review.Trust == store.Lapsed {
		var changed []string
		for _, change := range review.Changes {
			changed = append(changed, change.Path)
		}
		t.Emit(driver.Notice{Text: "This turn runs untrusted, because these files have changed since the project was trusted: " +
			transcript.Headline(strings.Join(changed, ", "), 300) + "."})
	}
	if t.workspace.Trusted {
		t.trust = review.Digest()
		if err := t.keepCheck(ctx, review); err != nil {
			return err
		}
	}
	t.setPolicy(place, near, review)
	if !t.onlyChecks() && !t.reviews() {
		t.noteSetup(near, review)
	}
	return ctx.Err() // a survey that was cut short may have missed a limit
}

func (t *turn) setPolicy(place locate.Place, near store.Survey, review store.Review) {
	m, agent := t.service.machine, survey.AgentOf(t.tool)
	p := gate.Policy{Listed: m.AllowList, Root: place.Root, Dir: t.dir, Remote: t.Run.Host != "", Git: place.GitDir != "",
		Tracked: func() ([]string, error) { return worktree.Files(t.service.life, place.Root, false) }}
	for _, limit := range near.Limits {
		if limit.Tool == agent {
			p.Limits = append(p.Limits, limit.Rule)
		}
		if limit.Kind == rule.Read {
			p.Secrets = append(p.Secrets, limit.Pattern)
		}
	}
	if !p.Remote {
		p.Home, _ = os.UserHomeDir()
		own := []string{m.ConfigDir, filepath.Join(m.ConfigDir, "tools"), filepath.Join(m.ConfigDir, "playbooks")}
		if !strings.HasPrefix(t.dir, m.StateDir+"/") { // worktrees and the scratch folder are inside it
			own = append(own, m.StateDir)
		}
		p.Protected = gate.Protect(own...)
	}
	if review.Trust == store.Trusted {
		// A hook runs its script as it is at that moment, long before trust is checked again.
		for _, file := range review.Files {
			if real, err := filepath.EvalSymlinks(filepath.Join(place.Root, file.Path)); err == nil {
				p.Protected = append(p.Protected, real)
			}
		}
	}
	t.policy = p
}

// noteSetup records what the agent gets of the project's parts and limits. Its driver adds the instruction files.
func (t *turn) noteSetup(near store.Survey, review store.Review) {
	setup := store.Setup{Trust: review.Trust, Problems: near.Problems}
	for _, part := range review.Parts {
		switch item := (store.SetupItem{Kind: part.Kind, Name: part.Name}); {
		case part.Tool == "" || part.Tool != survey.AgentOf(t.tool):
		case review.Trust == store.Trusted:
			setup.Loaded = append(setup.Loaded, item)
		default:
			setup.LeftOut = append(setup.LeftOut, item)
		}
	}
	for _, limit := range t.policy.Limits {
		setup.Loaded = append(setup.Loaded, store.SetupItem{Kind: "limit", Name: string(limit.Effect) + " " + limit.String()})
	}
	t.note(func(n *notes) { n.setup = setup })
}

// instructed adds to the setup what a driver reports of instruction files.
func (n *notes) instructed(e driver.Instructed, root string) {
	add := func(items []store.SetupItem, path, why string) []store.SetupItem {
		item := store.SetupItem{Kind: "instructions", Name: strings.TrimPrefix(path, root+"/"), Why: why}
		if slices.Contains(items, item) {
			return items
		}
		return append(slices.Clip(items), item)
	}
	for _, path := range e.Loaded {
		n.setup.Loaded = add(n.setup.Loaded, path, "")
	}
	for _, path := range slices.Sorted(maps.Keys(e.LeftOut)) {
		n.setup.LeftOut = add(n.setup.LeftOut, path, cmp.Or(e.LeftOut[path], "it could not be read"))
	}
}
