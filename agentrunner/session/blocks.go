package session

import "bytes"

// blockSplitter finds where streaming Markdown is finished, so that a page can
// render each block once. It need not be exact: a message is rendered whole
// again when it closes.
type blockSplitter struct {
	text []byte
	// done is the end of the finished blocks, and line the start of the unfinished line.
	done, line int
	// fence is what opened the code block that the text is in.
	fence []byte
	// begun is whether the block has any text, without which a blank line ends nothing.
	begun bool
}

// add appends a piece. If that finishes any blocks, it returns them and the rest
// of the piece; otherwise the whole piece is the tail.
func (s *blockSplitter) add(piece string) (block, tail string) {
	start, end := len(s.text), s.done
	s.text = append(s.text, piece...)
	for at := start; ; at = s.line {
		length := bytes.IndexByte(s.text[at:], '\n')
		if length < 0 {
			break
		}
		line := bytes.TrimSpace(s.text[s.line : at+length])
		s.line = at + length + 1
		if s.begun = s.begun || len(line) > 0; s.begun && s.endsBlock(line) {
			end, s.begun = s.line, false
		}
	}
	if end == s.done {
		return "", piece
	}
	block, s.done = string(s.text[s.done:end]), end
	return block, piece[end-start:]
}

func (s *blockSplitter) endsBlock(line []byte) bool {
	if s.fence != nil {
		if bytes.HasPrefix(line, s.fence) && len(bytes.Trim(line, string(s.fence[:1]))) == 0 {
			s.fence = nil
		}
		return s.fence == nil
	}
	for _, mark := range []string{"`", "~"} {
		if info := bytes.TrimLeft(line, mark); len(line)-len(info) >= 3 && !bytes.Contains(info, []byte("`")) {
			s.fence = bytes.Clone(line[:len(line)-len(info)])
		}
	}
	return len(line) == 0
}
