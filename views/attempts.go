package views

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"operator/store"
)

// Comparison is the attempts at one task, side by side.
type Comparison struct {
	Attempts store.Attempts
	// Path is a file to draw however much else there is.
	Path string
}

// AttemptsURL is the page that compares a run with the other attempts at its task.
func AttemptsURL(ctx context.Context, runID string, query ...string) string {
	return URL(ctx, "/runs/"+runID+"/attempts", query...)
}

// reviewURL is where a person goes to review a run: its changes, or first the comparison.
func reviewURL(ctx context.Context, runID, attemptOf string) string {
	if attemptOf != "" {
		return AttemptsURL(ctx, attemptOf)
	}
	return RunURL(ctx, runID, "view", ViewChanges)
}

// Page returns the comparison's page.
func (c Comparison) Page() Page {
	return Page{Name: "fleet", Title: "Attempts: " + c.Attempts[0].Title, Body: comparison(c), Regions: c.Regions(),
		Refresh: when(c.Attempts.CheckEnded() != nil, 10), Live: Query("page", "attempts", "run", c.Attempts[0].AttemptOf, "path", c.Path)}
}

// Regions are the parts of the page that follow the attempts.
func (c Comparison) Regions() []Region {
	var version []any
	for _, a := range c.Attempts {
		version = append(version, a.ID, a.Agent(), a.Changes.Old, a.Changes.New)
	}
	return []Region{{"attempts", attemptCards(c)}, {"compared", Versioned{Component: comparedFiles(c), Version: maphash.String(versionSeed, fmt.Sprint(version...))}}}
}

func (c Comparison) tally() string {
	passing, active := 0, 0
	for _, a := range c.Attempts {
		passing, active = passing+when(a.Passes(), 1), active+when(!a.Status.Ended(), 1)
	}
	base := c.Attempts[0].Worktree.Base
	return joined(plural(len(c.Attempts), "attempt")+" from "+base[:min(len(base), 8)], when(passing > 0, itoa(passing)+" passing"), when(active > 0, itoa(active)+" still active"))
}

func attemptName(run store.Run) string {
	return fmt.Sprintf("Attempt %d · %s", run.Attempt, run.Agent())
}

// comparedFile is what the attempts made of one file.
type comparedFile struct {
	path     string
	versions []fileVersion
	// by counts the attempts that changed it.
	by    int
	depth depth
}

// fileVersion is a change, and the attempts that made exactly that one.
type fileVersion struct {
	store.Change
	by []string
}

func (c Comparison) files() (files []comparedFile) {
	byPath := map[string]comparedFile{}
	for _, a := range c.Attempts {
		for _, change := range a.Changes.Files {
			f := byPath[change.Path]
			at := slices.IndexFunc(f.versions, func(v fileVersion) bool { return v.Change == change && change.Diff != "" })
			if at < 0 {
				at, f.versions = len(f.versions), append(f.versions, fileVersion{Change: change})
			}
			f.versions[at].by = append(f.versions[at].by, attemptName(a.Run))
			f.path, f.by = change.Path, f.by+1
			byPath[change.Path] = f
		}
	}
	weight := 0
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		f, own := byPath[path], 0
		for _, v := range f.versions {
			own += len(v.Diff) + lineWeight*strings.Count(v.Diff, "\n")
		}
		switch {
		case weight+own <= 4*colouredWeight || path == c.Path:
			f.depth, weight = coloured, weight+own
		case weight+own <= drawnWeight:
			f.depth, weight = uncolouredLines, weight+own
		}
		files = append(files, f)
	}
	return files
}

func (f comparedFile) id() string { return fmt.Sprintf("c-%x", sha256.Sum256([]byte(f.path)))[:18] }

func (f comparedFile) agreement(attempts int) string {
	if f.by == attempts {
		return when(attempts > 1, cmp.Or(when(len(f.versions) == 1, "the same in all"), "changed by all"))
	}
	return fmt.Sprintf("changed by %d of %d", f.by, attempts)
}
