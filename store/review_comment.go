package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"operator/store/patch"
)

const (
	maxComment      = 16 << 10
	maxComments     = 500
	maxCommentLines = 200
	// A message quotes so many lines of a comment, and so many characters of each.
	maxQuotedLines = 20
	maxQuotedLine  = 300
)

var errLines = Refuse(Invalid, "line must be 1 or more, and end_line no less than line.")

// Comment is a remark on lines of a run's changes. It reaches the agent only when a person sends it.
type Comment struct {
	ID string `db:"id" json:"id"`
	// Author is where a person wrote it, as in Decision.By, or the tool that did.
	Author string `db:"author" json:"author"`
	// Person last wrote its text. It is empty for a tool's own words, and while the first owner is the only person.
	Person string `db:"person" json:"person,omitempty"`
	// ReviewID is the run of the AgentReview whose finding this is, if it is one.
	ReviewID string `db:"review_id" json:"review_id,omitempty"`
	Path     string `db:"path" json:"path"`
	// Side is patch.Old for lines that were removed.
	Side patch.Side `db:"side" json:"side"`
	// Line and EndLine follow the code. Once that is gone the comment is Outdated, and they are where it was written.
	Line     int    `db:"line" json:"line"`
	EndLine  int    `db:"end_line" json:"end_line"`
	Outdated bool   `db:"outdated" json:"outdated"`
	Quote    string `db:"-" json:"quote"`
	Text     string `db:"text" json:"text"`
	// SentIn is the turn that took it to the agent, and empty while it is unsent.
	SentIn    string    `db:"sent_in" json:"sent_in,omitempty"`
	CreatedAt time.Time `db:"created_at" json:"created_at"`
	// Seen is the New of ChangesInAll when the comment was written.
	Seen   string `db:"seen" json:"-"`
	Anchor Anchor `db:"anchor" json:"-"`
}

// Anchor is a patch.Anchor that is stored as JSON text.
type Anchor struct{ patch.Anchor }

// Scan implements sql.Scanner.
func (a *Anchor) Scan(src any) error { return scanJSON(src, &a.Anchor) }

// Lines is "12" or "12-14".
func (c Comment) Lines() string {
	if c.EndLine > c.Line {
		return fmt.Sprintf("%d-%d", c.Line, c.EndLine)
	}
	return fmt.Sprint(c.Line)
}

// Unplaced is true of a finding whose file or line the diff did not have. It stands where its reviewer said.
func (c Comment) Unplaced() bool { return len(c.Anchor.Quote) == 0 }

// Where is PATH:LINES, or as much of that as a finding has.
func (c Comment) Where() string {
	if c.Line == 0 {
		return cmp.Or(c.Path, "In general")
	}
	return c.Path + ":" + c.Lines()
}

// By says whose words these are.
func (c Comment) By() string {
	if c.ReviewID != "" && c.Person != "" {
		return c.Author + ", edited by " + c.Person
	}
	return cmp.Or(c.Person, c.Author)
}

// Version differs once the comment has been edited.
func (c Comment) Version() string { return shortDigest(c.Text) }

func (c *Comment) moveTo(line int) {
	if c.Outdated = line == 0; !c.Outdated {
		c.Line, c.EndLine = line, line+c.EndLine-c.Line
	}
}

// ChangeOf returns the change of a file that may have been renamed since, or nothing.
func (set ChangeSet) ChangeOf(path string) Change {
	for _, named := range []func(Change) bool{func(c Change) bool { return c.Path == path }, func(c Change) bool { return c.OldPath == path }} {
		if i := slices.IndexFunc(set.Files, named); i >= 0 {
			return set.Files[i]
		}
	}
	return Change{Path: path}
}

// comments counts as unsent those whose message was withdrawn from the queue.
func (tx *txn) comments(runID string, now ChangeSet) []Comment {
	comments := all[Comment](tx, `SELECT id, author, person, review_id, path, side, line, end_line, outdated, seen, anchor, text, created_at,
			CASE WHEN EXISTS (SELECT FROM turns WHERE id = sent_in AND waiting AND status = 'cancelled') THEN '' ELSE sent_in END AS sent_in
		FROM review_comments WHERE run_id = $1 ORDER BY created_at`, runID)
	parsed := map[string]patch.Lines{}
	for i := range comments {
		c := &comments[i]
		if c.Quote = strings.Join(c.Anchor.Quote, "\n"); c.Seen == now.New && c.Seen != "" || c.Unplaced() {
			continue
		}
		change := now.ChangeOf(c.Path)
		if c.Path = change.Path; parsed[c.Path] == nil {
			parsed[c.Path] = patch.Parse(change.Diff)
		}
		c.moveTo(parsed[c.Path].Follow(c.Anchor.Anchor, c.Side, c.Line))
	}
	slices.SortStableFunc(comments, func(a, b Comment) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line)) })
	return comments
}

// NewComment is a Comment on the lines as its scope numbers them. Side is patch.New and EndLine is Line unless set.
type NewComment struct {
	FileRef
	Author        string
	Side          patch.Side
	Line, EndLine int
	Text, Key     string
}

// AddComment stores an unsent comment and returns its id. Repeating it with the same key returns the same one.
func (s *Store) AddComment(ctx context.Context, n NewComment) (id string, err error) {
	n.Side, n.EndLine = cmp.Or(n.Side, patch.New), cmp.Or(n.EndLine, n.Line)
	switch n.Text, err = checkComment(n.Text); {
	case err != nil:
	case n.Side != patch.New && n.Side != patch.Old:
		err = Refuse(Invalid, "side must be new or old.")
	case n.Line < 1 || n.EndLine < n.Line || n.EndLine > 1<<30:
		err = errLines
	case n.EndLine-n.Line >= maxCommentLines:
		err = Refuse(Invalid, "A comment covers at most %d lines.", maxCommentLines)
	}
	if err = cmp.Or(err, checkLine("key", n.Key, maxKey), checkLine("author", n.Author, maxTitle)); err != nil {
		return "", err
	}
	r, f, err := s.ReviewFile(ctx, n.FileRef)
	if _, shown := patch.Parse(f.Diff).Anchor(n.Side, n.Line, n.EndLine); err == nil && !shown && n.Side == patch.New && r.HasContext(f) {
		err = s.ShowLines(ctx, n.FileRef, max(n.Line-3, 1), n.EndLine+3)
	}
	if err != nil {
		return "", err
	}
	err = s.actOnFile(ctx, n.FileRef, func(tx *txn, r ChangeReview, f ReviewFile) error {
		if n.Key != "" && tx.get(&id, `SELECT id FROM review_comments WHERE run_id = $1 AND key = $2 AND text = $3`, n.RunID, n.Key, n.Text) {
			return nil
		} else if len(r.Comments) >= maxComments {
			return Refuse(Conflict, "A run holds at most %d comments; delete some first.", maxComments)
		}
		c, err := r.place(f, n)
		if err == nil {
			c.Author, c.Person, c.Path, c.Seen, c.Text = n.Author, tx.signature(), f.Path, r.All.New, n.Text
			id = tx.insertComment(n.RunID, n.Key, c)
		}
		return err
	})
	return id, err
}

func checkComment(text string) (string, error) {
	text, err := checkText("comment", text)
	if len(text) > maxComment {
		err = Refuse(TooLarge, "The comment is longer than the limit of %d KiB.", maxComment>>10)
	}
	return text, err
}

func (tx *txn) insertComment(runID, key string, c Comment) (id string) {
	id = NewID("cmt")
	tx.exec(`INSERT INTO review_comments (id, run_id, author, review_id, path, side, line, end_line, outdated, seen, anchor, text, key, person)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
		id, runID, c.Author, c.ReviewID, c.Path, c.Side, c.Line, c.EndLine, c.Outdated, c.Seen, asJSON{c.Anchor.Anchor}, c.Text, key, c.Person)
	return id
}

// EditComment replaces the text of an unsent comment.
func (s *Store) EditComment(ctx context.Context, runID, id, text string) error {
	text, err := checkComment(text)
	if err != nil {
		return err
	}
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		comments := tx.comments(runID, ChangeSet{})
		at := slices.IndexFunc(comments, func(c Comment) bool { return c.ID == id })
		if at < 0 {
			return Refuse(NotFound, "This run has no comment %q.", id)
		} else if comments[at].SentIn != "" {
			return Refuse(Conflict, "This comment has been sent, so it cannot be edited; write another.")
		}
		tx.exec(`UPDATE review_comments SET text = $2, person = $3 WHERE id = $1 AND text <> $2`, id, text, tx.signature())
		return nil
	})
}

// place anchors a comment in the diff that it was written on, and numbers it as the file is now.
func (r ChangeReview) place(f ReviewFile, n NewComment) (Comment, error) {
	c, lines := Comment{Side: n.Side, Line: n.Line, EndLine: n.EndLine}, patch.Parse(f.Diff)
	anchor, shown := lines.Anchor(n.Side, n.Line, n.EndLine)
	if !shown {
		return c, Refuse(Invalid, "The diff of %s has no line %s on its %s side.", f.Path, c.Lines(), n.Side)
	}
	if n.Side == patch.New {
		now := patch.Parse(r.All.ChangeOf(f.Path).Diff)
		if r.Set.New != r.All.New && r.All.ChangeOf(f.Path).Diff != r.Set.ChangeOf(f.Path).Diff { // an earlier turn's
			c.moveTo(now.Find(anchor, patch.New, n.Line))
		}
		if !c.Outdated {
			anchor.Base = now.Unchanged(patch.New, c.Line, len(anchor.Quote))
		}
	}
	c.Anchor = Anchor{anchor}
	return c, nil
}

// DeleteComment removes a comment, if it is still there.
func (s *Store) DeleteComment(ctx context.Context, runID, id string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.exec(`DELETE FROM review_comments WHERE run_id = $1 AND id = $2`, runID, clean(id)) == 0 {
			return Refuse(NotFound, "This run has no comment %q.", id)
		}
		return nil
	})
}

// SendComments is AddTurn with the unsent comments after the prompt, which may be empty. It ends a
// review, so ChangesSinceReview then starts from tree, as in MarkReviewed, if the files are still that.
func (s *Store) SendComments(ctx context.Context, n NewTurn, tree string) (Submission, error) {
	var turn Turn
	err := s.changeRun(ctx, n.RunID, func(tx *txn, run Run) error {
		if n.Key != "" && tx.get(&turn, selectTurns+`WHERE run_id = $1 AND key = $2 AND key <> ''`, run.ID, clean(n.Key)) {
			if !strings.HasPrefix(turn.Prompt, strings.TrimSpace(strings.ReplaceAll(n.Prompt, "\r\n", "\n"))) {
				return errKeyReused
			}
			return nil
		}
		r, err := tx.review(run.ID, ChangesInAll)
		if err != nil {
			return err
		}
		unsent := r.Unsent()
		if n.Prompt = reviewMessage(n.Prompt, unsent); n.Prompt == "" {
			return Refuse(Invalid, "There is nothing to send; comment on a line, or say what should change.")
		}
		n.Delivery, n.Expand = cmp.Or(n.Delivery, DeliverQueue), false // quoted code is no person's command
		send := tx.addTurn
		if run.Kind.IsFlow() {
			send = tx.instruct
		}
		if turn, err = send(run, n); err != nil {
			return err
		}
		tx.pin(run, n.Pin)
		var ids []string
		for _, c := range unsent {
			ids = append(ids, c.ID)
		}
		tx.exec(`UPDATE review_comments SET sent_in = $2 WHERE id = ANY($1)`, texts(ids), turn.ID)
		tx.markReviewed(run.ID, tree)
		return nil
	})
	return Submission{RunID: n.RunID, BranchID: turn.BranchID, TurnID: turn.ID}, err
}

func reviewMessage(prompt string, comments []Comment) string {
	var out strings.Builder
	out.WriteString(prompt)
	if len(comments) > 0 {
		out.WriteString("\n\nAddress these review comments. Paths are from the root of the repository.")
	}
	for _, c := range comments {
		out.WriteString("\n\n" + c.Where())
		if c.Unplaced() && c.Line > 0 {
			out.WriteString(" (not in the diff, so this place may be wrong)")
		} else if c.Side == patch.Old {
			out.WriteString(" (numbered as before the change)")
		} else if c.Outdated {
			out.WriteString(" (these lines have changed since)")
		}
		for _, line := range c.Anchor.Quote[:min(len(c.Anchor.Quote), maxQuotedLines)] {
			fmt.Fprintf(&out, "\n> %.*s", maxQuotedLine, strings.TrimSuffix(line, "\r"))
		}
		if len(c.Anchor.Quote) > maxQuotedLines {
			out.WriteString("\n> …")
		}
		out.WriteString("\n\n" + strings.TrimSpace(c.Text))
	}
	return strings.TrimSpace(out.String())
}

// ParseLines reads what Comment.Lines writes.
func ParseLines(text string) (first, last int, err error) {
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.Atoi(from)
	last, err = strconv.Atoi(cmp.Or(to, from))
	if firstErr != nil || err != nil || first < 1 || last < first {
		return 0, 0, Refuse(Invalid, "Give lines as 12 or 12-14, not as %.60q.", text)
	}
	return first, last, nil
}
