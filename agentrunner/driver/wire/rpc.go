package wire

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"
)

// Message is a JSON-RPC request, notification or response.
type Message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

// Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string {
	var data struct{ Details string }
	if json.Unmarshal(e.Data, &data) == nil && data.Details != "" {
		return data.Details
	}
	return e.Message
}

// RPC speaks JSON-RPC over a Conn. The ACP library's own connection will not
// do: it stops at lines of 10 MiB, and disconnects when its handler falls behind.
type RPC struct {
	*Conn
	// Handle receives the agent's requests and notifications. An error ends the session.
	Handle func(Message) error

	lastID atomic.Int64
	// awaited has the func(Message) error that takes each response, by its id.
	awaited sync.Map
}

// Listen is Serve for Handle and the responses.
func (r *RPC) Listen() {
	r.Serve(func(line []byte) error {
		var message Message
		switch {
		case !r.Decode(line, &message):
		case message.Method != "":
			return r.Handle(message)
		case message.ID == nil:
			r.Unknown(line)
		default:
			if then, ok := r.awaited.LoadAndDelete(string(message.ID)); ok {
				return then.(func(Message) error)(message)
			}
		}
		return nil
	})
}

// Request sends a request. then takes its response as Handle would, in order with the agent's other messages.
func (r *RPC) Request(method string, params any, then func(response Message) error) {
	id := strconv.FormatInt(r.lastID.Add(1), 10)
	r.awaited.Store(id, then)
	r.Send(Message{Version: "2.0", ID: json.RawMessage(id), Method: method, Params: JSON(params)})
}

// Do sends a request and waits for its response, and so cannot be used by Handle.
func (r *RPC) Do(ctx context.Context, method string, params, result any) error {
	replied := make(chan Message, 1)
	r.Request(method, params, func(response Message) error {
		replied <- response
		return nil
	})
	response, err := Await(ctx, r.Conn, replied)
	if err != nil {
		return err
	}
	return response.Into(result)
}

// Into returns a response's error, or else decodes its result, unless result is nil.
func (m Message) Into(result any) error {
	switch {
	case m.Error != nil:
		return m.Error
	case result == nil:
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

// Post sends a request without waiting for its response, and returns its id.
func (r *RPC) Post(method string, params any) string {
	id := strconv.FormatInt(r.lastID.Add(1), 10)
	r.Send(Message{Version: "2.0", ID: json.RawMessage(id), Method: method, Params: JSON(params)})
	return id
}

// Notify sends a notification.
func (r *RPC) Notify(method string, params any) {
	r.Send(Message{Version: "2.0", Method: method, Params: JSON(params)})
}

// Reply answers one of the agent's requests.
func (r *RPC) Reply(to Message, result any) {
	r.Send(Message{Version: "2.0", ID: to.ID, Result: JSON(result)})
}

// Refuse reports a message that the driver cannot handle and, if it is a request,
// answers with an error so that the agent does not wait.
func (r *RPC) Refuse(m Message) {
	r.UnknownKind(m.Method, m.Params)
	if m.ID != nil {
		r.Send(Message{Version: "2.0", ID: m.ID, Error: &Error{Code: -32601, Message: "Operator does not support " + m.Method}})
	}
}

// JSON encodes a value that is known to be encodable.
func JSON(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}
