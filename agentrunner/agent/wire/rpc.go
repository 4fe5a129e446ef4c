package wire

import (
	"encoding/json"
	"strconv"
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
	// Handle receives the agent's requests and notifications. An error ends the turn.
	Handle func(Message) error

	lastID atomic.Int64
}

// Call sends a request and handles the agent's messages until its response.
func (r *RPC) Call(method string, params, result any) error {
	id := r.Post(method, params)
	for {
		response, err := r.Step()
		switch {
		case err != nil:
			return err
		case string(response.ID) != id:
		case response.Error != nil:
			return response.Error
		case result == nil:
			return nil
		default:
			return json.Unmarshal(response.Result, result)
		}
	}
}

// Step reads one line. It returns a response, and gives anything else to Handle.
func (r *RPC) Step() (Message, error) {
	line, err := r.Next()
	if err != nil {
		return Message{}, err
	}
	var message Message
	switch {
	case !r.Decode(line, &message):
		return Message{}, nil
	case message.Method != "":
		return Message{}, r.Handle(message)
	case message.ID == nil:
		r.Unknown(line)
	}
	return message, nil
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

// Refuse logs a message that the driver cannot handle and, if it is a request,
// answers with an error so that the agent does not wait.
func (r *RPC) Refuse(m Message) {
	r.Unknown([]byte(m.Method))
	if m.ID != nil {
		r.Send(Message{Version: "2.0", ID: m.ID, Error: &Error{Code: -32601, Message: "Operator does not support " + m.Method}})
	}
}

// JSON encodes a value that is known to be encodable.
func JSON(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}
