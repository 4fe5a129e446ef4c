package text

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"operator/agentrunner/driver"
)

const (
	// quiet is how long output must pause before the screen is judged.
	quiet = 300 * time.Millisecond
	// settled is how long an idle screen must last to end the turn.
	settled = time.Second
	// startLimit bounds the wait for a tool to show that it takes input.
	startLimit = 30 * time.Second
	// silentStart is the wait for a tool that has no idle pattern and prints nothing.
	silentStart = 2 * time.Second

	recentLines = 5
	recentBytes = 8 << 10
	// maxTypedLine is the longest line that a Linux terminal passes on whole to a program without a line editor.
	maxTypedLine = 4095
)

// screen is the last of a terminal's output.
type screen struct {
	text string
}

func (s *screen) write(text string) {
	s.text += text
	s.text = s.text[max(0, len(s.text)-recentBytes):]
}

// lines returns the last lines that are not blank, each as it was last drawn.
func (s *screen) lines() []string {
	var lines []string
	for line := range strings.SplitSeq(s.text, "\n") {
		if line = line[strings.LastIndexByte(line, '\r')+1:]; strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-recentLines):]
}

func (d textDriver) idle(s *screen) bool {
	lines := s.lines()
	shows := func(re *regexp.Regexp) bool {
		return slices.ContainsFunc(lines, func(line string) bool {
			return re.MatchString(line) || re.MatchString(strings.TrimSpace(line))
		})
	}
	return slices.ContainsFunc(d.tool.Idle, shows) && !slices.ContainsFunc(d.tool.Activity, shows)
}

// converse runs an interactive tool: it waits for the tool to take input,
// pastes the prompt, and ends when the tool exits or is idle again.
func (d textDriver) converse(p driver.Process, prompt string, out *reply) error {
	output := chunks(p)
	var typing sync.WaitGroup
	defer func() {
		// What a tool prints as it is closed is no part of the answer.
		typing.Go(func() { _ = p.Close() })
		for range output {
		}
		typing.Wait()
	}()

	filter := stripper{keepReturns: true}
	var recent screen
	show := func(text string) { out.write(strings.ReplaceAll(text, "\r", "\n")) }
	if err := d.awaitInput(p, output, &filter, &recent); err != nil {
		// The greeting is left out of a reply, but here it may hold the cause.
		show(recent.text)
		return err
	}
	keys, err := pasteKeys(prompt, filter.bracketedPaste)
	if err != nil {
		return err
	}
	var entered atomic.Bool
	// Unmarked, each newline in the prompt is already an Enter.
	entered.Store(!filter.bracketedPaste && strings.Contains(keys, "\n"))
	typing.Go(func() {
		_, _ = io.WriteString(p, keys)
		// Programs take an Enter that arrives with a paste for part of it.
		time.Sleep(quiet)
		entered.Store(true)
		_, _ = io.WriteString(p, "\r")
	})

	recent = screen{}
	var pause <-chan time.Time
	for {
		select {
		case chunk, open := <-output:
			if !open {
				return p.Wait()
			}
			// Until Enter, the terminal only echoes the prompt.
			if text := filter.strip(chunk); text != "" && entered.Load() {
				recent.write(text)
				show(text)
				pause = time.After(settled)
			}
		case <-pause:
			if d.idle(&recent) {
				return nil
			}
		}
	}
}

// awaitInput returns once the tool shows an idle pattern or, if it has none,
// pauses. A prompt pasted earlier could answer some question of the tool's own.
func (d textDriver) awaitInput(p driver.Process, output <-chan []byte, filter *stripper, recent *screen) error {
	pause, limit := time.After(silentStart), time.After(startLimit)
	for {
		select {
		case chunk, open := <-output:
			if !open {
				return errors.Join(errors.New("it exited before taking the prompt"), p.Wait())
			}
			if text := filter.strip(chunk); text != "" {
				recent.write(text)
				pause = time.After(quiet)
			}
		case <-pause:
			if len(d.tool.Idle) == 0 || d.idle(recent) {
				return nil
			}
		case <-limit:
			return fmt.Errorf("it was not ready for the prompt within %v; run it once in a terminal to answer its questions, and check idle_patterns", startLimit)
		}
	}
}

// pasteKeys drops the prompt's control characters, which would act as keys or end the paste.
func pasteKeys(prompt string, bracketed bool) (string, error) {
	keys := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, strings.TrimRight(prompt, "\r\n"))
	if bracketed {
		return "\x1b[200~" + keys + "\x1b[201~", nil
	}
	for line := range strings.SplitSeq(keys, "\n") {
		if len(line) > maxTypedLine {
			return "", fmt.Errorf("its terminal would cut a line of the prompt at %d bytes; break the line, or set prompt_via to file or stdin", maxTypedLine)
		}
	}
	return keys, nil
}
