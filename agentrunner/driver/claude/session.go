package claude

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/google/uuid"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

// session is one process of the CLI.
type session struct {
	spec driver.Spec
	host driver.Host
	conn *wire.Conn

	forbidden limits
	guide     *guide
	commands  commandRule
	tasks     tasks
	// approves is true if a file of the project has a hook that answers requests.
	approves bool
	// ready is closed once the CLI has said what it offers.
	ready       <-chan struct{}
	becomeReady func()
	// relayed has the context.CancelFunc of each request to Operator's MCP server that is under way, by its id.
	relayed sync.Map

	reading

	// mu guards what follows. It is never held during Emit.
	mu sync.Mutex
	// turn is nil between turns.
	turn *turn
	// afterStop is true from a Stop until the next prompt.
	afterStop, closing bool
	// priced is true once a prompt has asked for its cost.
	priced bool
	// settings are those in force, and mode is the CLI's permission mode, which the model can change too.
	settings transcript.Settings
	mode     string
	offer    offer
	// calls takes the reply to one of Operator's requests, and withdraw ends one of the CLI's, by its id.
	calls    map[string]chan answer
	withdraw map[string]context.CancelFunc
	// granted has the calls that were allowed ahead of their requests, by their ids.
	granted map[string]transcript.Call
}

// Open implements driver.Driver.
func (Driver) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	forbidden, err := readLimits(ctx, spec.Workspace, spec.Dir)
	if err != nil {
		return nil, wire.Outcome(ctx, err)
	}
	guide := newGuide(ctx, spec, host)
	conn, err := start(ctx, spec, host, forbidden, guide)
	if err != nil {
		return nil, wire.Outcome(ctx, err)
	}
	s := &session{spec: spec, host: host, conn: conn, forbidden: forbidden, guide: guide,
		settings: transcript.Settings{Model: spec.Settings.Model}, mode: defaultMode, reading: newReading(), tasks: tasks{all: map[string]*task{}},
		calls: map[string]chan answer{}, withdraw: map[string]context.CancelFunc{}, granted: map[string]transcript.Call{}}
	ready := make(chan struct{})
	s.ready, s.becomeReady = ready, sync.OnceFunc(func() { close(ready) })

	initialize := control{Subtype: "initialize", AppendSystemPrompt: spec.Instructions, Hooks: callbacks(spec.Workspace.Trusted),
		Schema: nativeSchema(spec.Schema), SubagentText: true, SpareTasks: spec.Lasting}
	if spec.Workspace.Trusted {
		initialize.Agents, s.approves = subagents(ctx, spec.Workspace, spec.Dir)
	}
	if extra := guide.fromCheckout(ctx); extra != "" {
		// A session would otherwise keep its first system prompt, and miss an edit.
		initialize.AppendSystemPrompt, initialize.Snapshot = wire.Paragraphs(spec.Instructions, extra), new(false)
	}
	if spec.MCP != nil {
		initialize.host(ctx, spec.MCP)
	}
	s.post(initializeID, initialize)
	s.post(gateID, askForCommands(true))
	conn.Serve(func(line []byte) error { return s.read(ctx, line) })
	return s, nil
}

// nativeSchema is nil for a schema that the CLI cannot take, since it becomes the input of a tool.
func nativeSchema(schema string) (object fields) {
	if json.Unmarshal([]byte(schema), &object) != nil || object.text("type") != "object" {
		return nil
	}
	// The CLI's validator refuses the drafts that it does not know.
	delete(object, "$schema")
	return object
}

// Send implements driver.Session.
func (s *session) Send(ctx context.Context, in driver.Input) error {
	if !in.Steer {
		if err := s.configure(ctx, in); err != nil {
			return err
		}
	}
	line, err := s.compose(ctx, in)
	if err != nil {
		return err
	}
	line.UUID = uuid.NewString()

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case in.Steer && (s.turn == nil || s.turn.stopped):
		return driver.ErrNotSteered
	case s.turn == nil:
		s.turn = &turn{queued: map[string]*driver.Delivered{line.UUID: nil}}
	default:
		s.turn.queued[line.UUID] = &driver.Delivered{ID: in.ID}
	}
	if !in.Steer {
		s.turn.prompt = line.UUID
	}
	if s.afterStop = false; in.Priced && !in.Steer {
		s.askBaseline()
	}
	s.conn.Send(line)
	return nil
}

// Interrupt implements driver.Session.
func (s *session) Interrupt(context.Context) error {
	subagents := s.tasks.subagents()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn == nil {
		return nil
	}
	s.turn.stopped, s.afterStop = true, true
	s.interrupt()
	if s.turn.aside { // they would only begin another turn
		for _, id := range subagents {
			s.post("stop-"+id, control{Subtype: "stop_task", TaskID: id})
		}
	}
	return nil
}

func (s *session) interrupt() {
	s.post(uuid.NewString(), control{Subtype: "interrupt", CancelQueued: true})
}

// Close implements driver.Session.
func (s *session) Close() error {
	s.mu.Lock()
	if s.closing = true; s.turn != nil {
		s.turn.stopped = true
		s.interrupt()
	}
	s.mu.Unlock()
	s.conn.Close()
	return nil
}
