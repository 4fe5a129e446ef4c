package mcptools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"operator/agentrunner/driver"
	"operator/agentrunner/machine"
	"operator/agentrunner/mcptools"
	"operator/agentrunner/rundir"
	"operator/store"
	"operator/store/pgtest"
	"operator/store/transcript"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// conversation is a turn whose agent is an MCP client, and whose person is the test.
// No runner is there, so the runs that it starts stay queued.
type conversation struct {
	*testing.T
	store   *store.Store
	server  *mcptools.Server
	dir     string
	runID   string
	session *mcp.ClientSession
	// decide answers the cards, all of which are kept.
	decide func(context.Context) (driver.Decision, error)
	cards  []card
	// end ends the turn, and revoke only its token.
	end, revoke func()
	access      *driver.MCPServer
}

type card struct {
	transcript.Call
	passes store.Mode
}

func allow(context.Context) (driver.Decision, error) { return driver.Decision{Allow: true}, nil }

func newConversation(t *testing.T) *conversation {
	t.Parallel()
	c := &conversation{T: t, decide: allow}
	var err error
	c.store, err = store.Open(t.Context(), pgtest.URL(t))
	c.ok(err)
	t.Cleanup(func() { c.store.Close() })
	m, err := machine.New(c.store, machine.Config{StateDir: t.TempDir(), ConfigDir: t.TempDir(), DefaultDir: t.TempDir()})
	c.ok(err)
	c.dir, err = filepath.EvalSymlinks(t.TempDir())
	c.ok(err)
	c.server = mcptools.New(m)
	t.Cleanup(c.server.Close)
	c.admit()
	return c
}

// admit begins another turn.
func (c *conversation) admit() {
	turn, end := context.WithCancel(c.Context())
	c.end = end
	var err error
	c.access, c.revoke, err = c.server.Admit(turn, mcptools.Caller{
		Run: store.Run{ID: c.runID, Machine: store.DefaultMachine, Tool: "demo", Dir: c.dir, Permissions: store.ModeAll},
		Ask: func(ctx context.Context, call transcript.Call, passes store.Mode) (driver.Decision, error) {
			c.cards = append(c.cards, card{call, passes})
			return c.decide(ctx)
		}})
	c.ok(err)
	c.session, err = c.connect(c.access.Token)
	c.ok(err)
}

type bearer string

func (token bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(req)
}

func (c *conversation) connect(token string) (*mcp.ClientSession, error) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(c.Context(),
		&mcp.StreamableClientTransport{Endpoint: c.access.URL, HTTPClient: &http.Client{Transport: bearer(token)}}, nil)
	if err == nil {
		c.Cleanup(func() { session.Close() })
	}
	return session, err
}

// try calls a tool. Its error is the one that the agent is told.
func (c *conversation) try(tool, input string, args ...any) (string, error) {
	c.Helper()
	result, err := c.session.CallTool(c.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(input, args...))})
	c.ok(err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "", errors.New(text)
	}
	return text, nil
}

// call calls a tool that must succeed, and decodes its answer.
func call[Answer any](c *conversation, tool, input string, args ...any) (answer Answer) {
	c.Helper()
	text, err := c.try(tool, input, args...)
	c.ok(err)
	c.ok(json.Unmarshal([]byte(text), &answer))
	return answer
}

// asked checks that one card has come since the last look, which mode would have granted it, and what it showed.
func (c *conversation) asked(passes store.Mode, texts ...string) {
	c.Helper()
	if len(c.cards) != 1 || c.cards[0].passes != passes {
		c.Fatalf("the cards are %+v, want one that the mode %s passes", c.cards, passes)
	}
	c.contains(c.cards[0].Name+"\n"+c.cards[0].Target+"\n"+c.cards[0].Input, texts...)
	c.cards = nil
}

func (c *conversation) write(name, text string) {
	c.Helper()
	c.ok(rundir.WritePrivate(c.dir, name, []byte(text)))
}

func (c *conversation) state(run string) store.RunState {
	c.Helper()
	state, err := c.store.RunState(c.Context(), run)
	c.ok(err)
	return state
}

func (c *conversation) runCount() int {
	c.Helper()
	fleet, err := c.store.Fleet(c.Context(), store.Filter{})
	c.ok(err)
	return len(fleet.Rows)
}

func (c *conversation) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *conversation) contains(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.Fatalf("want %q in:\n%.2000s", part, text)
		}
	}
}

func equal[T comparable](c *conversation, what string, got, want T) {
	c.Helper()
	if got != want {
		c.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestATokenLastsOneTurn(t *testing.T) {
	c := newConversation(t)
	var names []string
	for tool, err := range c.session.Tools(t.Context(), nil) {
		c.ok(err)
		names = append(names, tool.Name)
	}
	equal(c, "the tools, of which none decides a request", strings.Join(names, " "), "create_schedule create_ticket follow_up launch_ticket "+
		"list_runs list_schedules list_tickets read_run search_runs start_agent start_flow stop_run trigger_schedule")

	revoked := c.access.Token
	c.revoke()
	c.admit()
	ended := c.access.Token
	c.end()
	c.admit()
	for _, token := range []string{"", "made-up", revoked, ended} {
		_, err := c.connect(token)
		c.contains(fmt.Sprint(err), "Forbidden")
	}
}

func TestACallThatGetsNoAnswerStartsNothing(t *testing.T) {
	c := newConversation(t)
	fails := func(cause string, decide func(context.Context) (driver.Decision, error)) {
		c.decide = decide
		_, err := c.try("start_agent", `{"prompt":"history"}`)
		c.contains(fmt.Sprint(err), cause)
	}
	fails("the database is away", func(context.Context) (driver.Decision, error) {
		return driver.Decision{Allow: true}, errors.New("the database is away")
	})
	fails("a fault in Operator itself", func(context.Context) (driver.Decision, error) { panic("on purpose") })
	fails("canceled", func(ctx context.Context) (driver.Decision, error) {
		c.end()
		<-ctx.Done()
		return driver.Decision{Allow: true}, nil // too late
	})
	equal(c, "runs", c.runCount(), 0)
}
