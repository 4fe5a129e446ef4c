package store

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"operator/store/transcript"

	"github.com/lib/pq"
)

// MaxPrompt is the size limit of a prompt, in bytes.
const MaxPrompt = 256 << 10

const (
	maxTitle = 200
	maxKey   = 200
)

// checkText returns what a person typed as it is stored: browsers send CRLF
// for a line break, which would make the same text differ from curl's.
func checkText(what, text string) (string, error) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	switch {
	case strings.TrimSpace(text) == "":
		return "", Refuse(Invalid, "The %s is empty.", what)
	case len(text) > MaxPrompt:
		return "", Refuse(TooLarge, "The %s is longer than the limit of 256 KiB; put the bulk in a file, and name that in a shorter one.", what)
	case !storable(text):
		return "", Refuse(Invalid, "The %s is not UTF-8 text, or has a NUL in it.", what)
	}
	return text, nil
}

// checkLine refuses a one-line field that is too long or has control characters.
func checkLine(what, text string, limit int) error {
	if utf8.RuneCountInString(text) > limit {
		return Refuse(Invalid, "The %s is longer than the limit of %d characters.", what, limit)
	}
	if !storable(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return Refuse(Invalid, "The %s must be one line of UTF-8 text.", what)
	}
	return nil
}

func storable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0)
}

// clean makes any bytes fit a text column.
var clean = transcript.Clean

// texts is a text[] argument that is never NULL.
func texts(values []string) pq.StringArray {
	return append(pq.StringArray{}, values...)
}
