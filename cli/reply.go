package cli

import (
	"strings"

	"operator/store"
)

// reply prints an agent's messages as they stream, each word once. Blocks and
// the closing event repeat what the deltas said, and replace the deltas that a
// slow reader has missed.
type reply struct {
	out  *printer
	open map[string]*progress
}

// progress is how much of a message has been printed, and where its unfinished tail starts.
type progress struct {
	text strings.Builder
	tail int
}

func (r *reply) add(e store.Event) {
	if r.open == nil {
		r.open = map[string]*progress{}
	}
	if r.open[e.Item] == nil {
		r.open[e.Item] = &progress{}
	}
	message, fresh := r.open[e.Item], e.Text
	switch e.Type {
	case store.EventBlock:
		fresh = strings.TrimPrefix(e.Text, message.text.String()[message.tail:])
		message.tail = message.text.Len() + len(fresh)
	case store.EventMessage:
		var continues bool
		if fresh, continues = strings.CutPrefix(e.Text, message.text.String()); !continues {
			r.out.endLine()
		}
		delete(r.open, e.Item)
		defer r.out.endLine()
	}
	message.text.WriteString(fresh)
	r.out.print(plain, fresh)
}
