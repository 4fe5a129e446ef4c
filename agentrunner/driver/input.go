package driver

import (
	"errors"

	"operator/store/transcript"
)

// Input is one message to an agent.
type Input struct {
	ID   string
	Text string
	// Expand lets the agent honour a /command and @files in Text. Without it they are only words.
	Expand      bool
	Attachments []Attachment
	// Steer marks a message for the live turn, which must not start another.
	Steer bool
	// Settings and Schema, the JSON Schema of the answer, are those of the turn that the message starts.
	// Text already asks for the Schema, for the agents that cannot be given one.
	Settings transcript.Settings
	Schema   string
	// Priced asks that Spent has the cost too, where the agent must be asked for that.
	Priced bool
}

// Attachment is a file that a person added to a message.
type Attachment struct {
	// Path is a copy on the host where the agent runs, which Input.Text names.
	Path string
	// Image is set if the model should be shown the file.
	Image *Image
}

// Image is a PNG, JPEG, GIF or WebP picture.
type Image struct {
	MediaType string
	Data      []byte
}

// The answers of Session.Send after which the agent has had nothing, and the session is as it was.
var (
	// ErrNotSteered means that the turn has just ended, or that the agent takes no message during one.
	ErrNotSteered = errors.New("the agent did not take the message during its turn")
	// ErrReopen means that only a session opened anew can take the input's Settings or Schema.
	ErrReopen = errors.New("the session must be opened anew")
)
