package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/aymanbagabas/go-udiff"

	"operator/store/rule"
)

// Survey is what trusting one of a project's workspaces would let run, as a runner found it.
type Survey struct {
	Root  string `json:"root"`
	Parts []Part `json:"parts"`
	// Files are those that trust is bound to, by their paths from Root.
	Files []BoundFile `json:"files"`
	// Limits are the repository's deny and ask rules, and Offers its allow rules.
	Limits []RepositoryRule `json:"limits"`
	Offers []RepositoryRule `json:"offers"`
	// Problems name what could not be read or understood.
	Problems []string `json:"problems,omitempty"`
}

// Part is something of a repository's that is used only if it is trusted, such as a hook or a skill.
type Part struct {
	// Tool is the agent that loads it, or empty for Operator and git.
	Tool string `json:"tool,omitempty"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Commands are what it runs with no card.
	Commands []string `json:"commands,omitempty"`
	// Exception says what else it can do without a decision.
	Exception string `json:"exception,omitempty"`
}

// RepositoryRule is a rule in the settings that a repository has for a tool.
type RepositoryRule struct {
	rule.Rule
	Tool string `json:"tool"`
}

// BoundFile is a version of a file that trust is bound to.
type BoundFile struct {
	Path string `db:"path" json:"path"`
	Hash string `db:"hash" json:"hash"`
	// Text is empty for a file that is binary, large, or behind a link out of the project.
	Text string `db:"text" json:"text,omitempty"`
}

// Digest names exactly what the survey found, so that trust is given to what was seen and nothing later.
func (s Survey) Digest() string {
	sum := sha256.New()
	for _, file := range s.Files {
		fmt.Fprintf(sum, "%q %s\n", file.Path, file.Hash)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Trust is where a workspace stands.
type Trust string

// The states of trust. Lapsed is a trusted project's workspace that has changed, and is treated as untrusted.
const (
	Untrusted Trust = "untrusted"
	Trusted   Trust = "trusted"
	Lapsed    Trust = "lapsed"
)

// Review is a survey beside what a person has trusted.
type Review struct {
	Survey
	Trust Trust `json:"trust"`
	// Changes are the files that have lapsed the trust.
	Changes []FileChange `json:"changes,omitempty"`
}

// FileChange is a file that nobody has trusted as it is now.
type FileChange struct {
	Path string `json:"path"`
	// Diff is a unified diff from its last trusted version, or empty if either cannot be shown.
	Diff string `json:"diff,omitempty"`
	New  bool   `json:"new,omitempty"`
}

// Workspace names a project's own checkout or, with a RunID, the place where that run works.
type Workspace struct {
	ProjectID string `json:"project_id"`
	RunID     string `json:"run_id,omitempty"`
}

// Surveyor surveys a workspace. A process on its machine has one of its own; any other uses Store.Survey.
type Surveyor func(context.Context, Workspace) (Survey, error)

// Survey has a runner survey a workspace.
func (s *Store) Survey(ctx context.Context, w Workspace) (Survey, error) {
	p, err := s.Project(ctx, w.ProjectID)
	if err != nil {
		return Survey{}, err
	}
	return JobSurvey.do(ctx, s, p.Machine, w)
}

// Review compares a survey with what has been trusted in its project. A file that
// is gone lapses nothing, since it runs nothing, and a worktree lacks the ignored ones.
func (s *Store) Review(ctx context.Context, projectID string, survey Survey) (r Review, err error) {
	r = Review{Survey: survey, Trust: Untrusted}
	err = s.view(ctx, func(tx *txn) error {
		p, err := tx.project(projectID, "")
		if err != nil || p.TrustedAt == nil {
			return err
		}
		seen := map[BoundFile]bool{}
		for _, file := range all[BoundFile](tx, `SELECT path, hash FROM trusted_files WHERE project_id = $1`, p.ID) {
			seen[file] = true
		}
		r.Trust = Trusted
		for _, file := range survey.Files {
			if seen[BoundFile{Path: clean(file.Path), Hash: file.Hash}] {
				continue
			}
			var before string
			change := FileChange{Path: file.Path, New: !tx.get(&before, `SELECT text FROM trusted_files
				WHERE project_id = $1 AND md5(path) = md5($2) ORDER BY trusted_at DESC LIMIT 1`, p.ID, clean(file.Path))}
			if file.Text != "" {
				change.Diff = udiff.Unified("a/"+file.Path, "b/"+file.Path, before, file.Text)
			}
			r.Trust, r.Changes = Lapsed, append(r.Changes, change)
		}
		return nil
	})
	return r, err
}

// TrustProject trusts a project as a survey found it. seen is the digest of the
// survey that the person was shown, or empty if they asked to be shown none.
func (s *Store) TrustProject(ctx context.Context, projectID string, survey Survey, seen string) error {
	if seen != "" && seen != survey.Digest() {
		return Refuse(Conflict, "The project's files have changed since they were shown, so nothing was trusted. Look at them again.")
	}
	return s.changeProject(ctx, projectID, func(tx *txn, p Project) error {
		tx.exec(`UPDATE projects SET trusted_at = now() WHERE id = $1`, p.ID)
		for _, file := range survey.Files {
			tx.exec(`INSERT INTO trusted_files (project_id, path, hash, text) VALUES ($1, $2, $3, $4)
				ON CONFLICT (project_id, md5(path), hash) DO UPDATE SET trusted_at = now()`, p.ID, clean(file.Path), file.Hash, clean(file.Text))
		}
		return nil
	})
}

// UntrustProject takes trust back from the next turn on, and forgets what was seen.
func (s *Store) UntrustProject(ctx context.Context, projectID string) error {
	return s.changeProject(ctx, projectID, func(tx *txn, p Project) error {
		tx.exec(`UPDATE projects SET trusted_at = NULL WHERE id = $1`, p.ID)
		// An open session keeps the project's hooks and servers running.
		for _, id := range all[string](tx, `SELECT DISTINCT run_id FROM branches b JOIN runs r ON r.id = run_id WHERE holder <> '' AND project_id = $1`, p.ID) {
			tx.closeSessions(id, "", "the project is no longer trusted")
		}
		tx.exec(`DELETE FROM trusted_files WHERE project_id = $1`, p.ID)
		return nil
	})
}
