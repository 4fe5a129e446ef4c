package store

import (
	"cmp"
	"context"
	"crypto/md5"
	"fmt"
)

// SynthesisPath is the artifact that merges the others. It alone can change, when a flow is continued.
const SynthesisPath = "synthesis.md"

// Artifact is a result of a flow, as a file.
type Artifact struct {
	// Path is "<op>/<op>.md", "<op>/<op>.json" or "synthesis.md".
	Path    string `db:"path" json:"path"`
	Content string `db:"content" json:"content"`
	// Saved is true once this content has been written to the run's SaveDir.
	Saved bool `db:"saved" json:"-"`
}

// ArtifactPaths lists the results that exist so far.
func (f *Flow) ArtifactPaths() (paths []string) {
	if f.Synthesised {
		paths = append(paths, SynthesisPath)
	}
	for _, op := range f.Ops {
		if op.Status == Completed {
			paths = append(paths, op.ID+"/"+op.ID+".md")
			if op.Schema != nil {
				paths = append(paths, op.ID+"/"+op.ID+".json")
			}
		}
	}
	return paths
}

// Artifact returns one of a flow's results.
func (s *Store) Artifact(ctx context.Context, runID, path string) (Artifact, error) {
	found, err := list[Artifact](ctx, s, `SELECT path, content, (SELECT path || md5(content) = ANY(saved) FROM flows WHERE run_id = $1) AS saved FROM (
			SELECT 'synthesis.md' AS path, synthesis AS content FROM flows WHERE run_id = $1 AND synthesis <> ''
			UNION ALL SELECT id || '/' || id || '.md', result FROM ops WHERE run_id = $1 AND status = 'completed'
			UNION ALL SELECT id || '/' || id || '.json', value FROM ops WHERE run_id = $1 AND value <> ''
		) a WHERE path = $2`, clean(runID), clean(path))
	if len(found) == 0 {
		return Artifact{}, cmp.Or(err, Refuse(NotFound, "This run has no artifact %q.", path))
	}
	return found[0], nil
}

// Unsaved returns those of a run's artifact paths that have never been written to its SaveDir.
func (s *Store) Unsaved(ctx context.Context, runID string, paths []string) ([]string, error) {
	return list[string](ctx, s, `SELECT unnest($2::text[]) EXCEPT SELECT left(unnest(saved), -32) FROM flows WHERE run_id = $1`, runID, texts(paths))
}

// MarkSaved records that an artifact has been written to its run's SaveDir under a name.
// If that is not its own, the run says so.
func (s *Store) MarkSaved(ctx context.Context, run Run, a Artifact, name string) error {
	return s.change(ctx, func(tx *txn) error {
		if _, err := tx.lockRun(run.ID); err != nil {
			return err
		}
		tx.exec(`UPDATE flows SET saved = array_append(saved, $2::text || md5($3::text)) WHERE run_id = $1`, run.ID, a.Path, a.Content)
		tx.exec(`INSERT INTO saved_files (digest) VALUES ($1) ON CONFLICT DO NOTHING`, savedDigest(run, name, []byte(a.Content)))
		if name != a.Path {
			tx.notice(run.ID, fmt.Sprintf("%s/%s is not as Operator wrote it, so it was kept. The new result is beside it, in %s.", run.SaveDir, a.Path, name))
		}
		return nil
	})
}

// WasSaved reports whether some run wrote just this content under a name in this run's SaveDir.
func (s *Store) WasSaved(ctx context.Context, run Run, name string, content []byte) (found bool, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		found = tx.exists(`SELECT FROM saved_files WHERE digest = $1`, savedDigest(run, name, content))
		return nil
	})
	return found, err
}

func savedDigest(run Run, name string, content []byte) string {
	return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%s%s/%s%x", run.Machine, run.SaveDir, name, md5.Sum(content))))
}
