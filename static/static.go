// Package static embeds and serves the browser's files. There is no build
// step: app.css and app.js are their folders' files joined in name order.
// third_party holds htmx 4.0.1 and its hx-sse extension, unchanged.
package static

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
)

//go:embed css js third_party/*.js signed-out.js sw.js manifest.webmanifest icon.svg *.png
var sources embed.FS

type file struct {
	contentType string
	version     string
	plain       []byte
	gzipped     func() []byte
}

var files = sync.OnceValue(func() map[string]file {
	return map[string]file{
		"app.css":              join("text/css; charset=utf-8", "\n", "css/*.css"),
		"app.js":               join("text/javascript; charset=utf-8", "\n;\n", "third_party/htmx.min.js", "third_party/hx-sse.min.js", "js/*.js"),
		"signed-out.js":        join("text/javascript; charset=utf-8", "", "signed-out.js"),
		"icon.svg":             join("image/svg+xml", "", "icon.svg"),
		"icon-192.png":         join("image/png", "", "icon-192.png"),
		"icon-512.png":         join("image/png", "", "icon-512.png"),
		"sw.js":                join("text/javascript; charset=utf-8", "", "sw.js"),
		"manifest.webmanifest": join("application/manifest+json", "", "manifest.webmanifest"),
	}
})

func join(contentType, separator string, patterns ...string) file {
	var plain []byte
	for _, pattern := range patterns {
		names, _ := fs.Glob(sources, pattern) // embedded files cannot fail to be read
		for _, name := range names {
			source, _ := sources.ReadFile(name)
			plain = append(append(plain, source...), separator...)
		}
	}
	sum := sha256.Sum256(plain)
	return file{contentType, hex.EncodeToString(sum[:6]), plain, sync.OnceValue(func() []byte {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		_, _ = w.Write(plain)
		_ = w.Close()
		return packed.Bytes()
	})}
}

// Version changes with a file's content. A URL that has it as "v" is cached for good.
func Version(name string) string { return files()[name].version }

// Serve answers with the file that the last element of the path names.
func Serve(w http.ResponseWriter, r *http.Request) {
	f, found := files()[path.Base(r.URL.Path)]
	if !found {
		http.NotFound(w, r)
		return
	}
	h, body := w.Header(), f.plain
	h.Set("Content-Type", f.contentType)
	h.Set("Vary", "Accept-Encoding")
	if r.URL.Query().Get("v") == f.version {
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		h.Set("Content-Encoding", "gzip")
		body = f.gzipped()
	}
	h.Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}
