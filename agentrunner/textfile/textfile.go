// Package textfile turns the files that people write into text, and back. They
// are UTF-8 or, with a byte order mark, UTF-16.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the largest file that is read.
const MaxBytes = 1 << 20

// ErrTooLarge means that a file is over MaxBytes.
var ErrTooLarge = errors.New("larger than the limit of 1 MiB")

// Decode returns a file's text without its byte order mark. Bytes that are not text stay, for Check to find.
func Decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text)
}

// Check names the first line that is not text.
func Check(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return nil
}

// Read returns all of r, decoded and checked.
func Read(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", ErrTooLarge
	}
	text := Decode(data)
	return text, Check(text)
}

// ReadFile is Read for a regular file. Opening anything else, such as a pipe, could hang.
func ReadFile(files fs.FS, name string) (string, error) {
	if info, err := fs.Stat(files, name); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", errors.New("not a regular file")
	}
	file, err := files.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Read(file)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// PlainLines ends every line with a line feed alone.
func PlainLines(text string) string { return lineEnds.Replace(text) }

var marked = map[string]encoding.Encoding{
	"\xef\xbb\xbf": unicode.UTF8BOM,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// EncodeLike writes text with the encoding and byte order mark of another file.
func EncodeLike(other []byte, text string) []byte {
	for mark, enc := range marked {
		if bytes.HasPrefix(other, []byte(mark)) {
			data, _ := enc.NewEncoder().Bytes([]byte(text))
			return data
		}
	}
	return []byte(text)
}
