package forge

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"operator/store"
)

const (
	maxChecks   = 200
	maxComments = 100
	maxLogs     = 10
	maxText     = 8 << 10
	quotedLines = 4
)

type check struct {
	Name, WorkflowName, Status, Conclusion, DetailsURL string
	// A commit status has these instead.
	Context, State, TargetURL, Description string
}

type comment struct {
	ID, Body, AuthorAssociation, State, DiffHunk string
	Author                                       struct{ Login string }
	IsMinimized                                  bool
}

const threadsQuery = `query Threads($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) { pullRequest(number: $number) {
	reviewThreads(last: 100) { nodes { isResolved path line comments(first: 20) { nodes { id body state diffHunk isMinimized authorAssociation author { login } } } } } } } }`

type threads struct {
	Data struct {
		Repository struct {
			PullRequest struct {
				ReviewThreads struct {
					Nodes []struct {
						IsResolved bool
						Path       string
						Line       int
						Comments   struct{ Nodes []comment }
					}
				}
			}
		}
	}
}

var verdicts = map[string]string{"APPROVED": "approved", "CHANGES_REQUESTED": "changes requested", "REVIEW_REQUIRED": "review required"}

// View asks about a pull request. The logs in known are not fetched again.
func (r Repository) View(ctx context.Context, number int, known []store.PullCheck) (seen store.PullSeen, err error) {
	p, err := decoded[struct {
		URL, Title, State, HeadRefOid, ReviewDecision, Mergeable string
		IsDraft                                                  bool
		StatusCheckRollup                                        []check
		Reviews, Comments                                        []comment
	}](r.pr(ctx, "", "view", strconv.Itoa(number), "--json=url,title,state,isDraft,headRefOid,mergeable,reviewDecision,statusCheckRollup,reviews,comments"))
	if err != nil {
		return seen, err
	}
	seen = store.PullSeen{Number: number, State: store.PullState(strings.ToLower(p.State)), URL: webLink(p.URL), Title: p.Title, Draft: p.IsDraft,
		Review: verdicts[p.ReviewDecision], Conflicts: p.Mergeable == "CONFLICTING", HeadCommit: p.HeadRefOid}
	if seen.State != store.PullOpen {
		return seen, nil
	}
	seen.Checks = r.checks(ctx, p.StatusCheckRollup, known)

	owner, name, _ := strings.Cut(r.path, "/")
	t, err := decoded[threads](r.api(ctx, "", "graphql", "-f", "query="+threadsQuery, "-f", "owner="+owner, "-f", "name="+name, "-F", "number="+strconv.Itoa(number)))
	add := func(c comment, path string, line int) {
		if strings.TrimSpace(c.Body) != "" && !c.IsMinimized && c.State != "PENDING" && c.State != "DISMISSED" {
			hunk := strings.Split(c.DiffHunk, "\n")
			seen.Comments = append(seen.Comments, store.PullComment{ID: c.ID, Author: cmp.Or(c.Author.Login, "a deleted user"), Path: path, Line: line,
				Outsider: !slices.Contains([]string{"OWNER", "MEMBER", "COLLABORATOR"}, c.AuthorAssociation),
				Quote:    tail(strings.Join(hunk[max(0, len(hunk)-quotedLines):], "\n")), Body: head(c.Body)})
		}
	}
	for _, c := range slices.Concat(p.Comments, p.Reviews) {
		add(c, "", 0)
	}
	for _, thread := range t.Data.Repository.PullRequest.ReviewThreads.Nodes {
		for _, c := range thread.Comments.Nodes {
			if !thread.IsResolved {
				add(c, thread.Path, thread.Line)
			}
		}
	}
	seen.Comments = seen.Comments[max(0, len(seen.Comments)-maxComments):]
	return seen, err
}

var (
	jobLink   = regexp.MustCompile(`/actions/runs/\d+/jobs?/(\d+)`)
	logNoise  = regexp.MustCompile(`(?m)^\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z |(\x1b|\^\[)\[[\d;]*[A-Za-z]|\r`)
	checkRank = []store.PullCheckState{store.PullCheckFailed, store.PullCheckPending, store.PullCheckPassed, store.PullCheckSkipped}
)

// checks come worst first, so that the limit hides no failure.
func (r Repository) checks(ctx context.Context, found []check, known []store.PullCheck) (checks []store.PullCheck) {
	for _, c := range found {
		state := store.PullCheckFailed
		switch cmp.Or(c.Conclusion, c.State) {
		case "", "PENDING", "EXPECTED":
			state = store.PullCheckPending
		case "SUCCESS":
			state = store.PullCheckPassed
		case "SKIPPED", "NEUTRAL":
			state = store.PullCheckSkipped
		}
		checks = append(checks, store.PullCheck{Name: strings.TrimPrefix(c.WorkflowName+" / "+cmp.Or(c.Name, c.Context), " / "), State: state,
			URL: webLink(cmp.Or(c.DetailsURL, c.TargetURL)), Detail: head(c.Description)})
	}
	slices.SortStableFunc(checks, func(a, b store.PullCheck) int {
		return slices.Index(checkRank, a.State) - slices.Index(checkRank, b.State)
	})
	for i, c := range checks[:min(len(checks), maxLogs)] {
		job := jobLink.FindStringSubmatch(c.URL)
		if c.State != store.PullCheckFailed || job == nil {
			continue
		}
		if at := slices.IndexFunc(known, func(k store.PullCheck) bool { return k.URL == c.URL && k.Detail != "" }); at >= 0 {
			checks[i].Detail = known[at].Detail
		} else if log, err := r.api(ctx, "", "repos/"+r.path+"/actions/jobs/"+job[1]+"/logs"); err == nil { // without it there is still the link
			checks[i].Detail = failureIn(string(log))
		}
	}
	return checks[:min(len(checks), maxChecks)]
}

// failureIn returns the end of a job's log, less the tidying up that follows its last error.
func failureIn(log string) string {
	if at := strings.LastIndex(log, "##[error]"); at >= 0 {
		line, _, _ := strings.Cut(log[at:], "\n")
		log = log[:at+len(line)]
	}
	return tail(strings.TrimSpace(logNoise.ReplaceAllString(log[max(0, len(log)-8*maxText):], "")))
}

func head(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "\n(The rest is left out.)"
}

func tail(text string) string {
	if len(text) <= maxText {
		return text
	}
	return "(The beginning is left out.)\n" + strings.ToValidUTF8(text[len(text)-maxText:], "")
}

// webLink drops an address that no page should link to, since any app may set a check's.
func webLink(address string) string {
	if strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://") {
		return address
	}
	return ""
}
