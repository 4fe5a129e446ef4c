package store

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Group is a set of runs that no one status names.
type Group string

// The groups.
const (
	// NeedsYou holds the runs that await input, and those whose ticket or worktree waits for review.
	NeedsYou Group = "needs-you"
	// Failures holds the runs that failed, timed out or were interrupted.
	Failures Group = "failed"
	// FailedChecks holds the runs that completed, and whose latest check failed.
	FailedChecks Group = "check-failed"
)

const failureStatuses = `('failed', 'timed_out', 'interrupted')`

// Filter selects runs. Empty fields select everything that is not archived.
type Filter struct {
	Status Status
	Only   Group
	Kind   Kind
	Tool   string
	Show   string
	// Project keeps to the runs in a folder or below it.
	Project string
	// ProjectID keeps to the runs of a project, wherever its worktrees are.
	ProjectID string
	// Person keeps to the runs that someone started.
	Person string
	// Within keeps to the runs that were updated so recently.
	Within time.Duration
	// Query searches titles, folders, ids and transcripts.
	Query    string
	Archived bool
	// Dock keeps to the runs that open in the dock.
	Dock bool
	// After is the Next of the previous page.
	After string
	// Limit is 50 unless set.
	Limit int
}

// condition is a WHERE clause about runs r, with its arguments.
type condition struct {
	sql  string
	args []any
}

// arg adds an argument and returns its placeholder.
func (c *condition) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

func (c *condition) and(sql string) { c.sql += " AND " + sql }

func (f Filter) conditions() (where condition, err error) {
	if f.Status != "" && !slices.Contains(RunStatuses, f.Status) {
		return where, Refuse(Invalid, "There is no status %q; use one of %v.", f.Status, RunStatuses)
	}
	if f.Kind != "" && !slices.Contains(Kinds, f.Kind) {
		return where, Refuse(Invalid, "There is no kind %q; use one of %v.", f.Kind, Kinds)
	}
	where.sql = "r.archived = " + where.arg(f.Archived)
	switch f.Only {
	case "":
	case Failures:
		where.and(`r.urgency = 0 AND r.status IN ` + failureStatuses)
	case FailedChecks:
		where.and(`r.urgency = 0 AND r.status = 'completed' AND r.check_result = 'failed'`)
	case NeedsYou: // archiving a run does not answer its review
		where.sql = `(r.archived OR NOT $1) AND r.id = ANY(ARRAY(SELECT id FROM runs WHERE status = 'awaiting_input'
			UNION ALL SELECT run_id FROM (` + selectTickets + `) t WHERE stage = 'review'
			UNION ALL SELECT id FROM runs r WHERE ` + runsInReview + `))`
	default:
		return where, Refuse(Invalid, "only must be %s, %s or %s, not %q.", NeedsYou, Failures, FailedChecks, f.Only)
	}
	for _, match := range [][2]string{{"status", string(f.Status)}, {"kind", string(f.Kind)}, {"tool", CanonicalTool(f.Tool)}, {"show_name", f.Show}, {"project_id", f.ProjectID}, {"person", f.Person}} {
		if match[1] != "" {
			where.and("r." + match[0] + " = " + where.arg(clean(match[1])))
		}
	}
	if f.Project != "" {
		where.and(`(r.dir || '/') ^@ ` + where.arg(strings.TrimSuffix(path.Clean(clean(f.Project)), "/")+"/"))
	}
	if f.Within > 0 {
		where.and(`r.updated_at > now() - make_interval(secs => ` + where.arg(f.Within.Seconds()) + `)`)
	}
	if f.Dock {
		where.and("r.dock")
	}
	if f.After != "" {
		var urgency int8
		var micros int64
		var id string
		if _, err := fmt.Sscanf(f.After, "%d.%d.%s", &urgency, &micros, &id); err != nil || micros < 0 {
			return where, Refuse(Invalid, "This page cursor is damaged; go back to the first page.")
		}
		where.and(fmt.Sprintf("(r.urgency, r.updated_at, r.id) < (%s, %s, %s)", where.arg(urgency), where.arg(time.UnixMicro(micros)), where.arg(clean(id))))
	}
	return where, nil
}
