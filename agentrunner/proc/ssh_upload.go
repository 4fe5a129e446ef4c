package proc

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"operator/agentrunner/driver"
)

// maxInline is the most that goes through the control connection, whose shell may read it a byte at a time.
const maxInline = 128 << 10

// TempFile implements driver.System.
func (s *SSH) TempFile(ctx context.Context, name string, data []byte) (string, error) {
	name = "file-" + path.Clean("/" + name)[1:] // the prefix keeps it apart from the files that track commands
	if len(data) <= maxInline {
		return s.upload(ctx, name, data)
	}
	file, err := s.upload(ctx, name, nil) // which makes it private
	if err != nil {
		return "", err
	}
	// An input that is cut off looks to cat like one that has ended.
	p, err := s.Start(ctx, driver.Command{Script: fmt.Sprintf(`cat >%s && [ $(wc -c <%[1]s) -eq %d ]`, Quote(file), len(data))})
	if err != nil {
		return "", err
	}
	defer p.Close()
	_, err = p.Write(data)
	closed := p.CloseStdin()
	if err = cmp.Or(p.Wait(), err, closed); err != nil {
		return "", fmt.Errorf("cannot write a temporary file on %s: %w", s.destination, err)
	}
	return file, nil
}
