package handlers

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/mux"

	"operator/store"
)

const (
	attachmentField = "attachment"
	// maxUploadBody has room for a file past the limit, so that its sender still hears why it was refused.
	maxUploadBody = (store.MaxAttachments + 2) * store.MaxAttachment
	// uploadPatience is for each part of a form.
	uploadPatience = 5 * time.Minute
)

// takesAttachments reports whether a request is one that sends a message.
func takesAttachments(r *http.Request) bool {
	route := mux.CurrentRoute(r)
	if route == nil {
		return false
	}
	path, _ := route.GetPathTemplate()
	return path == "/runs" || path == "/runs/{id}/turns"
}

// readParts reads a multipart form, and returns its attachments. It reads on past
// a file that it refuses, so that the answer can hand back the text.
func readParts(w http.ResponseWriter, r *http.Request) (uploads []store.Upload, refusal error) {
	limit, room, fields := int64(maxBody), int64(maxBody), url.Values{}
	if takesAttachments(r) {
		limit = maxUploadBody
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	control := http.NewResponseController(w)
	parts, err := r.MultipartReader()
	for err == nil {
		_ = control.SetReadDeadline(time.Now().Add(uploadPatience))
		var part *multipart.Part
		if part, err = parts.NextPart(); err != nil {
			break
		}
		var data []byte
		name, isFile := part.FormName(), part.FileName() != ""
		if room -= int64(len(name)) + 100; room < 0 { // so that empty parts end too
			return nil, errBodyTooLarge
		}
		switch {
		case !isFile:
			if data, err = io.ReadAll(io.LimitReader(part, room+1)); int64(len(data)) > room {
				return nil, errBodyTooLarge
			}
			// A file field that was left empty arrives as an empty text.
			if room -= int64(len(data)); name != attachmentField || len(data) > 0 {
				fields.Add(name, string(data))
			}
		case refusal != nil:
		case name != attachmentField:
			refusal = store.Refuse(malformed, "A field cannot be an uploaded file; with curl, write -F 'prompt=<FILE'.")
		case !takesAttachments(r):
			refusal = store.Refuse(store.Invalid, "Only a message to an agent takes attachments.")
		case len(uploads) == store.MaxAttachments:
			refusal = store.ErrTooManyAttachments
		default:
			if data, err = io.ReadAll(io.LimitReader(part, store.MaxAttachment+1)); err == nil {
				uploads = append(uploads, store.Upload{Name: part.FileName(), Data: data})
				refusal = uploads[len(uploads)-1].SetAside(r.Context())
			}
		}
	}
	// As after ParseMultipartForm, with the files kept out of the fields.
	r.PostForm, r.Form, r.MultipartForm = fields, r.URL.Query(), &multipart.Form{}
	for name := range fields {
		r.Form[name] = append(r.Form[name], fields[name]...)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, cmp.Or(refusal, errBodyTooLarge)
	} else if err != io.EOF { //nolint:errorlint // a wrapped one is a form that was cut off
		return nil, cmp.Or(refusal, store.Refuse(malformed, "The form cannot be read (%v); send it again.", err))
	}
	_ = control.SetReadDeadline(time.Time{})
	return uploads, refusal
}

type uploadsKey struct{}

// uploads returns the files that came with a message.
func (f *fields) uploads() []store.Upload {
	if f.text(attachmentField) != "" {
		f.complain(attachmentField, "an uploaded file, as with curl -F attachment=@FILE")
	}
	uploads, _ := f.r.Context().Value(uploadsKey{}).([]store.Upload)
	return uploads
}

// showAttachment sends a picture as what its bytes are, and anything else as a download, so that nothing becomes a page or a script.
func (s *Server) showAttachment(w http.ResponseWriter, r *http.Request) error {
	file, err := s.store.Attachment(r.Context(), id(r), mux.Vars(r)["digest"])
	if err != nil {
		return err
	}
	kind, disposition := file.Image(), "inline"
	if kind == "" {
		kind, disposition = "application/octet-stream", "attachment"
	}
	h := w.Header()
	h.Set("Content-Type", kind)
	h.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": file.Name}))
	h.Set("Content-Security-Policy", contentSecurityPolicy+"; sandbox")
	h.Set("Cache-Control", "private, max-age=3600") // a page without JavaScript reloads every few seconds
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(uploadPatience))
	_, _ = w.Write(file.Data)
	return nil
}
