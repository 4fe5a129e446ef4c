package text

import (
	"strconv"
	"strings"

	"operator/agentrunner/driver"
)

// maxMessage is where long output moves on to a new message, so that neither
// this driver nor the runner holds all of it.
const maxMessage = 1 << 20

// reply turns a tool's output into messages.
type reply struct {
	host    driver.Host
	message int
	// previous and current are the last two messages.
	previous string
	current  strings.Builder
}

func (r *reply) id() string { return "output-" + strconv.Itoa(r.message) }

func (r *reply) write(text string) {
	if text == "" {
		return
	}
	if r.current.Len() >= maxMessage {
		r.host.Emit(driver.MessageEnd{ID: r.id()})
		r.message++
		r.previous = r.current.String()
		r.current.Reset()
	}
	r.current.WriteString(text)
	r.host.Emit(driver.Delta{ID: r.id(), Text: text})
}

// end closes the open message and returns the answer: the output, or the end of a very long one.
func (r *reply) end() string {
	if r.current.Len() > 0 {
		r.host.Emit(driver.MessageEnd{ID: r.id()})
	}
	text := strings.TrimSpace(r.previous + r.current.String())
	if r.message > 1 {
		return "[The start of the output is only in the transcript.]\n" + text
	}
	return text
}
