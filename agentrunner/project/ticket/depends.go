package ticket

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const maxDependencies = 100

// listComment spares an id such as #12.
var listComment = regexp.MustCompile(`(^|\s)#(\D.*|$)`)

// names reads the entry as a list in either of YAML's forms, or as names with commas between them.
func (e entry) names() (names []string, err error) {
	for _, line := range e.more {
		for name := range strings.FieldsFuncSeq(listComment.ReplaceAllString(line, ""), func(r rune) bool { return r == ',' || r == ';' }) {
			name = strings.TrimPrefix(strings.Join(strings.Fields(strings.ReplaceAll(name, "\x00", "")), " "), "- ")
			name = shorten(strings.Trim(name, "[]\"'“”‘’` \t"), 255)
			if !slices.Contains([]string{"", "-", "~", "null", "none", "|", "|-", ">", ">-"}, strings.ToLower(name)) && !slices.Contains(names, name) {
				names = append(names, name)
			}
			if len(names) > maxDependencies {
				return nil, fmt.Errorf("depends_on names more than %d tickets", maxDependencies)
			}
		}
	}
	return names, nil
}

func spelling(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// resolveDependencies turns each DependsOn into file names. A ticket that
// names no one ticket, or is part of a cycle, gets a Problem unless it is done.
func resolveDependencies(tickets []Ticket) {
	known, open := map[string][]string{}, map[string]*Ticket{}
	for i, t := range tickets {
		for _, name := range []string{t.Name, strings.TrimSuffix(t.Name, path.Ext(t.Name)), t.ID} {
			if key := spelling(name); !slices.Contains(known[key], t.Name) {
				known[key] = append(known[key], t.Name)
			}
		}
		if t.Folder != Completed {
			open[t.Name] = &tickets[i]
		}
	}
	for i := range tickets {
		t := &tickets[i]
		for j, name := range t.DependsOn {
			found := known[spelling(name)]
			if found == nil {
				found = known[spelling(path.Base(strings.ReplaceAll(name, `\`, "/")))]
			}
			switch {
			case slices.Contains(found, name):
			case len(found) == 1:
				t.DependsOn[j] = found[0]
			case found == nil:
				t.complain("depends_on names %q, which is neither the id nor the file name of a ticket here; correct it or take it out", name)
			default:
				t.complain("depends_on names %q, which both %s and %s are called; use the file name", name, found[0], found[1])
			}
		}
	}
	visited := map[string]bool{}
	var visit func(trail []string, name string)
	visit = func(trail []string, name string) {
		if at := slices.Index(trail, name); at >= 0 {
			cycle := shorten(strings.Join(trail[at:], " → ")+" → "+name, 1000)
			for _, member := range trail[at:] {
				open[member].complain("depends_on makes a cycle, so none of these can go first: %s; take one of the links out", cycle)
			}
		} else if open[name] != nil && !visited[name] {
			visited[name], trail = true, append(trail, name)
			for _, next := range open[name].DependsOn {
				visit(trail, next)
			}
		}
	}
	for _, t := range tickets {
		visit(nil, t.Name)
	}
}

func (t *Ticket) complain(format string, args ...any) {
	if t.Problem == "" && t.Folder != Completed {
		t.Problem = fmt.Sprintf(format, args...)
	}
}
