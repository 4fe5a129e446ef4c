package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"operator/e2e/pinned"
	"operator/e2e/rig"
)

// peer is a running "opencode serve" on the world's mock.
type peer struct {
	*rig.Process
	b   *testing.B
	url string
}

func startPeer(b *testing.B, w *rig.World) *peer {
	cmd := exec.Command(pinned.File(b, ".bin/opencode"), "serve", "--hostname", "127.0.0.1", "--port", "0")
	cmd.Dir, cmd.Env = w.Project, w.Env
	p := &peer{Process: w.StartCommand(cmd), b: b}
	p.url = p.Expect(`listening on (http://\S+)`)
	return p
}

func (p *peer) request(method, path, body string) io.ReadCloser {
	req, err := http.NewRequestWithContext(p.b.Context(), method, p.url+path, strings.NewReader(body))
	check(p.b, err)
	req.Header.Set("Content-Type", "application/json")
	return open(p.b, req)
}

func (p *peer) get(path string) string {
	body := p.request(http.MethodGet, path, "")
	defer body.Close()
	text, err := io.ReadAll(body)
	check(p.b, err)
	return string(text)
}

// session has a title, which spares the peer a model call to make one up.
func (p *peer) session() string {
	body := p.request(http.MethodPost, "/session", `{"title":"bench"}`)
	defer body.Close()
	var session struct{ ID string }
	check(p.b, json.NewDecoder(body).Decode(&session))
	return session.ID
}

func (p *peer) send(session, prompt string) {
	p.request(http.MethodPost, "/session/"+session+"/prompt_async", fmt.Sprintf(`{"parts":[{"type":"text","text":%q}]}`, prompt)).Close()
}

// events is the one stream of all the peer's sessions.
func (p *peer) events() io.ReadCloser { return p.request(http.MethodGet, "/event", "") }

func (p *peer) waitIdle() {
	rig.Eventually(p.b, "the peer's turns", func() bool { return !strings.Contains(p.get("/session/status"), "busy") })
}
