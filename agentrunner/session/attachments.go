package session

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// A session that is opened anew gets the newest attachments of earlier turns again, up to these limits.
const (
	maxEarlierFiles = 30
	maxEarlierBytes = 64 << 20
)

// readableFolder keeps what the agent may read unasked apart from its driver's own temporary files.
const readableFolder = "given/"

// copies are the attachments that a session has where its agent runs.
type copies struct {
	// paths is guarded by the session's mu, and the rest by its baton.
	paths []string
	// readable is true if the agent was started with their folder as its Spec.Readable.
	readable bool
	// moved tells the agent where those of earlier sessions are now, until it has been told.
	moved string
}

var oddInName = regexp.MustCompile(`[^\pL\pM\pN._-]+`)

// copyName means nothing to a shell or an agent: its prefix keeps a file from passing for settings or instructions.
func copyName(file transcript.Attachment) string {
	name := oddInName.ReplaceAllString(file.Name, "_")
	return file.Digest[:8] + "-" + strings.TrimPrefix(name, head(name, max(len(name)-100, 0)))
}

func (t *turn) copyAttachment(ctx context.Context, file transcript.Attachment) (copied driver.Attachment, err error) {
	var stored store.Upload
	err = store.Persist(ctx, func() (err error) {
		stored, err = t.service.store.Attachment(ctx, t.Run.ID, file.Digest)
		return err
	})
	s := t.session
	if err == nil {
		copied.Path, err = s.TempFile(ctx, readableFolder+copyName(file), stored.Data)
	}
	if err != nil {
		return copied, fmt.Errorf("cannot copy the attachment %q to where the agent runs: %w", file.Name, err)
	}
	if file.Image != "" {
		copied.Image = &driver.Image{MediaType: file.Image, Data: stored.Data}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies.paths = append(s.copies.paths, copied.Path)
	return copied, nil
}

// addAttachments copies a message's files to where the agent runs, and names them in its text.
func (t *turn) addAttachments(ctx context.Context, in *driver.Input, files []transcript.Attachment) error {
	note := ""
	for i, file := range files {
		copied, err := t.copyAttachment(ctx, file)
		if err != nil {
			return err
		}
		if i == 0 {
			note = "The user attached these files to this message:\n"
		}
		in.Attachments, note = append(in.Attachments, copied), note+"- "+copied.Path+"\n"
	}
	// What follows a command would become its arguments.
	if c := &t.session.copies; !in.Steer && (!in.Expand || !typedCommand.MatchString(in.Text)) {
		note, c.moved = note+c.moved, ""
	}
	if note != "" {
		in.Text += transcript.ContextRule + strings.TrimSuffix(note, "\n")
	}
	return nil
}

// openAttachments gives a new session the attachments of earlier turns, whose copies went with their session, and of this one.
func (t *turn) openAttachments(ctx context.Context, spec *driver.Spec, in *driver.Input) error {
	earlier, err := t.earlierAttachments(ctx)
	if err != nil {
		return err
	}
	c := &t.session.copies
	for i, file := range earlier {
		copied, err := t.copyAttachment(ctx, file)
		if err != nil {
			return err
		}
		if i == 0 {
			c.moved = "Files that the user attached earlier are now here:\n"
		}
		c.moved += "- " + copied.Path + "\n"
	}
	if err := t.addAttachments(ctx, in, t.Turn.Attachments); err != nil {
		return err
	}
	if c.readable = len(c.paths) > 0; c.readable {
		spec.Readable = path.Dir(c.paths[0])
	}
	return nil
}

func (t *turn) earlierAttachments(ctx context.Context) (kept []transcript.Attachment, err error) {
	if t.Run.Kind.IsFlow() || t.Fresh {
		return nil, nil
	}
	branches := []string{t.Branch.ID}
	for _, ancestor := range t.Ancestors {
		branches = append(branches, ancestor.ID)
	}
	var sent []transcript.Attachment
	err = store.Persist(ctx, func() (err error) {
		sent, err = t.service.store.SentAttachments(ctx, branches)
		return err
	})
	size := 0
	for _, file := range sent {
		if slices.Contains(kept, file) || slices.Contains(t.Turn.Attachments, file) {
			continue
		}
		if size += file.Size; size > maxEarlierBytes || len(kept) == maxEarlierFiles {
			t.Emit(driver.Notice{Text: fmt.Sprintf("The agent has only the newest %d of the earlier attachments; the limit is %d files or %d MiB.",
				len(kept), maxEarlierFiles, maxEarlierBytes>>20)})
			break
		}
		kept = append(kept, file)
	}
	return kept, err
}

// cannotRead reports whether the open session must be opened anew for some files. An ACP agent reads only
// the folders that it was started with, where the others ask. An image comes with its message.
func (t *turn) cannotRead(files []transcript.Attachment) bool {
	return t.tool.Protocol == catalog.ProtocolACP && !t.session.copies.readable &&
		slices.ContainsFunc(files, func(file transcript.Attachment) bool { return file.Image == "" })
}

// sendAttached gives the turn to the open session.
func (t *turn) sendAttached(ctx context.Context, in driver.Input) error {
	if t.cannotRead(t.Turn.Attachments) {
		return driver.ErrReopen
	}
	err := t.addAttachments(ctx, &in, t.Turn.Attachments)
	if err == nil {
		err = t.session.agent.Send(ctx, in)
	}
	if err != nil && !errors.Is(err, driver.ErrReopen) && t.session.refuse(err) {
		return nil
	}
	return err
}

// refuse ends the attached turn, whose message the agent has not had, as the agent would: a mistyped command
// is not worth a dev server's life. It is false if the turn has ended, or the agent is at work and needs one.
func (s *session) refuse(err error) bool {
	s.feed.Lock()
	defer s.feed.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn == nil || s.own {
		return false
	}
	s.turn.ended <- driver.TurnEnded{Result: driver.Result{Usage: s.turn.earlier}, Err: err}
	s.detachLocked()
	return true
}

// printsFile matches the commands with which an agent that has no tool for reading, such as Codex, prints one file.
var printsFile = regexp.MustCompile(`^(?:cat|nl -ba|wc -[lc]|(?:head|tail)(?: -[nc] ?\d+| -\d+)?|sed -n (?:\d+,\d+p|'\d+,\d+p'|"\d+,\d+p"))` +
	` (?:(` + plainPath + `)|'(` + plainPath + `)'|"(` + plainPath + `)")$`)

const plainPath = `/[\pL\pM\pN./_-]+`

// readsAttachment reports whether a call only reads a file that a person gave the agent to read.
func (t *turn) readsAttachment(call transcript.Call) bool {
	s, file := t.session, call.Target
	if s == nil {
		return false
	}
	if match := printsFile.FindStringSubmatch(call.Target); match != nil && call.Action == transcript.ActionCommand && call.Input == "" {
		file = strings.Join(match[1:], "")
	} else if call.Action != transcript.ActionRead {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.copies.paths, file)
}

// keepImages stores the images of a tool's result, and names in its text those that cannot be shown.
func (r *recorder) keepImages(body *transcript.Body, images []driver.Image) {
	var uploads []store.Upload
	for _, image := range images {
		u := store.Upload{Data: image.Data}
		if kind := u.Image(); kind != "" && len(u.Data) <= store.MaxAttachment && len(uploads) < store.MaxAttachments {
			u.Name = "image." + path.Base(kind)
			uploads, r.stored = append(uploads, u), r.stored+len(u.Data)
		}
	}
	if s := r.turn.service; len(uploads) > 0 && r.stored <= maxTurnOutput {
		store.Report(s.life, "store a tool's images", store.Persist(s.life, func() error {
			files, err := s.store.Attach(s.life, r.turn.Turn, uploads)
			if err == nil {
				body.Attachments = files
			}
			return err
		}))
	}
	if left := len(images) - len(body.Attachments); left > 0 {
		body.Text += fmt.Sprintf("\n[Images left out: %d. Up to 10 PNG, JPEG, GIF or WebP images of 20 MiB are kept.]", left)
	}
}
