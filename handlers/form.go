package handlers

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"operator/store"
	"operator/store/cadence"
	"operator/store/transcript"
)

const (
	maxBody      = 1 << 20
	bodyPatience = time.Minute
)

var errBodyTooLarge = store.Refuse(store.TooLarge, "The request's body is larger than the limit of 1 MiB.")

// readForm reads a post's fields and files, as browsers, "curl -d" and "curl -F" send them.
func readForm(w http.ResponseWriter, r *http.Request) ([]store.Upload, error) {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case r.Method != http.MethodPost:
		return nil, nil
	case kind == "multipart/form-data" && r.ContentLength != 0:
		return readParts(w, r)
	}
	return nil, readFields(w, r, kind)
}

func readFields(w http.ResponseWriter, r *http.Request, kind string) error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errBodyTooLarge
	} else if err != nil {
		return store.Refuse(malformed, "The request's body did not arrive whole; send it again.")
	}
	_ = control.SetReadDeadline(time.Time{})
	switch {
	case len(body) == 0:
		err = r.ParseForm()
	case kind == "application/x-www-form-urlencoded":
		// "curl -d" leaves a command's semicolons bare, and net/url refuses those.
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(";"), []byte("%3B"))))
		err = r.ParseForm()
	default:
		return store.Refuse(wrongType, "Send the fields as a form, for example with curl's --data-urlencode.")
	}
	if err != nil {
		return store.Refuse(malformed, "The form cannot be read (%v); with curl, use --data-urlencode.", err)
	}
	return nil
}

// fields reads a form's typed fields, and keeps the first complaint.
type fields struct {
	r   *http.Request
	err error
}

func (f *fields) text(name string) string { return strings.TrimSpace(f.r.FormValue(name)) }

// last reads a field that is both a choice and, after it, a place to type another.
func (f *fields) last(name string) string {
	value := f.text(name)
	for _, other := range f.r.Form[name] {
		value = cmp.Or(strings.TrimSpace(other), value)
	}
	return value
}

func (f *fields) complain(name, expected string) {
	f.err = cmp.Or(f.err, store.Refuse(store.Invalid, "%s must be %s, not %q.", name, expected, transcript.Headline(f.text(name), 60)))
}

func (f *fields) flag(name string) bool {
	switch strings.ToLower(f.text(name)) {
	case "true", "on", "yes", "1":
		return true
	case "", "false", "off", "no", "0":
	default:
		f.complain(name, "true or false")
	}
	return false
}

func (f *fields) number(name string) int64 {
	n, err := strconv.ParseInt(cmp.Or(f.text(name), "0"), 10, 64)
	if err != nil || n < 0 {
		f.complain(name, "a whole number")
	}
	return n
}

func (f *fields) duration(name string) time.Duration {
	if f.text(name) == "" {
		return 0
	}
	d, err := cadence.ParseDuration(f.text(name))
	if err != nil || d < 0 {
		f.complain(name, "a duration such as 90s, 30m, 2h or 1d")
	}
	return d
}

// terms changes those of was that are sent.
func (f *fields) terms(was store.Terms) store.Terms {
	terms, err := was.With(f.r.Form)
	f.err = cmp.Or(f.err, err)
	return terms
}

// args gathers a playbook's arguments: the fields "arg.NAME", and the lines NAME=VALUE of "args".
func (f *fields) args() map[string]string {
	args := map[string]string{}
	for line := range strings.Lines(f.text("args")) {
		if name, value, found := strings.Cut(line, "="); found {
			args[strings.TrimSpace(name)] = strings.TrimSpace(value)
		} else if strings.TrimSpace(line) != "" {
			f.complain("args", "lines of NAME=VALUE")
		}
	}
	for field := range f.r.Form {
		if name, found := strings.CutPrefix(field, "arg."); found && f.text(field) != "" {
			args[name] = f.r.FormValue(field)
		}
	}
	return args
}

// newRun reads the fields that describe a run, for Fleet, the dock and schedules alike.
func newRun(r *http.Request) (store.NewRun, error) {
	f := fields{r: r}
	n := store.NewRun{
		Kind: store.Kind(f.text("kind")), Prompt: r.FormValue("prompt"), Title: f.text("title"), Key: f.text("key"),
		Tool: f.text("tool"), Model: f.text("model"), Dir: f.text("cwd"), Host: f.text("host"), Machine: f.text("machine"),
		Effort: f.text("effort"), Plan: f.flag("plan"), Expand: f.flag("expand"), Viewing: viewing(r),
		Permissions: store.Mode(f.text("permissions")), Timeout: f.duration("timeout"), Worktree: f.flag("worktree"),
		Base: f.text("base"), Terms: f.terms(store.Terms{}),
		MaxOps: int(f.number("max_ops")), MaxConcurrent: int(f.number("max_concurrent")), DryRun: f.flag("dry_run"),
		SaveDir: f.text("save"), Playbook: f.last("playbook"), Args: f.args(), Show: f.text("show"), Lasting: fromPage(r),
	}
	n.Attachments = f.uploads()
	return n, f.err
}
