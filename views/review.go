package views

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"operator/store"
	"operator/store/patch"
)

// Past these weights a page's files are drawn without colours, and then without their lines.
// A browser with JavaScript fetches the rest as they come into view.
const (
	colouredWeight = 12 << 10
	drawnWeight    = 640 << 10
	// lineWeight is what a line's markup counts for, beside its text.
	lineWeight = 24
)

// Review is the view of a run's changes.
type Review struct {
	store.ChangeReview
	RunID string
	Turns []store.ChangedTurn
	// Agents are the tools' reviews of the run.
	Agents []store.AgentReview
	// Chosen is the file that the URL names, and Side and Line what is being commented on in it.
	Chosen store.ReviewFile
	Side   patch.Side
	Line   int
	// Closed is true of a worktree that has been merged or discarded, or is about to be.
	Closed bool
}

// Versioned is a region's content that is costly to draw, so that a stream compares
// its Version instead. It holds its Parts, Versioned too, which are sent alone if only they change.
type Versioned struct {
	templ.Component
	Version uint64
	Parts   []Region
}

var versionSeed = maphash.MakeSeed()

// scope is empty for all changes, which a URL need not name.
func (r Review) scope() string { return when(r.Set.Scope != store.ChangesInAll, string(r.Set.Scope)) }

func (r Review) url(ctx context.Context, query ...string) string {
	return RunURL(ctx, r.RunID, append(query, "view", ViewChanges, "changes", r.scope())...)
}

// ChangesURL is the view of a run's changes, at the element with an id if there is one.
func ChangesURL(ctx context.Context, runID string, scope store.ChangeScope, id string) string {
	return Review{RunID: runID, ChangeReview: store.ChangeReview{Set: store.ChangeSet{Scope: scope}}}.url(ctx) + when(id != "", "#"+id)
}

// FileID is the id of a file's element.
func FileID(f store.ReviewFile) string { return "f-" + f.Key }

func (d RunDetail) reviewRegions() []Region {
	r := d.Review
	files := Versioned{Component: changedFiles(r)}
	var keys []string
	for _, f := range r.Files {
		keys = append(keys, f.Key)
		version := maphash.String(versionSeed, fmt.Sprint(f.Digest, f.Viewed, len(f.Diff), f.Length, r.revertible(f), r.commentsOn(f)))
		files.Parts = append(files.Parts, Region{FileID(f), Versioned{Component: changedFile(r, f, coloured), Version: version}})
	}
	files.Version = maphash.String(versionSeed, fmt.Sprint(keys))
	regions := []Region{{"p-review", landing(d)}, {"p-scope", reviewBar(d)}, {"p-thumb", thumbBar(d)}, {"p-tree", fileTree(r)}, {"p-elsewhere", elsewhere(r)}, {"p-changes", files}, {"p-unsent", unsentComments(r)}}
	if d.Worktree != nil {
		regions = append(regions, Region{"p-merge-fields", mergeFields(d)}, Region{"p-propose-fields", pullFields(d)})
	}
	if d.Run.Kind.IsFlow() {
		return regions
	}
	return append(regions, Region{"p-revise-mode", reviseMode(d.Thread)})
}

// depth is how much of a file is drawn.
type depth int

const (
	nameOnly depth = iota
	uncolouredLines
	coloured
)

func (r Review) depths() []depth {
	depths, weight := make([]depth, len(r.Files)), 0
	for i, f := range r.Files {
		switch weight += len(f.Diff) + lineWeight*strings.Count(f.Diff, "\n"); {
		case weight <= colouredWeight || f.Key == r.Chosen.Key || f.Diff == "":
			depths[i] = coloured
		case weight <= drawnWeight || len(r.commentsOn(f)) > 0:
			depths[i] = uncolouredLines
		}
	}
	return depths
}

func (r Review) commentsOn(f store.ReviewFile) (comments []store.Comment) {
	for _, c := range r.Comments {
		if c.Path == f.Path {
			comments = append(comments, c)
		}
	}
	return comments
}

// commentsElsewhere are on files that this scope lacks.
func (r Review) commentsElsewhere() []store.Comment {
	return slices.DeleteFunc(slices.Clone(r.Comments), func(c store.Comment) bool {
		_, err := r.File(c.Path)
		return err == nil
	})
}

// revertible holds only among all changes, since Revert takes back more than a narrower scope shows.
func (r Review) revertible(f store.ReviewFile) bool {
	return !r.Closed && r.scope() == "" && r.All.New != "" && f.Status != "omitted"
}

func (r Review) viewed() (n int) {
	for _, f := range r.Files {
		n += when(f.Viewed, 1)
	}
	return n
}

func (r Review) turnLabel() string {
	for _, t := range r.Turns {
		if t.TurnID == r.scope() {
			return "Turn " + itoa(t.Number)
		}
	}
	return "One turn"
}

// folder is a level of the file tree. One that holds only another is joined with it.
type folder struct {
	name    string
	folders []folder
	files   []store.ReviewFile
}

func newFolder(prefix, name string, files []store.ReviewFile) folder {
	dir, below := folder{name: name}, map[string][]store.ReviewFile{}
	var names []string
	for _, f := range files {
		sub, _, nested := strings.Cut(f.Path[len(prefix):], "/")
		if !nested {
			dir.files = append(dir.files, f)
		} else if below[sub] = append(below[sub], f); len(below[sub]) == 1 {
			names = append(names, sub+"/")
		}
	}
	for _, sub := range names {
		dir.folders = append(dir.folders, newFolder(prefix+sub, sub, below[sub[:len(sub)-1]]))
	}
	if name != "" && len(dir.files) == 0 && len(dir.folders) == 1 {
		dir = dir.folders[0]
		dir.name = name + dir.name
	}
	return dir
}

func statusTone(status string) string {
	return cmp.Or(when(status == "added", "green"), when(status == "deleted", "red"), "muted")
}

func totals(list []store.Change) (added, removed int) {
	for _, c := range list {
		added, removed = added+c.Added, removed+c.Removed
	}
	return added, removed
}
