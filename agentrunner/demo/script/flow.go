package script

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	goalPattern       = regexp.MustCompile(`(?ms)^<goal>\n(.*?)\n</goal>$`)
	limitPattern      = regexp.MustCompile(`at most (\d+) ops?`)
	resultPattern     = regexp.MustCompile(`(?s)<result op="([^"]*)">(.*?)</result>`)
	addedPattern      = regexp.MustCompile(`<diff path=(".*") status=.*\n(?:[^<].*\n)*?(\d+) \+`)
	correctionPattern = regexp.MustCompile(`(?m)^correction: (.*)$`)
)

// flowAnswer answers the prompts that a flow or a review composes, known by their first line.
func flowAnswer(lines []string, context string, past History) (string, bool) {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == "" })
	if len(lines) == 0 {
		return "", false
	}
	switch strings.TrimSpace(lines[0]) {
	case "Plan this work as a graph of ops.":
		return plan(context), true
	case "Correct your last answer.":
		return correction(past), true
	case "Review these changes.":
		return review(context), len(lines) == 1
	case "Merge these results into one answer.":
		return synthesis(context), true
	}
	return "", false
}

type op struct {
	ID             string   `json:"id"`
	Task           string   `json:"task"`
	DependsOn      []string `json:"depends_on"`
	InheritContext bool     `json:"inherit_context"`
}

// diamond is in dependency order, so each of its prefixes is a valid plan.
var diamond = []op{
	{"survey", "slow: 1\nReply with exactly: The survey found two areas to check.", []string{}, false},
	{"check-code", "slow: 2\nReply with exactly: The scripted check of the code is done.", []string{"survey"}, false},
	{"check-docs", "slow: 1.5\nReply with exactly: The scripted check of the docs is done.", []string{"survey"}, false},
	{"report", "slow: 1\nReply with exactly: Both checks have reported.", []string{"check-code", "check-docs"}, false},
}

func plan(context string) string {
	if match := goalPattern.FindStringSubmatch(context); match != nil {
		if goal := strings.TrimSpace(match[1]); strings.HasPrefix(goal, "{") {
			return goal
		}
	}
	ops := diamond
	if match := limitPattern.FindStringSubmatch(goalPattern.ReplaceAllString(context, "")); match != nil {
		if limit, err := strconv.Atoi(match[1]); err == nil {
			ops = ops[:min(limit, len(ops))]
		}
	}
	answer, _ := json.Marshal(map[string][]op{"ops": ops})
	return string(answer)
}

func correction(past History) string {
	for _, prompt := range slices.Backward(past.Prompts) {
		if match := correctionPattern.FindStringSubmatch(prompt); match != nil {
			return strings.TrimSpace(match[1])
		}
	}
	return past.Answer
}

// review has one finding for each file, on its first new line.
func review(context string) string {
	findings := []json.RawMessage{}
	for _, match := range addedPattern.FindAllStringSubmatch(context, -1) {
		if path, err := strconv.Unquote(match[1]); err == nil {
			name, _ := json.Marshal(path)
			findings = append(findings, fmt.Appendf(nil, `{"path":%s,"line":%s,"text":"A scripted finding: is this line tested?"}`, name, match[2]))
		}
	}
	list, _ := json.Marshal(findings)
	return `{"summary":"A scripted review, which remarks on each file's first new line.","findings":` + string(list) + "}"
}

func synthesis(context string) string {
	var summary strings.Builder
	summary.WriteString("## Summary\n")
	for _, match := range resultPattern.FindAllStringSubmatch(context, -1) {
		fmt.Fprintf(&summary, "\n### %s\n\n%s\n", match[1], strings.TrimSpace(match[2]))
	}
	return summary.String()
}
