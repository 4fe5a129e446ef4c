package follow

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// desk puts pending requests before the person, one at a time. They are in the
// inbox too, and the first decision wins. With no terminal, it says how to decide.
type desk struct {
	*Console
	keyboard *term.Keyboard
	shown    map[string]bool

	// The card that is open, if done is not nil.
	openID string
	cancel context.CancelFunc
	done   chan struct{}
}

func (c *Console) newDesk() *desk {
	d := &desk{Console: c, shown: map[string]bool{}}
	if c.Stderr.Terminal {
		d.keyboard = term.OpenKeyboard()
	}
	return d
}

// answered is ready when the open card has had its answer.
func (d *desk) answered() <-chan struct{} { return d.done }

// busyWith reports whether a card is open for one of the pending requests, and closes any other.
func (d *desk) busyWith(pending []store.Request) bool {
	select {
	case <-d.done:
	default:
		if d.done != nil && slices.ContainsFunc(pending, func(r store.Request) bool { return r.ID == d.openID }) {
			return true
		}
	}
	d.close()
	return false
}

// close closes the open card, if there is one.
func (d *desk) close() {
	if d.done != nil {
		d.cancel()
		<-d.done
		d.Stderr.EndLine()
		d.done = nil
	}
}

func (d *desk) present(pending []store.Request) {
	for _, req := range pending {
		if d.shown[req.ID] {
			continue
		}
		d.shown[req.ID] = true
		if !d.keyboard.Available() {
			d.showCard(req)
			d.sayHowToDecide(req)
			continue
		}
		// What was typed before this card appeared is no answer to it.
		d.keyboard.Discard()
		d.showCard(req)
		ctx, cancel := context.WithCancel(context.WithoutCancel(d.Signals.Second))
		d.openID, d.cancel, d.done = req.ID, cancel, make(chan struct{})
		go func() {
			defer close(d.done)
			d.ask(ctx, req)
		}()
		return
	}
}

func (d *desk) showCard(req store.Request) {
	d.aside(term.Plain, "")
	term.PrintCard(d.Stderr, req)
}

func (d *desk) sayHowToDecide(req store.Request) {
	d.Stderr.Line(term.Plain, "%s", d.HowToDecide(req))
}

func (d *desk) ask(ctx context.Context, req store.Request) {
	for ctx.Err() == nil {
		decision, err := d.readDecision(ctx, req.Ask)
		if err != nil {
			if ctx.Err() == nil { // the terminal has no more to give
				d.sayHowToDecide(req)
			}
			return
		}
		decision.By = "terminal"
		if _, err = d.Store.Decide(ctx, req.ID, decision); err == nil || ctx.Err() != nil {
			return
		}
		d.Stderr.Line(term.Red, "%v", err)
		if store.CodeOf(err) == store.Conflict {
			return
		}
	}
}

func (d *desk) readDecision(ctx context.Context, ask transcript.Ask) (store.Decision, error) {
	if ask.Kind == transcript.AskQuestion {
		return d.readAnswers(ctx, ask.Questions)
	}
	for {
		if len(ask.Rules) > 0 {
			d.Stderr.Line(term.Faint, "r allows and keeps the rule for this run, p for this project. Another rule may follow either.")
		}
		line, err := d.prompt(ctx, "Allow? y, n, or n and a reason: ")
		if decision, understood := parseDecision(line); understood || err != nil {
			return decision, err
		}
	}
}

// parseDecision allows only on a bare yes: "yes, but not the tests" is no leave to go ahead.
func parseDecision(line string) (decision store.Decision, understood bool) {
	word, reason, _ := strings.Cut(line, " ")
	switch strings.ToLower(strings.TrimRight(word, ",:.")) {
	case "y", "yes":
		return store.Decision{Allow: reason == ""}, reason == ""
	case "r":
		return store.Decision{Allow: true, Remember: store.ForRun, Rule: reason}, true
	case "p":
		return store.Decision{Allow: true, Remember: store.ForProject, Rule: reason}, true
	case "n", "no":
		return store.Decision{Reason: reason}, true
	}
	return decision, false
}

func (d *desk) readAnswers(ctx context.Context, questions []transcript.Question) (store.Decision, error) {
	decision := store.Decision{Allow: true}
	for len(decision.Answers) < len(questions) {
		i := len(decision.Answers)
		line, err := d.prompt(ctx, fmt.Sprintf("Answer %d (a number, your own words, or - to decline): ", i+1))
		if err != nil || line == "-" {
			return store.Decision{}, err
		}
		if line != "" {
			decision.Answers = append(decision.Answers, Chosen(questions[i], line))
		}
	}
	return decision, nil
}

// Chosen turns the numbers of options into their labels, and leaves any other answer as it is.
func Chosen(q transcript.Question, answer string) string {
	if slices.ContainsFunc(q.Options, func(o transcript.Option) bool { return o.Label == answer }) {
		return answer
	}
	var labels []string
	for field := range strings.FieldsFuncSeq(answer, func(r rune) bool { return r == ',' || r == ' ' }) {
		n, err := strconv.Atoi(field)
		if err != nil || n < 1 || n > len(q.Options) || labels != nil && !q.Multiple {
			return answer
		}
		labels = append(labels, q.Options[n-1].Label)
	}
	return strings.Join(labels, ", ")
}

func (d *desk) prompt(ctx context.Context, text string) (string, error) {
	d.Stderr.Print(term.Bold, text)
	line, err := d.keyboard.ReadLine(ctx)
	d.Stderr.SetMidLine(err != nil) // the terminal has echoed the line's end
	return strings.TrimSpace(line), err
}
