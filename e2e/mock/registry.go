package mock

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// StartRegistry returns the URL of a user's own HTTP proxy, behind which every host is a registry.
// It has the Go module example.test/greet v1.0.0 and the npm package greet 1.0.0.
func StartRegistry(tb testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(serveRegistry))
	tb.Cleanup(server.Close)
	return server.URL
}

func serveRegistry(w http.ResponseWriter, req *http.Request) {
	const module = "module example.test/greet\n"
	switch strings.TrimPrefix(req.URL.Path, "/example.test/greet/@v") {
	case "/v1.0.0.info":
		fmt.Fprint(w, `{"Version": "v1.0.0"}`)
	case "/v1.0.0.mod":
		fmt.Fprint(w, module)
	case "/v1.0.0.zip":
		archive := zip.NewWriter(w)
		defer archive.Close()
		for name, text := range map[string]string{"go.mod": module, "greet.go": "package greet\n\nconst Word = \"hello\"\n"} {
			file, _ := archive.Create("example.test/greet@v1.0.0/" + name)
			_, _ = io.WriteString(file, text)
		}
	case "/greet":
		w.Header().Set("Cache-Control", "max-age=3600")
		fmt.Fprintf(w, `{"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greet", "version": "1.0.0", "dist": {"tarball": "http://%s/greet.tgz"}}}}`, req.Host)
	case "/greet.tgz":
		w.Header().Set("Cache-Control", "max-age=3600")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		archive := tar.NewWriter(packed)
		defer archive.Close()
		for _, file := range [][2]string{{"package.json", `{"name": "greet", "version": "1.0.0"}`}, {"index.js", `console.log("hello from npm")`}} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + file[0], Mode: 0o644, Size: int64(len(file[1]))})
			_, _ = io.WriteString(archive, file[1])
		}
	case "/":
		fmt.Fprintln(w, "this is", req.Host)
	default:
		http.NotFound(w, req)
	}
}
