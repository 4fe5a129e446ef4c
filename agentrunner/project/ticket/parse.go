package ticket

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"operator/agentrunner/textfile"
)

const (
	stampLayout     = "20060102-1504"
	defaultPriority = 2
	maxTitleRunes   = 120
)

var (
	types = map[string]string{
		"FEAT": "FEAT", "FEATURE": "FEAT", "FIX": "FIX", "BUG": "FIX", "TASK": "TASK",
		"INV": "INV", "INVESTIGATION": "INV", "SPIKE": "SPIKE",
	}
	priorities = []string{"critical", "high", "medium", "low"}

	stampedName  = regexp.MustCompile(`^(\d{8})[-_ ](\d{4})[-_ ]([A-Za-z]+(?:$|[-_ ]))?`)
	priorityForm = regexp.MustCompile(`^(?:p?([0-3]))?[\s\p{Pd}_:(]*(critical|high|medium|low)?\)?$`)
	headingLine  = regexp.MustCompile(`^#+\s*|\s+#+$`)
	colourCode   = regexp.MustCompile(`\x1b\[[\d;]*m`) // pasted along with a terminal's output
)

// parse reads all that a ticket's name and bytes say.
func parse(name string, data []byte) Ticket {
	stem := norm.NFC.String(strings.ToValidUTF8(strings.TrimSuffix(name, path.Ext(name)), "\uFFFD"))
	t := Ticket{Name: name, ID: stem, Type: hintedType(stem), Title: stem, Priority: defaultPriority}
	var stampedType string
	if match := stampedName.FindStringSubmatch(stem); match != nil {
		t.Created, _ = time.ParseInLocation(stampLayout, match[1]+"-"+match[2], time.Local)
		stampedType = types[strings.ToUpper(strings.TrimRight(match[3], "-_ "))]
		t.Type = cmp.Or(stampedType, t.Type)
	}

	text := textfile.Decode(data)
	if err := textfile.Check(text); err != nil {
		t.Problem = err.Error()
		return t
	}
	t.Text = plain(text)
	front, body, err := splitFrontMatter(t.Text)
	id, title := front.ID.value(), front.Title.value()
	t.ID, t.Budget = cmp.Or(id, t.ID), front.Budget.value()
	t.Type = cmp.Or(stampedType, types[strings.ToUpper(strings.TrimSpace(front.Type.value()))], hintedType(id, stem))
	t.Title = shorten(cmp.Or(title, firstLine(body), t.Title), maxTitleRunes)
	// The name has the minute, in whichever zone it was written, and the front matter the moment in it.
	if made, ok := front.made(); ok && !t.Created.IsZero() {
		t.Created = t.Created.Add(made.Sub(made.Truncate(time.Minute)))
	}
	if err == nil {
		t.Priority, err = parsePriority(front.Priority.value())
	}
	if err == nil {
		t.DependsOn, err = front.DependsOn.names()
	}
	if err != nil {
		t.Problem = err.Error()
	} else if strings.TrimSpace(body) == "" && title == "" {
		t.Problem = "it has no text; describe the work in it"
	}
	return t
}

func plain(text string) string { return strings.TrimSpace(textfile.PlainLines(text)) }

// hintedType is the type that ids and names such as SPIKE-9 and INV-001-slow-login
// give. If they disagree a paired one wins, since the others run unattended.
func hintedType(labels ...string) (kind string) {
	for _, label := range labels {
		if hint := typeIn(label); kind == "" || paired(hint) && !paired(kind) {
			kind = hint
		}
	}
	return cmp.Or(kind, "TASK")
}

// typeIn finds a type that is a label's first word, numbers aside, or a later one in capitals.
func typeIn(label string) string {
	words := slices.DeleteFunc(notWord.Split(label, -1), func(word string) bool { return word == "" || '0' <= word[0] && word[0] <= '9' })
	for i, word := range words {
		if i == 0 {
			word = strings.ToUpper(word)
		}
		if kind := types[strings.TrimRight(word, "0123456789")]; kind != "" {
			return kind
		}
	}
	return ""
}

func paired(kind string) bool { return kind == "INV" || kind == "SPIKE" }

// parsePriority takes P1-high, P1, 1 or high, in any case.
func parsePriority(text string) (int, error) {
	match := priorityForm.FindStringSubmatch(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	if match != nil {
		byWord := slices.Index(priorities, match[2])
		switch {
		case match[1] == "" && byWord < 0:
			return defaultPriority, nil
		case match[1] == "":
			return byWord, nil
		case byWord < 0 || byWord == int(match[1][0]-'0'):
			return int(match[1][0] - '0'), nil
		}
	}
	return defaultPriority, fmt.Errorf("priority %q is not one of P0-critical, P1-high, P2-medium and P3-low", shorten(text, 40))
}

// firstLine is the heading that a ticket opens with, or else its opening words.
func firstLine(body string) string {
	for line := range strings.Lines(body) {
		if line = strings.TrimSpace(colourCode.ReplaceAllString(line, "")); strings.Trim(line, "#-=*_` ") != "" && !strings.HasPrefix(line, "<!--") {
			return headingLine.ReplaceAllString(line, "")
		}
	}
	return ""
}

func shorten(text string, limit int) string {
	runes := []rune(norm.NFC.String(strings.Join(strings.Fields(text), " ")))
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return string(runes)
}
