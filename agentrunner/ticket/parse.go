package ticket

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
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
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// parse reads all that a ticket's name and bytes say.
func parse(name string, data []byte) Ticket {
	stem := norm.NFC.String(strings.ToValidUTF8(strings.TrimSuffix(name, path.Ext(name)), "\uFFFD"))
	t := Ticket{Name: name, ID: stem, Type: "TASK", Title: stem, Priority: defaultPriority}
	var namedType string
	if match := stampedName.FindStringSubmatch(stem); match != nil {
		t.Created, _ = time.ParseInLocation(stampLayout, match[1]+"-"+match[2], time.Local)
		namedType = types[strings.ToUpper(strings.TrimRight(match[3], "-_ "))]
		t.Type = cmp.Or(namedType, t.Type)
	}

	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		t.Problem = "not UTF-8 text; save it as UTF-8"
		return t
	}
	t.Text = strings.TrimSpace(lineEnds.Replace(text))
	fields, body, err := frontMatter(t.Text)
	t.ID = cmp.Or(fields["id"].value, t.ID)
	t.Type = cmp.Or(namedType, types[strings.ToUpper(fields["type"].value)], t.Type)
	t.Title = shorten(cmp.Or(fields["title"].value, firstLine(body), t.Title), maxTitleRunes)
	if err == nil {
		t.Priority, err = parsePriority(fields["priority"].value)
	}
	if err != nil {
		t.Problem = err.Error()
	} else if strings.TrimSpace(body) == "" && fields["title"].value == "" {
		t.Problem = "it has no text; describe the work in it"
	}
	return t
}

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
