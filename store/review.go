package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"operator/store/patch"
)

// unlanded selects the worktrees that hold changes which are neither merged nor discarded.
const unlanded = `SELECT run_id FROM worktrees WHERE state NOT IN ('merged', 'discarded') AND changes <> '[]'`

// runsInReview selects from runs r those that await review and are not listed as a ticket or by another attempt.
const runsInReview = `r.id = ANY(ARRAY(` + unlanded + `)) AND r.urgency = 0 AND NOT EXISTS (SELECT FROM tickets WHERE run_id = r.id) AND ` + standsForItsTask

// maxWider bounds a diff with its added context.
const maxWider = 512 << 10

// RunsInReview returns the newest runs, tickets aside, whose worktrees await review, and how many there are.
func (s *Store) RunsInReview(ctx context.Context, limit int) (rows []Row, count int, err error) {
	err = s.view(ctx, func(tx *txn) error {
		rows = allRuns[Row](tx, selectRows+`runs r WHERE `+runsInReview+firstRuns(limit))
		tx.get(&count, `SELECT count(*) FROM runs r WHERE `+runsInReview)
		return nil
	})
	return rows, count, err
}

// ChangeReview is a run's changes within a scope, with what its reviewers have done.
type ChangeReview struct {
	// Set is of the scope that was asked for, and All of ChangesInAll.
	Set, All ChangeSet
	Files    []ReviewFile
	// Comments stand where their code is now.
	Comments []Comment
}

// ReviewFile is a Change whose Diff has the context that was asked for.
type ReviewFile struct {
	Change
	// Key stands for the path, which may not survive a URL or a form.
	Key string `json:"-"`
	// Digest differs once the change does, which ends its being Viewed.
	Digest string `json:"digest"`
	Viewed bool   `json:"viewed"`
	// BearsAs is set by whoever knows the run's check.
	BearsAs Bearing `json:"bears_as,omitempty"`
	// Length is the new file's number of lines, or 0 until context has been read from it.
	Length int `json:"-"`
}

func shortDigest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// File finds a file by its path or its Key.
func (r ChangeReview) File(name string) (ReviewFile, error) {
	i := slices.IndexFunc(r.Files, func(f ReviewFile) bool { return (f.Path == name || f.Key == name) && f.Status != "omitted" })
	if i < 0 {
		return ReviewFile{}, Refuse(NotFound, "There is no file %q in these changes; name it from the root of the repository.", name)
	}
	return r.Files[i], nil
}

// Unsent returns the comments that the agent has not been sent.
func (r ChangeReview) Unsent() []Comment {
	return slices.DeleteFunc(slices.Clone(r.Comments), func(c Comment) bool { return c.SentIn != "" })
}

// ChangeReview reads a run's changes for review.
func (s *Store) ChangeReview(ctx context.Context, runID string, scope ChangeScope) (r ChangeReview, err error) {
	err = s.view(ctx, func(tx *txn) error {
		r, err = tx.review(clean(runID), scope)
		return err
	})
	return r, err
}

func (tx *txn) review(runID string, scope ChangeScope) (r ChangeReview, err error) {
	r.All, err = tx.changeSet(runID, ChangesInAll)
	if r.Set = r.All; err == nil && cmp.Or(scope, ChangesInAll) != ChangesInAll {
		r.Set, err = tx.changeSet(runID, scope)
	}
	type mark struct {
		Digest string `db:"digest"`
		Viewed bool   `db:"viewed"`
		Wider  string `db:"wider"`
		Length int    `db:"length"`
	}
	marks := map[string]mark{}
	for _, m := range all[mark](tx, `SELECT digest, viewed, CASE WHEN side = $2 THEN wider ELSE '' END AS wider,
		CASE WHEN side = $2 THEN length ELSE 0 END AS length FROM reviewed_files WHERE run_id = $1`, runID, r.Set.New) {
		marks[m.Digest] = m
	}
	for _, c := range r.Set.Files {
		// Of a file without a diff, nothing tells that it is still the same but that all files are.
		f := ReviewFile{Change: c, Key: shortDigest(c.Path), Digest: shortDigest(c.Path, c.Status, c.Summary, cmp.Or(c.Diff, r.Set.New))}
		m := marks[f.Digest]
		f.Viewed, f.Diff, f.Length = m.Viewed, cmp.Or(m.Wider, c.Diff), m.Length
		r.Files = append(r.Files, f)
	}
	r.Comments = tx.comments(runID, r.All)
	return r, err
}

// FileRef names a file under review. Digest, if set, is that of the diff that a person had before them.
type FileRef struct {
	RunID        string
	Scope        ChangeScope
	Path, Digest string
	// Read is for a caller that has the run's files at hand. Without it a runner is asked.
	Read func(context.Context, FileAt) (string, error)
}

func (tx *txn) reviewFile(ref FileRef) (r ChangeReview, f ReviewFile, err error) {
	if _, err = tx.run1(ref.RunID); err == nil {
		r, err = tx.review(ref.RunID, ref.Scope)
	}
	if err == nil {
		f, err = r.File(ref.Path)
	}
	if err == nil && ref.Digest != "" && ref.Digest != f.Digest {
		err = Refuse(Conflict, "%s has changed since it was shown; look at it again.", f.Path)
	}
	return r, f, err
}

// ReviewFile returns one file, and the set that it is of.
func (s *Store) ReviewFile(ctx context.Context, ref FileRef) (r ChangeReview, f ReviewFile, err error) {
	err = s.view(ctx, func(tx *txn) error {
		r, f, err = tx.reviewFile(ref)
		return err
	})
	return r, f, err
}

// actOnFile runs fn with the run's row locked, and has its pages drawn again.
func (s *Store) actOnFile(ctx context.Context, ref FileRef, fn func(tx *txn, r ChangeReview, f ReviewFile) error) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockRun(ref.RunID); err != nil {
			return err
		}
		r, f, err := tx.reviewFile(ref)
		if err != nil {
			return err
		}
		tx.notify(TopicState(ref.RunID))
		return fn(tx, r, f)
	})
}

// MarkViewed ticks a file off until its diff changes, or takes the mark away.
func (s *Store) MarkViewed(ctx context.Context, ref FileRef, viewed bool) error {
	return s.actOnFile(ctx, ref, func(tx *txn, _ ChangeReview, f ReviewFile) error {
		tx.exec(`INSERT INTO reviewed_files (run_id, digest, viewed) VALUES ($1, $2, $3)
			ON CONFLICT (run_id, digest) DO UPDATE SET viewed = $3`, ref.RunID, f.Digest, viewed)
		return nil
	})
}

// HasContext reports whether a file may have lines that its diff leaves out.
func (r ChangeReview) HasContext(f ReviewFile) bool {
	return r.Set.New != "" && f.Diff != "" && f.Status != "added" && f.Status != "deleted"
}

// ShowLines adds the lines from first to last to a file's diff, for as long as the files stay as they are.
func (s *Store) ShowLines(ctx context.Context, ref FileRef, first, last int) error {
	read, f, err := s.ReviewFile(ctx, ref)
	if err != nil {
		return err
	} else if first < 1 || last < first {
		return errLines
	} else if !read.HasContext(f) {
		return Refuse(Invalid, "There are no more lines of %s to show.", f.Path)
	}
	if ref.Read == nil {
		ref.Read = s.FileText
	}
	text, err := ref.Read(ctx, FileAt{RunID: ref.RunID, Side: read.Set.New, Path: f.Path})
	if err != nil {
		return err
	}
	ref.Digest = f.Digest
	return s.actOnFile(ctx, ref, func(tx *txn, _ ChangeReview, f ReviewFile) error {
		wider := patch.Parse(f.Diff).Widen(text, func(line int) bool { return first <= line && line <= last })
		if len(wider) > maxWider {
			return Refuse(TooLarge, "With these lines the diff would pass the limit of %d KiB; open %s in an editor.", maxWider>>10, f.Path)
		}
		tx.exec(`UPDATE reviewed_files SET side = '', wider = '' WHERE run_id = $1 AND wider <> ''
			AND side NOT IN (SELECT new FROM change_sets WHERE run_id = $1)`, ref.RunID)
		tx.exec(`INSERT INTO reviewed_files (run_id, digest, side, wider, length) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (run_id, digest) DO UPDATE SET side = $3, wider = $4, length = $5`,
			ref.RunID, f.Digest, read.Set.New, clean(wider), strings.Count(strings.TrimSuffix(text, "\n"), "\n")+1)
		return nil
	})
}
