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
	correctionPattern = regexp.MustCompile(`(?m)^correction: (.*)$`)
)

// flowAnswer answers the prompts that a flow composes, known by their first line.
func flowAnswer(firstLine, context string, past History) (string, bool) {
	switch firstLine {
	case "Plan this work as a graph of ops.":
		return plan(context), true
	case "Correct your last answer.":
		return correction(past), true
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

func synthesis(context string) string {
	var summary strings.Builder
	summary.WriteString("## Summary\n")
	for _, match := range resultPattern.FindAllStringSubmatch(context, -1) {
		fmt.Fprintf(&summary, "\n### %s\n\n%s\n", match[1], strings.TrimSpace(match[2]))
	}
	return summary.String()
}
