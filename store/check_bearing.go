package store

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ProjectFile holds a project's commands, by its path from the top of a workspace.
const ProjectFile = ".operator/project.toml"

// Binds reports whether a survey found this version of a file.
func (s Survey) Binds(file, hash string) bool {
	return slices.ContainsFunc(s.Files, func(f BoundFile) bool { return f.Path == file && f.Hash == hash })
}

// Bearing is how a changed file could have swayed a check, which a review points out.
type Bearing string

// The bearings. BearsAsCheck is a file that the check's command names, or that its program takes its steps from.
const (
	BearsAsProjectFile Bearing = "project_file"
	BearsAsCheck       Bearing = "check"
	BearsAsTest        Bearing = "test"
)

var (
	testPath = regexp.MustCompile(`(?:^|/)(?i:tests?|specs?|__tests__|__snapshots__|testdata|e2e)(?:/|\.\w+$)` +
		`|(?:^|/)(?:test[_-][^/]*|conftest\.py)$|(?:[._-](?:tests?|spec)|[a-z](?:Tests?|Spec))\.\w+$`)
	commandWord = regexp.MustCompile(`[\w./-]+`)
	recipes     = map[string][]string{"make": {"makefile", "gnumakefile"}, "just": {"justfile"}, "tox": {"tox.ini"}, "rake": {"rakefile"},
		"npm": {"package.json"}, "pnpm": {"package.json"}, "yarn": {"package.json"}, "bun": {"package.json"}, "pytest": {"pytest.ini"}}
)

// BearingOn is that of a change on a check's command, or empty. It goes by names alone.
func (c Change) BearingOn(command string) Bearing {
	files := []string{c.Path, c.OldPath}
	switch {
	case c.Status == "omitted":
		return ""
	case slices.Contains(files, ProjectFile):
		return BearsAsProjectFile
	case slices.ContainsFunc(files, testPath.MatchString):
		return BearsAsTest
	}
	for _, word := range commandWord.FindAllString(command, -1) {
		if slices.Contains(files, path.Clean(word)) || slices.Contains(recipes[word], strings.ToLower(path.Base(c.Path))) {
			return BearsAsCheck
		}
	}
	return ""
}

// Words introduce the files that have a bearing.
func (b Bearing) Words() string {
	return map[Bearing]string{BearsAsProjectFile: "Project file changed", BearsAsCheck: "Check's files changed", BearsAsTest: "Tests changed"}[b]
}

// Sway is the changes that have one bearing.
type Sway struct {
	Bearing Bearing
	Files   []Change
}

// Names lists the first of the files, with what became of each.
func (s Sway) Names() string {
	const most = 8
	var names []string
	for _, c := range s.Files[:min(len(s.Files), most)] {
		names = append(names, c.Path+" ("+c.Status+")")
	}
	if more := len(s.Files) - most; more > 0 {
		names = append(names, "and "+strconv.Itoa(more)+" more")
	}
	return strings.Join(names, ", ")
}

// Sways groups the changes that could have swayed a run's check. Files that are new come last, since they weaken nothing.
func (r Run) Sways(changes []Change) (sways []Sway) {
	found := map[Bearing][]Change{}
	for _, added := range []bool{false, true} {
		for _, c := range changes {
			if (c.Status == "added") == added {
				b := c.BearingOn(r.OwnCheck())
				found[b] = append(found[b], c)
			}
		}
	}
	for _, b := range []Bearing{BearsAsProjectFile, BearsAsCheck, BearsAsTest} {
		if found[b] != nil {
			sways = append(sways, Sway{b, found[b]})
		}
	}
	return sways
}
