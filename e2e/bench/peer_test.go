package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
)

// peer is a running "opencode serve" on the world's mock.
type peer struct {
	*rig.Process
	b   *testing.B
	url string
}

func startPeer(b *testing.B, w *rig.World) *peer {
	binary, err := filepath.Abs("peer/node_modules/.bin/opencode")
	check(b, err)
	if _, err := os.Stat(binary); err != nil {
		b.Fatal("the peer is missing; run `npm install --prefix e2e/bench/peer`")
	}
	cmd := exec.Command(binary, "serve", "--hostname", "127.0.0.1", "--port", "0")
	cmd.Dir = w.Project
	cmd.Env = append([]string{
		"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
		"OPENCODE_DISABLE_LSP_DOWNLOAD=1", "OPENCODE_DISABLE_SHARE=1", "npm_config_offline=true",
		fmt.Sprintf(`OPENCODE_CONFIG_CONTENT={"autoupdate":false,"share":"disabled","enabled_providers":["anthropic"],`+
			`"model":"anthropic/claude-sonnet-4-5","provider":{"anthropic":{"options":{"baseURL":%q}}}}`, w.Mock.URL+"/v1"),
	}, w.Env...)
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
