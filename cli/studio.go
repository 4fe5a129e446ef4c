package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/config"
	"operator/cli/term"
	"operator/handlers"
	"operator/store"
)

// shutdownPatience is how long requests under way get to finish.
const shutdownPatience = 2 * time.Second

type studioFlags struct {
	runnerFlags
	addr, baseURL    string
	noOpen, noRunner bool
}

func (a *app) studioCommand() *cobra.Command {
	var f studioFlags
	cmd := &cobra.Command{
		Use:   "studio",
		Short: "Start the web server and a runner",
		Long: `Start the web server and a runner, print a sign-in link and open it.

Unless it is given a database, by OPERATOR_DATABASE_URL, it uses a private
Postgres in the state directory. Agents work in the current directory unless
told otherwise, or in a scratch folder if that is your home directory.

` + signalHelp,
		Args: cobra.NoArgs,
		RunE: a.configured(func(ctx context.Context, _ []string) error { return a.studio(ctx, f) }),
	}
	cmd.Flags().StringVar(&f.addr, "addr", "", "listen on `HOST:PORT` (default 127.0.0.1:8765)")
	cmd.Flags().StringVar(&f.baseURL, "base-url", "", "the `URL` that browsers use, behind a reverse proxy")
	cmd.Flags().BoolVar(&f.noOpen, "no-open", false, "do not open a browser")
	cmd.Flags().BoolVar(&f.noRunner, "no-runner", false, `serve pages only, and leave turns to "operator runner"`)
	f.add(cmd)
	return cmd
}

func (a *app) studio(ctx context.Context, f studioFlags) error {
	log.SetFlags(log.LstdFlags)
	if err := f.apply(&a.config); err != nil {
		return err
	}
	listener, err := listen(a.config.Addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	token, err := a.config.Token()
	if err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	host, _ := os.Hostname()
	store.Report(ctx, "note the token", a.store.NoteToken(ctx, a.config.StateDir+" on "+host, token))
	a.keepAlerting(ctx, listener.Addr().String())
	site, err := handlers.New(a.store, handlers.Options{Token: token, Addr: listener.Addr().String(), BaseURL: a.config.BaseURL, Alerts: a.alerts})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	// The runner closes before the server, so that open pages see their turns end.
	stopServing := func() {
		ctx, cancel := context.WithTimeout(a.signals.Second, shutdownPatience)
		defer cancel()
		site.Close()
		_ = server.Shutdown(ctx)
		server.Close()
	}
	defer stopServing()
	finish := func() {}
	if f.noRunner {
		a.keepUp()
	} else {
		runner, err := a.startRunner(ctx, true)
		if err != nil {
			return err
		}
		finish = func() { a.windDown(runner) }
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && !strings.HasPrefix(a.config.BaseURL, "https:") {
		a.warn("%s is open to the network, and the token crosses it unencrypted; use an SSH tunnel, or an HTTPS proxy and base_url", a.config.Addr)
	}
	a.announce(listener.Addr().String(), site)
	if !f.noOpen {
		openBrowser(site.SignInURL())
	}
	// An idle server would keep what starting, the tools' checks and the first page took, since nothing makes it collect.
	defer time.AfterFunc(5*time.Second, debug.FreeOSMemory).Stop()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	finish()
	return err
}

func (f studioFlags) apply(c *config.Config) (err error) {
	c.Addr = cmp.Or(f.addr, c.Addr)
	if err := config.CheckAddr(c.Addr); err != nil {
		return usage("--addr: %v", err)
	}
	if c.BaseURL, err = config.ParseBaseURL(cmp.Or(f.baseURL, c.BaseURL)); err != nil {
		return usage("--base-url: %v", err)
	}
	return f.runnerFlags.apply(c)
}

func listen(addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use, perhaps by another studio; stop that, or choose another port with --addr", addr)
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %s (%w); choose another address with --addr", addr, err)
	}
	return listener, nil
}

// localURL is how this machine reaches a server that listens on addr.
func localURL(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

// studioNote is the file in which a studio leaves its address for other commands.
func (a *app) studioNote() string { return filepath.Join(a.config.StateDir, "studio.url") }

func (a *app) leaveNote(path, text string) {
	if os.WriteFile(path, []byte(text), 0o600) == nil {
		a.onClose(func() {
			if note, _ := os.ReadFile(path); string(note) == text { // or a later studio's
				os.Remove(path)
			}
		})
	}
}

func (a *app) announce(addr string, site *handlers.Server) {
	url := localURL(addr)
	where, _ := json.Marshal(listening{addr, a.config.BaseURL})
	a.leaveNote(a.studioNote(), url)
	a.leaveNote(a.listeningNote(), string(where))
	a.stdout.Line(term.Bold, "Operator is listening on %s", url)
	a.stdout.Line(term.Plain, "Sign in: %s", site.SignInURL())
	a.stdout.Line(term.Faint, `The link works once, within 15 minutes. After that, sign in with the output of "operator token".`)
}

// openBrowser does its best; the link is printed anyway.
func openBrowser(url string) {
	openers := []string{"wslview", "xdg-open"}
	if runtime.GOOS == "darwin" {
		openers = []string{"open"}
	}
	for _, opener := range openers {
		cmd := exec.Command(opener, url)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not close the browser
		if cmd.Start() == nil {
			go func() { _ = cmd.Wait() }()
			return
		}
	}
}
