package transcript

import (
	"fmt"
	"strings"
)

// Markdown writes items as a document, for people and for agents that take over a conversation.
// A follow-up that was never sent is no part of it.
func Markdown(items []Item) string { return markdown(Nest(items)) }

func markdown(nodes []*Node) string {
	var doc strings.Builder
	for _, item := range nodes {
		if item.Unsent {
			continue
		}
		switch item.Type {
		case EventPrompt:
			switch item.Role {
			case RoleOwn, RoleCheck:
				fmt.Fprintf(&doc, "## Agent\n\n> %s\n\n", item.Text)
			case RoleTerminal:
				fmt.Fprintf(&doc, "## User, in a terminal\n\n%s\n\n## Agent\n\n", item.Text)
			default:
				speaker := "User"
				if item.FixRound > 0 {
					speaker = "Operator"
				}
				fmt.Fprintf(&doc, "## %s\n\n%s\n\n", speaker, item.Text)
				for _, file := range item.Attachments {
					fmt.Fprintf(&doc, "> Attached: %s\n\n", file.Name)
				}
				doc.WriteString("## Agent\n\n")
			}
		case EventMessage, EventOpening:
			if !item.Thinking {
				fmt.Fprintf(&doc, "%s%s%s\n\n", item.Text, strings.Join(item.Blocks, ""), item.Tail)
			}
		case EventCall, EventResult:
			fmt.Fprintf(&doc, "**%s**\n\n", item.Call.Verb())
			doc.WriteString(markdown(item.Decisions))
			for _, part := range [][2]string{{"", item.Call.Target}, {"diff", item.Call.Diff}, {"", item.Call.Input}, {"text", item.Text + item.Tail}} {
				if part[1] != "" {
					fence := "```"
					for strings.Contains(part[1], fence) {
						fence += fence
					}
					fmt.Fprintf(&doc, "%s%s\n%s\n%[1]s\n\n", fence, part[0], strings.TrimRight(part[1], "\n"))
				}
			}
			if steps := strings.TrimSpace(markdown(item.Steps)); steps != "" {
				fmt.Fprintf(&doc, "> Its subagent:\n>\n> %s\n\n", strings.ReplaceAll(steps, "\n", "\n> "))
			}
		case EventUnknown:
			fmt.Fprintf(&doc, "> Unknown message: %s\n\n", item.Kind)
		case EventRequest:
			r := item.Request
			fmt.Fprintf(&doc, "> Request %s: %s\n\n", r.State, strings.TrimSpace(r.Summary+" "+Headline(r.Reason+strings.Join(r.Answers, "; "), 2000)))
		case EventNotice:
			if item.Warning {
				fmt.Fprintf(&doc, "> **Warning:** %s\n\n", Headline(item.Text, 2000))
				break
			}
			fmt.Fprintf(&doc, "> %s\n\n", Headline(item.Text, 2000))
		case EventEnd:
			fmt.Fprintf(&doc, "> %s\n\n", strings.TrimSpace(item.Status.Label()+". "+Headline(item.Reason, 2000)))
		}
	}
	return doc.String()
}
