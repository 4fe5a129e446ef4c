package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/store/transcript"
)

// talk is a driver that does with its connection what a test says.
type talk func(ctx context.Context, c *Conn) error

// Open implements driver.Driver.
func (do talk) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	return driver.PerTurn(ctx, host, func(ctx context.Context, _ driver.Input) (driver.Result, error) {
		c, err := Start(ctx, spec, host, nil, nil)
		if err != nil {
			return driver.Result{}, err
		}
		defer c.Close()
		return driver.Result{}, do(ctx, c)
	}), nil
}

// readAll reads until the agent's output ends, and leaves it to Serve to say so.
func readAll(into *[]string) talk {
	return func(ctx context.Context, c *Conn) error {
		c.Serve(func(line []byte) error {
			*into = append(*into, string(line))
			return nil
		})
		<-ctx.Done()
		return nil
	}
}

func TestOnlyObjectsAreReadHoweverLong(t *testing.T) {
	t.Parallel()
	long := `{"text":"` + strings.Repeat("x", 1<<20) + `"}`
	var lines []string
	outcome := drivertest.Replay(t, readAll(&lines), "mine", []byte("Welcome!\n\n[1]\n \x00{\"a\":1}\r\n"+long+"\n"+`{"unended":true}`))
	if !slices.Equal(lines, []string{`{"a":1}`, long, `{"unended":true}`}) {
		t.Errorf("read %.40q", lines)
	}
	drivertest.Contains(t, outcome.Err, "mine exited before finishing the turn")
}

func TestALinePastTheLimitEndsTheTurn(t *testing.T) {
	t.Parallel()
	outcome := drivertest.Replay(t, readAll(new([]string)), "mine", make([]byte, driver.MaxLine+1))
	drivertest.Equal(t, "the error", outcome.Err, driver.ErrLineTooLong)
}

func TestAnAgentThatDiesGivesItsLastWords(t *testing.T) {
	t.Parallel()
	outcome := drivertest.New(t, readAll(new([]string)), "mine", "echo out of credit >&2; exit 3").Try("")
	drivertest.Contains(t, outcome.Err, "mine ended before finishing the turn", "exit status 3", "out of credit")
}

// The agent stops reading once its output is full, so a Send that blocked would never return.
func TestSendKeepsItsOrderAndNeverBlocks(t *testing.T) {
	t.Parallel()
	type numbered struct {
		N       int
		Padding string
	}
	const count = 200
	drivertest.New(t, talk(func(_ context.Context, c *Conn) error {
		for n := range count {
			c.Send(numbered{n, strings.Repeat("line\n", 1000)})
		}
		for n := range count {
			line, err := c.next()
			if got := (numbered{}); err != nil || !c.Decode(line, &got) || got.N != n {
				return errors.Join(fmt.Errorf("line %d is %.40q", n, line), err)
			}
		}
		return nil
	}), "mine", "cat").Run("")
}

func TestCloseEndsTasksAndLetsTheAgentSave(t *testing.T) {
	t.Parallel()
	var ended error
	agent := drivertest.New(t, talk(func(ctx context.Context, c *Conn) error {
		c.Go(func(ctx context.Context) {
			<-ctx.Done()
			ended = ctx.Err()
		})
		heard := make(chan struct{}, 1)
		c.Serve(func([]byte) error {
			heard <- struct{}{}
			return nil
		})
		_, err := Await(ctx, c, heard)
		c.Send("goodbye")
		return err
	}), "mine", `echo {}; read -r last; head -c 200000 /dev/zero; echo "$last" > saved`)
	agent.Run("")
	drivertest.Equal(t, "the task's end", ended, context.Canceled)
	drivertest.Equal(t, "what the agent saved", agent.Read("saved"), "\"goodbye\"\n")
}

func TestDoHandlesWhatComesBeforeItsResponse(t *testing.T) {
	t.Parallel()
	var handled []string
	var result struct{ Word string }
	var failure error
	agent := drivertest.New(t, talk(func(ctx context.Context, c *Conn) error {
		rpc := &RPC{Conn: c}
		rpc.Handle = func(m Message) error {
			switch handled = append(handled, m.Method); m.Method {
			case "ask":
				rpc.Reply(m, "yes")
			case "fatal":
				return errors.New("the handler gave up")
			default:
				rpc.Refuse(m)
			}
			return nil
		}
		rpc.Listen()
		if err := rpc.Do(ctx, "first", []int{1}, &result); err != nil {
			return err
		}
		rpc.Notify("aside", []int{2})
		failure = rpc.Do(ctx, "second", []int{3}, nil)
		return rpc.Do(ctx, "third", []int{4}, nil)
	}), "mine", `hear() { read -r line; echo "$line" >> heard; }
		hear; echo '{"id":"1","method":"ask"}'
		hear; echo '{"method":"gossip"}'; echo '{"id":1,"method":"odd"}'
		hear; echo '{"half":'; echo '{"id":7,"result":{"word":"stale"}}'; echo '{"id":1,"result":{"word":"heron"}}'
		hear; hear; echo '{"id":2,"error":{"code":-1,"message":"Internal error","data":{"details":"no such session"}}}'
		hear; echo '{"method":"fatal"}'; cat`)
	drivertest.Contains(t, agent.Try("").Err, "the handler gave up")
	drivertest.Equal(t, "the messages handled", handled, []string{"ask", "gossip", "odd", "fatal"})
	drivertest.Equal(t, "the result", result.Word, "heron")
	drivertest.Equal(t, "the failure", fmt.Sprint(failure), "no such session")
	drivertest.Equal(t, "what the agent heard", agent.Read("heard"), `{"jsonrpc":"2.0","id":1,"method":"first","params":[1]}
{"jsonrpc":"2.0","id":"1","result":"yes"}
{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Operator does not support odd"}}
{"jsonrpc":"2.0","method":"aside","params":[2]}
{"jsonrpc":"2.0","id":2,"method":"second","params":[3]}
{"jsonrpc":"2.0","id":3,"method":"third","params":[4]}
`)
	drivertest.Equal(t, "an error without details", (&Error{Message: "Internal error", Data: json.RawMessage(`7`)}).Error(), "Internal error")
}

func TestEachUnknownKindIsReportedOnceUpToALimit(t *testing.T) {
	t.Parallel()
	unknown := drivertest.Events[driver.Unknown](drivertest.Replay(t, talk(func(_ context.Context, c *Conn) error {
		for n := range 4 * maxUnknown {
			c.UnknownKind(fmt.Sprint(n/2), make([]byte, 2*maxRaw))
		}
		return nil
	}), "mine", nil))
	drivertest.Equal(t, "reports", len(unknown), maxUnknown)
	drivertest.Equal(t, "the second", unknown[1], driver.Unknown{Kind: "1", Raw: string(make([]byte, maxRaw))})
}

// yesMan allows everything, even when it fails to ask.
type yesMan struct {
	driver.Host
	err error
}

func (h yesMan) Ask(context.Context, transcript.Ask) (driver.Decision, error) {
	return driver.Decision{Allow: true}, h.err
}

func TestOnlyAnAnswerInTimeAllows(t *testing.T) {
	t.Parallel()
	if decision, decided := Decide(t.Context(), yesMan{}, transcript.Ask{}); !decision.Allow || !decided {
		t.Errorf("an answer gave %+v, %t", decision, decided)
	}
	away := errors.New("the database is away")
	if decision, decided := Decide(t.Context(), yesMan{err: away}, transcript.Ask{}); decision.Allow || !decided || !strings.Contains(decision.Message, away.Error()) {
		t.Errorf("a failure to ask gave %+v, %t", decision, decided)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if decision, decided := Decide(stopped, yesMan{}, transcript.Ask{}); decision.Allow || decided {
		t.Errorf("a stopped turn gave %+v, %t", decision, decided)
	}
	drivertest.Equal(t, "a stopped turn's outcome", Outcome(stopped, away), context.Canceled)
}
