package follow

import (
	"strings"

	"operator/cli/term"
	"operator/store/transcript"
)

// reply prints an agent's messages as they stream, each word once. Blocks and
// the closing event repeat what the deltas said, and replace the deltas that a
// slow reader has missed.
type reply struct {
	out  *term.Printer
	open map[string]*progress
}

// progress is how much of a message has been printed, and where its unfinished tail starts.
type progress struct {
	text strings.Builder
	tail int
}

func (r *reply) add(e transcript.Event) {
	if r.open == nil {
		r.open = map[string]*progress{}
	}
	if r.open[e.Item] == nil {
		r.open[e.Item] = &progress{}
	}
	message, fresh := r.open[e.Item], e.Text
	switch e.Type {
	case transcript.EventBlock:
		fresh = strings.TrimPrefix(e.Text, message.text.String()[message.tail:])
		message.tail = message.text.Len() + len(fresh)
	case transcript.EventMessage:
		var continues bool
		if fresh, continues = strings.CutPrefix(e.Text, message.text.String()); !continues {
			r.out.EndLine()
		}
		delete(r.open, e.Item)
		defer r.out.EndLine()
	}
	message.text.WriteString(fresh)
	r.out.Print(term.Plain, fresh)
}
