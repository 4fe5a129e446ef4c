package command

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
)

// maxOutput bounds what is kept of a command's output.
const maxOutput = 32 << 10

// Output keeps the end of what is written to it, which is where a command says what went wrong.
type Output struct {
	// Copy, if set, is given each piece.
	Copy func(text string)

	mu      sync.Mutex
	kept    []byte
	dropped int
}

func (o *Output) Write(b []byte) (int, error) {
	if o.Copy != nil {
		o.Copy(string(b))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kept = append(o.kept, b...); len(o.kept) > maxOutput {
		extra := len(o.kept) - maxOutput
		o.kept, o.dropped = bytes.Clone(o.kept[extra:]), o.dropped+extra
	}
	return len(b), nil
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	text := strings.ToValidUTF8(string(o.kept), "")
	if o.dropped > 0 {
		return fmt.Sprintf("[%d bytes left out: the limit is %d KiB]\n%s", o.dropped, maxOutput>>10, text)
	}
	return text
}
