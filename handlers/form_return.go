package handlers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/a-h/templ"

	"operator/views"
)

// returnPatience bounds the wait for a form's page. Past it, the fields alone come back.
const returnPatience = 3 * time.Second

// returnForm answers a browser without JavaScript with the page that it posted
// from, and its form as it was filled in. It reports whether it could.
func (s *Server) returnForm(w http.ResponseWriter, r *http.Request, status int, cause string) bool {
	if _, script := bearer(r); script || isHTMX(r) || r.PostForm == nil {
		return false
	}
	from, err := url.Parse(cmp.Or(r.PostFormValue(views.FromField), r.Referer(), usualPage(r)))
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(r.Context(), returnPatience)
	defer cancel()
	get := r.Clone(ctx)
	get.Method, get.Form, get.PostForm, get.MultipartForm = http.MethodGet, nil, nil, nil
	get.URL = &url.URL{Path: "/" + strings.TrimLeft(strings.TrimPrefix(from.Path, s.base.Path), "/"), RawQuery: from.RawQuery}
	page := &pageBuffer{header: http.Header{}}
	s.table.router.ServeHTTP(page, get)
	html := views.Refill(&page.html, views.Sent{Action: here(r), Fields: r.PostForm, From: here(get), Cause: cause})
	return html != "" && render(w, r, status, templ.Raw(html)) == nil
}

// usualPage is where a form is found, for a browser that does not say where it was.
func usualPage(r *http.Request) string {
	page := r.URL.Path
	if page == "/runs" {
		page = "/fleet"
	} else if strings.Count(page, "/") > 2 {
		page = path.Dir(page)
	}
	return views.URL(r.Context(), page, "new", r.FormValue("kind"), "project", r.FormValue("project"), "machine", r.FormValue("machine"))
}

// pageBuffer takes a page in place of a browser. It refuses anything else, which ends a stream or a download at once.
type pageBuffer struct {
	header http.Header
	html   bytes.Buffer
}

func (p *pageBuffer) Header() http.Header { return p.header }

func (p *pageBuffer) WriteHeader(int) {}

func (p *pageBuffer) Write(data []byte) (int, error) {
	if !strings.HasPrefix(p.header.Get("Content-Type"), "text/html") {
		return 0, errors.ErrUnsupported
	}
	return p.html.Write(data)
}
