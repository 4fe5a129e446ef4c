package claude

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// maxMentions is how many spellings of a prompt's @files are looked up.
const maxMentions = 200

// realPaths prints, for each path, where it leads if it exists, and a NUL.
const realPaths = `for name; do [ ! -e "$name" ] || realpath "$name" || echo /; printf '\0'; done`

var (
	typedCommand = regexp.MustCompile(`^/(\S+)`)
	typedFile    = regexp.MustCompile(`\B@(?:"([^"]+)"|([^\s\pZ\x{feff}]+))`)
	lastWord     = regexp.MustCompile(`\W+$`)
)

// compose makes the line for a message.
func (s *session) compose(ctx context.Context, in driver.Input) (line userLine, err error) {
	line = userLine{Type: "user", Message: userMessage{Role: "user"}, ClientComposed: true}
	if in.Expand {
		in.Text = strings.TrimSpace(in.Text)
		expands, err := s.mayExpand(ctx, in)
		if err != nil {
			return line, err
		}
		line.ClientComposed = !expands
	}
	for _, attachment := range in.Attachments {
		if image := attachment.Image; image != nil {
			line.Message.Content = append(line.Message.Content, part{Type: "image", Source: &source{"base64", image.MediaType, image.Data}})
		}
	}
	// The CLI takes the last part for what was typed.
	line.Message.Content = append(line.Message.Content, part{Type: "text", Text: in.Text})
	return line, nil
}

// mayExpand reports whether the CLI can be left to act on a message's /command and @files.
func (s *session) mayExpand(ctx context.Context, in driver.Input) (bool, error) {
	asWords := func(why string) (bool, error) {
		s.host.Emit(driver.Notice{Text: why + ", so the message goes to the model as plain words."})
		return false, nil
	}
	typed := typedCommand.FindStringSubmatch(in.Text)
	if typed != nil {
		if in.Steer { // the CLI runs a command only at the start of a turn
			return false, driver.ErrNotSteered
		}
		offer, err := s.offered(ctx)
		if err != nil {
			return false, err
		}
		named := slices.DeleteFunc(slices.Clone(offer.Commands), func(c command) bool { return c.Name != typed[1] && !slices.Contains(c.Aliases, typed[1]) })
		if len(named) == 0 {
			return asWords(typed[0] + " is not one of the agent's commands here")
		}
		if slices.ContainsFunc(named, func(c command) bool { return !c.passes() }) {
			return false, fmt.Errorf("%s works only in %s's own terminal; type / to see the commands that work here", typed[0], s.spec.Tool)
		}
	}
	problem, err := s.checkMentions(ctx, in.Text)
	switch {
	case problem == "" || err != nil:
		return err == nil, err
	case typed != nil:
		return false, fmt.Errorf("%s; name it without the @, so that the agent asks to read it", problem)
	}
	return asWords(problem)
}

// checkMentions says why the CLI must not include a text's @files, if so. It heeds deny rules, but reads any other file unasked.
func (s *session) checkMentions(ctx context.Context, text string) (problem string, err error) {
	var names []string
	for _, match := range typedFile.FindAllStringSubmatch(text, maxMentions+1) {
		whole := match[1] + match[2]
		name, _, _ := strings.Cut(whole, "#")
		for _, spelling := range slices.Compact([]string{whole, lastWord.ReplaceAllString(whole, ""), name, lastWord.ReplaceAllString(name, "")}) {
			if spelling = strings.TrimSpace(spelling); spelling != "" && len(spelling) < 4096 {
				names = append(names, s.guide.place(ctx, spelling))
			}
		}
	}
	if len(names) == 0 {
		return "", nil
	} else if len(names) > maxMentions {
		return "There are too many @files to check", nil
	}
	found, err := shell(ctx, s.host, realPaths, names...)
	reals := strings.Split(found, "\x00")
	if err != nil || len(reals) != len(names)+1 {
		return "The @files could not be checked", ctx.Err()
	}
	for i, name := range names {
		if real := strings.TrimSuffix(reals[i], "\n"); real != "" && !s.spec.Workspace.Holds(real) {
			return "The @file " + name + " is outside the project", nil
		}
	}
	if s.spec.Workspace.Trusted {
		return "", nil
	}
	return "", s.follow(ctx, names)
}

// offered waits for what the CLI can do.
func (s *session) offered(ctx context.Context) (offer, error) {
	_, err := wire.Await(ctx, s.conn, s.ready)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offer, err
}
