package textfile

import (
	"errors"
	"strings"
	"testing"
)

func TestEachEncodingIsReadAndWrittenBack(t *testing.T) {
	for _, saved := range []string{"é\r\n", "\xef\xbb\xbfé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\xfe\xff\x00\xe9\x00\r\x00\n"} {
		text, err := Read(strings.NewReader(saved))
		if again := EncodeLike([]byte(saved), text); text != "é\r\n" || err != nil || string(again) != saved {
			t.Errorf("%q read as %q, %v, and became %q", saved, text, err, again)
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for _, saved := range []string{"a\ncaf\xe9", "a\n\x00b\x00"} {
		if _, err := Read(strings.NewReader(saved)); err == nil || !strings.HasPrefix(err.Error(), "line 2 ") {
			t.Errorf("%q gave %v", saved, err)
		}
	}
	if _, err := Read(strings.NewReader(strings.Repeat("x", MaxBytes+1))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a large file gave %v", err)
	}
}
