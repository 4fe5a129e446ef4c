package ticket

import (
	"errors"
	"fmt"
	"strings"

	"operator/agentrunner/textfile"
)

// ErrChanged means that a ticket is not what its editor began with.
var ErrChanged = errors.New("the ticket has changed since it was opened")

// Replace gives a ticket new text, if its Text is still wasText. The file keeps
// its encoding, line ends and place in the queue. Repeating it does no harm.
func Replace(projectDir, name, text, wasText string) error {
	p, folder, err := openAt(projectDir, name)
	if err != nil {
		return err
	}
	defer p.close()
	file := pathOf(folder, name)
	data, info, err := p.read(file)
	if err != nil {
		return err
	}
	old := textfile.Decode(data)
	if err := textfile.Check(old); err != nil {
		return err // its editor cannot have seen what would be lost
	}
	switch text = plain(text); plain(old) {
	case text:
		return nil
	case plain(wasText):
	default:
		return ErrChanged
	}
	if problem := parse(name, []byte(text)).Problem; problem != "" {
		return errors.New(problem)
	}
	if data = textfile.EncodeLike(data, strings.ReplaceAll(text+"\n", "\n", lineEnd(old))); len(data) > textfile.MaxBytes {
		return fmt.Errorf("the ticket is %w", textfile.ErrTooLarge)
	}
	return p.write(file, data, info)
}

// lineEnd is how the first line of text ends.
func lineEnd(text string) string {
	switch at := strings.IndexAny(text, "\r\n"); {
	case at < 0:
		return "\n"
	case strings.HasPrefix(text[at:], "\r\n"):
		return "\r\n"
	default:
		return text[at : at+1]
	}
}

// Delete removes a ticket's file, even one that cannot be read.
func Delete(projectDir, name string) error {
	p, folder, err := openAt(projectDir, name)
	if err != nil {
		return err
	}
	defer p.close()
	return p.Remove(pathOf(folder, name))
}
