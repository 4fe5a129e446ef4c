package dotgemini

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
)

const ignoreName = ".geminiignore"

// ignoreFile is a list of paths that Gemini is not to read, written as in .gitignore.
type ignoreFile struct {
	name     string
	patterns []ignorePattern
}

type ignorePattern struct {
	// segments lead from the file's folder. The first is ** for a pattern that matches at any depth.
	segments []string
	negated  bool
}

func (f *Folder) readIgnores(ctx context.Context) {
	for _, name := range append([]string{ignoreName}, f.Settings.Object("context", "fileFiltering").List("customIgnoreFilePaths")...) {
		text, _ := f.read(ctx, f.resolve(name))
		file := ignoreFile{name: name}
		for line := range strings.Lines(text) {
			line, negated := strings.CutPrefix(strings.TrimSpace(line), "!")
			if line = strings.TrimSuffix(line, "/"); line == "" || line[0] == '#' {
				continue
			}
			if !strings.Contains(line, "/") {
				line = "**/" + line
			}
			file.patterns = append(file.patterns, ignorePattern{strings.Split(strings.TrimPrefix(line, "/"), "/"), negated})
		}
		f.ignores = append(f.ignores, file)
	}
}

// ignoredIn returns the folder's ignore files as refusals to read in dir, where Gemini
// works. inside leads from the folder to dir. It leaves out dir's own .geminiignore,
// the one such file that Gemini always reads by itself.
func (f *Folder) ignoredIn(dir, inside string) (all []ruleSet) {
	for _, file := range f.ignores {
		if f.Path == dir && file.name == ignoreName {
			continue
		}
		var rules ruleSet
		for _, p := range slices.Backward(file.patterns) {
			segments := descend(p.segments, inside)
			if len(segments) == 0 {
				continue
			}
			// A path may be spelt in many ways, so even an anchored pattern matches at any depth.
			start := regexp.QuoteMeta(dir + "/")
			r := policyRule{Tool: readTool, Decision: deny, Terms: Terms{DenyMessage: "It is listed in " + file.name + ".",
				ArgsPattern: `"file_path":"(|` + start + `|` + start + `[^"]*/|[^/"][^"]*/)` + globPattern(segments) + `["/]`}}
			if p.negated {
				r.Decision = allow
			}
			rules = append(rules, r)
		}
		all = append(all, rules)
	}
	return all
}

// descend returns what is left of a pattern in a folder below its own.
func descend(segments []string, inside string) []string {
	for name := range strings.SplitSeq(strings.Trim(inside, "/"), "/") {
		if name == "" || len(segments) == 0 || segments[0] == "**" {
			break
		}
		if matches, _ := path.Match(segments[0], name); !matches {
			return nil
		}
		segments = segments[1:]
	}
	return segments
}

var globPart = regexp.MustCompile(`\*\*/|\*\*?|\?|\[[^\]]+\]|\\?.`)

// globPattern writes a glob as a regular expression. It repeats no group, which Gemini refuses.
func globPattern(segments []string) string {
	return globPart.ReplaceAllStringFunc(strings.TrimPrefix(strings.Join(segments, "/"), "**/"), func(part string) string {
		switch {
		case part == "**/":
			return `(|[^"]*/)`
		case part == "*", part == "**":
			return `[^/"]*`
		case part == "?":
			return `[^/"]`
		case len(part) > 2 && part[0] == '[':
			return strings.Replace(part, "[!", "[^", 1)
		}
		return regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
	})
}
