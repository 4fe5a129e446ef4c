package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"operator/store/transcript"
)

// The limits of a message's attachments.
const (
	MaxAttachment  = 20 << 20
	MaxAttachments = 10
)

// ErrTooManyAttachments refuses a message with more than MaxAttachments.
var ErrTooManyAttachments = Refuse(TooLarge, "A message takes at most %d attachments; send the others with the next one.", MaxAttachments)

// Upload is a file on its way into or out of the store.
type Upload struct {
	Name string `db:"name"`
	Data []byte `db:"data"`
	// aside, if set, has what was in Data, and described says what that is.
	aside     *os.File
	described transcript.Attachment
}

// maxInMemory is the largest upload that SetAside leaves as it is.
const maxInMemory = 1 << 20

// SetAside is Check, after which a large upload waits on the disk until ctx ends, so that a message takes the memory of one file.
func (u *Upload) SetAside(ctx context.Context) error {
	if err := u.Check(); err != nil || len(u.Data) <= maxInMemory {
		return err
	}
	file, err := os.CreateTemp("", "operator-upload-")
	if err == nil {
		context.AfterFunc(ctx, func() { file.Close() })
		_ = os.Remove(file.Name()) // so that no crash leaves it behind
		_, err = file.Write(u.Data)
	}
	if err == nil { // without room on the disk, it stays in memory
		*u = Upload{Name: u.Name, aside: file, described: u.describe()}
	}
	return nil
}

func (u Upload) describe() transcript.Attachment {
	if u.aside != nil {
		return u.described
	}
	digest := sha256.Sum256(u.Data)
	return transcript.Attachment{Digest: hex.EncodeToString(digest[:]), Name: u.Name, Size: len(u.Data), Image: u.Image()}
}

func (tx *txn) contentOf(u Upload) []byte {
	if u.aside != nil && tx.err == nil {
		u.Data = make([]byte, u.described.Size)
		_, tx.err = u.aside.ReadAt(u.Data, 0)
	}
	return u.Data
}

// Image returns the media type of a picture that browsers and models take, or "". The name has no say.
func (u Upload) Image() string {
	if kind := http.DetectContentType(u.Data); slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return kind
	}
	return ""
}

// Check says why a file cannot be attached, if it cannot.
func (u Upload) Check() error {
	name, extension := transcript.Headline(u.Name, 80), strings.ToLower(path.Ext(u.Name))
	switch {
	case u.aside != nil:
	case len(u.Data) > MaxAttachment:
		return Refuse(TooLarge, "%q is larger than the limit of 20 MiB for an attachment; put it in the project, and name it in the message.", name)
	case len(u.Data) == 0:
		return Refuse(Invalid, "%q is empty, so there is nothing to attach.", name)
	case slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, extension) && u.Image() == "":
		return Refuse(Invalid, "%q is named as an image, but is no PNG, JPEG, GIF or WebP. Save it as one of those, or rename it to attach it as a file.", name)
	}
	return checkLine("attachment's name", u.Name, 255)
}

func checkUploads(uploads []Upload) (err error) {
	if len(uploads) > MaxAttachments {
		return ErrTooManyAttachments
	}
	for _, u := range uploads {
		err = cmp.Or(err, u.Check())
	}
	return err
}

func describe(uploads []Upload) (files []transcript.Attachment) {
	for _, u := range uploads {
		files = append(files, u.describe())
	}
	return files
}

// attach stores uploads for a locked run. files is what describe made of them.
func (tx *txn) attach(runID string, uploads []Upload, files []transcript.Attachment) {
	for i, u := range uploads {
		// Without the lock, another run's Delete could free a blob between the look and the link.
		tx.lockBlobs()
		if !tx.exists(`SELECT FROM blobs WHERE digest = $1`, files[i].Digest) {
			tx.exec(`INSERT INTO blobs (digest, data) VALUES ($1, $2)`, files[i].Digest, tx.contentOf(u))
		}
		tx.exec(`INSERT INTO attachments (run_id, digest, name) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, runID, files[i].Digest, u.Name)
	}
}

func (tx *txn) lockBlobs() { tx.exec(`SELECT pg_advisory_xact_lock(hashtext('operator blobs'))`) }

// freeAttachments removes a run's attachments, and the bytes of those that no other run has.
func (tx *txn) freeAttachments(runID string) (had bool) {
	digests := all[string](tx, `DELETE FROM attachments WHERE run_id = $1 RETURNING digest`, runID)
	if had = len(digests) > 0; had {
		tx.lockBlobs()
		tx.exec(`DELETE FROM blobs b WHERE digest = ANY($1) AND NOT EXISTS (SELECT FROM attachments WHERE digest = b.digest)`, texts(digests))
	}
	return had
}

// Attach stores files that an event of a claimed turn will name.
func (s *Store) Attach(ctx context.Context, claimed Turn, uploads []Upload) ([]transcript.Attachment, error) {
	files := describe(uploads)
	return files, s.change(ctx, func(tx *txn) error {
		_, _, err := tx.lockOwned(claimed)
		if err == nil {
			tx.attach(claimed.RunID, uploads, files)
		}
		return err
	})
}

// Attachment reads one of a run's attachments.
func (s *Store) Attachment(ctx context.Context, runID, digest string) (file Upload, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&file, `SELECT name, data FROM attachments JOIN blobs USING (digest) WHERE run_id = $1 AND digest = $2`, clean(runID), clean(digest)) {
			return Refuse(NotFound, "This run has no such attachment.")
		}
		return nil
	})
	return file, err
}

// SentAttachments returns what was attached to the messages that the branches' agents have had, newest message first.
func (s *Store) SentAttachments(ctx context.Context, branchIDs []string) (files []transcript.Attachment, err error) {
	messages, err := list[List[transcript.Attachment]](ctx, s, `SELECT attachments FROM turns WHERE branch_id = ANY($1) AND attachments <> '[]'
		AND ended_at IS NOT NULL AND (started_at IS NOT NULL OR role = $2) ORDER BY ended_at DESC`, texts(branchIDs), transcript.RoleSteer)
	return slices.Concat(messages...), err
}
