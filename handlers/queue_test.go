package handlers

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"operator/store"
)

const png = "\x89PNG\r\n\x1a\n\x00"

// upload is a post of a prompt after its files, which are names and contents in turn.
func (s *site) upload(path, prompt string, files ...string) *http.Request {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for file := range slices.Chunk(files, 2) {
		part, err := form.CreateFormFile("attachment", file[0])
		s.must(err)
		_, _ = io.WriteString(part, file[1])
	}
	s.must(form.WriteField("prompt", prompt))
	s.must(form.Close())
	req := s.request(http.MethodPost, path)
	req.Body, req.ContentLength, req.GetBody = io.NopCloser(&body), int64(body.Len()), nil
	req.Header.Set("Content-Type", form.FormDataContentType())
	return req
}

func TestAttachmentsAreShownButNeverServedAsPages(t *testing.T) {
	s := newSite(t, "")
	page := s.send(s.upload("/runs", "see", "shot.html", png, "x.svg", "<svg onload=alert(1)/>", `<b>"é.html`, "<script>", "", "")).
		want(http.StatusSeeOther).header.Get("Location")
	links := s.get(page).want(http.StatusOK, `.prompt img[alt="shot.html"]`).Find(".prompt [data-attachment]")
	if links.Length() != 3 {
		t.Fatalf("the prompt has %d attachments", links.Length())
	}
	for i, kind := range []string{"image/png inline", "application/octet-stream attachment", "application/octet-stream attachment"} {
		href := links.Eq(i).AttrOr("href", "")
		h := s.get(href).want(http.StatusOK).header
		if got := h.Get("Content-Type") + " " + h.Get("Content-Disposition"); !strings.HasPrefix(got, kind) ||
			!strings.HasSuffix(h.Get("Content-Security-Policy"), "sandbox") || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s is served with %v", href, h)
		}
	}

	turns := page + "/turns"
	for words, refused := range map[string]struct {
		status int
		req    *http.Request
	}{
		"limit of 20 MiB": {413, s.upload(turns, "kept", "big", strings.Repeat("x", store.MaxAttachment+1))},
		"at most 10":      {413, s.upload(turns, "kept", slices.Repeat([]string{"a", "a"}, 11)...)},
		"is no PNG":       {422, s.upload(turns, "kept", "a.png", "<html>")},
		"is empty":        {422, s.upload(turns, "kept", "a", "")},
		"Only a message":  {422, s.upload("/schedules", "kept", "a", "a")},
		"for one agent":   {422, s.upload("/runs?kind=flow", "kept", "a", "a")},
		"uploaded file":   {422, s.request(http.MethodPost, turns, "prompt", "kept", "attachment", "a.png")},
	} {
		s.send(refused.req).want(refused.status, cause(words), `textarea:contains("kept")`)
	}
	s.send(s.upload(turns, strings.Repeat("x", maxBody+1))).want(http.StatusRequestEntityTooLarge, cause("1 MiB"))
	s.send(s.upload(turns, "fits", "big", strings.Repeat("x", store.MaxAttachment))).want(http.StatusSeeOther)
	const big = `.waits [data-attachment=big]:contains("20.0 MiB")`
	link := s.get(page).want(http.StatusOK, big).Find(big).AttrOr("href", "")
	stored, err := s.store.Attachment(t.Context(), path.Base(page), path.Base(link))
	if err != nil || string(stored.Data) != strings.Repeat("x", store.MaxAttachment) {
		t.Errorf("a file that waited on the disk was stored as %d other bytes: %v", len(stored.Data), err)
	}
}

func TestThePageShowsWhatAMessageWaitsFor(t *testing.T) {
	s := newSite(t, "")
	page := "/runs/" + s.submit("work")
	agent := s.claim()
	// Enter steers from the turn's first moment, before the agent has said what it can do.
	s.get(page).want(http.StatusOK, `#p-steer`, `[type=hidden][name=delivery][value=now]`)
	send := func(prompt string, fields ...string) string {
		return s.post(page+"/turns", append(fields, "prompt", prompt)...).want(http.StatusSeeOther).header.Get(turnHeader)
	}
	send("plain")
	queued, steer := send("queued", "delivery", "now", "delivery", "queue"), send("steer", "delivery", "now")
	s.post(page+"/turns", "prompt", "x", "delivery", "soon").want(http.StatusUnprocessableEntity, cause("now or queue"))
	s.post(page+"/turns/"+queued).want(http.StatusUnprocessableEntity, cause("Say what to change"))
	s.post(page+"/turns/"+queued, "prompt", "edited", "position", "1").want(http.StatusSeeOther)
	agent.ask(command("make"))
	s.get(page).want(http.StatusOK, `[data-delivery=now]:contains("waits for your decision") + [data-delivery=queue]:contains("edited")`)

	_, err := s.store.TakeSteers(t.Context(), agent.turn)
	s.must(err)
	s.must(s.store.Delivered(t.Context(), agent.turn, steer))
	stop := s.get(page).want(http.StatusOK, `.prompt[data-turn-id=`+steer+`][data-status=completed] [data-arrived]`).Find("#p-stop")
	s.post(page+"/stop", "turn", agent.turn.ID, "hold", stop.Find("[name=hold]").AttrOr("value", "")).want(http.StatusSeeOther)
	agent.end(store.Cancelled, "")
	s.get(page).want(http.StatusOK, `#p-head[data-status=cancelled]`, `[data-held]:contains("plain")`, `form[action$="/queue"]`)
	s.get(page + "/events?until=idle").want(http.StatusOK)
	s.post(page + "/queue").want(http.StatusSeeOther)
	if next := s.claim().turn; next.Prompt != "edited" || next.RunID != path.Base(page) {
		t.Errorf("the next turn is %+v", next)
	}

	// A page that has not heard of the start must not pass the message off as withdrawn.
	waits := s.get(page).Find(".waits")
	withdraw := waits.Find("[name=withdraw]").AttrOr("value", "")
	s.post(page+"/stop", "turn", queued, "withdraw", withdraw).want(http.StatusConflict, cause("left the queue"))
	for range 2 {
		s.post(page+"/stop", "turn", waits.AttrOr("data-turn-id", ""), "withdraw", withdraw).want(http.StatusSeeOther)
	}
	s.get(page).want(http.StatusOK, `#p-head[data-status=running]`).lacks(".waits")
}

func TestTheComposerSaysThatATextToolCannotBeSteered(t *testing.T) {
	s := newSite(t, "")
	s.get("/runs/"+s.submit("work", "tool", "plain")).
		want(http.StatusOK, `#p-buttons:contains("plain cannot be steered")`, `[type=hidden][name=delivery][value=queue]`).lacks("#p-steer")
}
