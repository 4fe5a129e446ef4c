package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/driver"
)

// History is driver.Historian's for a file of JSON lines, given what each line records.
func History[Line any](file io.Reader, read func(Line) []driver.Past) iter.Seq[driver.Past] {
	return func(yield func(driver.Past) bool) {
		lines := bufio.NewReader(file)
		for offset := int64(0); ; {
			data, err := lines.ReadBytes('\n')
			var line Line
			// Lines of other kinds give the same keys other types, and what does not fit is left empty.
			if _, malformed := errors.AsType[*json.SyntaxError](json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &line)); !malformed {
				for _, past := range read(line) {
					if past.Offset = offset; !yield(past) {
						return
					}
				}
			}
			if offset += int64(len(data)); err != nil {
				return
			}
		}
	}
}

// Happened makes events part of a history.
func Happened(events ...driver.Event) (past []driver.Past) {
	for _, event := range events {
		past = append(past, driver.Past{Event: event})
	}
	return past
}

// Added is how a history shows a message that joined a turn under way.
func Added(text string) driver.Event { return driver.Notice{Text: "Added during the turn: " + text} }

// Bygone is the host of calls that were made long ago. It has no files, since today's would give false diffs.
type Bygone struct{ driver.Host }

// ReadFile implements driver.System.
func (Bygone) ReadFile(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }

// Head returns the start of a file, which is enough to tell whose session it holds.
func Head(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, 8<<10)
	n, _ := io.ReadFull(file, head)
	return head[:n]
}

var jsonString = regexp.MustCompile(`^\s*:\s*("(?:[^"\\]|\\.)*")`)

// FirstString returns the first string that has a key, in JSON that may be cut short.
func FirstString(data []byte, key string) (value string) {
	_, rest, _ := bytes.Cut(data, []byte(`"`+key+`"`))
	if match := jsonString.FindSubmatch(rest); match != nil {
		_ = json.Unmarshal(match[1], &value)
	}
	return value
}

// Below reports whether a directory is at or below one of the roots, or there are none.
func Below(roots []string, dir string) bool {
	return roots == nil || slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(dir+"/", strings.TrimSuffix(root, "/")+"/") })
}
