package plan

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"operator/store/transcript"
)

const (
	planLine = "Plan this work as a graph of ops."
	// SynthesisTask stands for the synthesis's prompt until its turn starts.
	SynthesisTask  = "Merge these results into one answer."
	correctionLine = "Correct your last answer."

	planGuide = `You are only planning: look around if you need to, and change nothing. Each op goes to a separate agent,
which gets the goal, its own task and the results of the ops that it depends on. Make the plan as wide as the work
allows: add a dependency only where an op needs another's result or would edit the same files. Use at most %d ops.
Plan no op that only sums up, because the results are merged at the end.

Answer with JSON alone, in this form:
{"ops":[{"id":"short-name","task":"what to do and what to report","depends_on":[],"inherit_context":false}]}
An id is lower-case letters, digits, _ and -. Set inherit_context when an op should go on from the whole conversation
of its first dependency. Give an op "check":true only if the project's check must pass before others build on it;
such an op runs alone.`
)

// Brief is what every turn of a flow is told.
type Brief struct {
	Goal string
	// Messages are what the supervisor has added since the flow began.
	Messages []string
}

// Result is what came of an op. Without Done, Status and Text say why it has none.
type Result struct {
	Op     string
	Done   bool
	Status string
	Text   string
	// Size is that of the whole result, of which Text may be only the start.
	Size int
}

const (
	// maxQuoted is how much of other turns' work one prompt holds: about a third of what a model takes.
	maxQuoted = 256 << 10
	// Excerpt is how many characters are quoted of a result that goes by file, and of a reason.
	Excerpt = 300
)

// TooLong returns the ops whose results go by file: the longest, until the rest fit in a prompt.
func TooLong(results []Result) (ops []string) {
	room := maxQuoted
	for _, r := range slices.SortedStableFunc(slices.Values(results), func(a, b Result) int { return a.Size - b.Size }) {
		if room -= r.Size; room < 0 && r.Size > Excerpt*utf8.UTFMax {
			ops = append(ops, r.Op)
		}
	}
	return ops
}

// FileList ends a prompt whose results are partly in files.
func FileList(paths []string) string {
	return "\n\nThese files hold the results that are cut short above. Read them, in parts if need be:\n" + strings.Join(paths, "\n")
}

// PlanPrompt asks for a plan of at most maxOps ops, which may name any of tools.
func (b Brief) PlanPrompt(maxOps int, tools []string) string {
	parts := []string{b.goal(), fmt.Sprintf(planGuide, maxOps)}
	if len(tools) > 1 {
		parts = append(parts, `Only if the goal asks for a certain agent, give an op "tool", one of: `+strings.Join(tools, ", ")+".")
	}
	return b.prompt(planLine, parts)
}

// OpPrompt gives an op its task and the results that it depends on. again says that it was started before.
func (b Brief) OpPrompt(op Op, results []Result, again bool) string {
	parts := withResults(results, "The task above is your part of a larger goal; other agents do the rest. "+
		"Your last message is your result, and all that they will see of your work.", b.goal())
	if again {
		parts = append(parts, "An earlier attempt at this task did not finish. Check what it already did before you repeat any of it.")
	}
	if len(op.Schema) > 0 {
		parts = append(parts, SchemaGuide(string(op.Schema)))
	}
	return b.prompt(op.Task, parts)
}

// SynthesisPrompt asks for one answer from the results of all ops.
func (b Brief) SynthesisPrompt(results []Result) string {
	return b.prompt(SynthesisTask, withResults(results, "Several agents worked on this goal. Write the final answer to it from their results, in Markdown. "+
		"Say plainly what was not done. Change nothing.", b.goal()))
}

// CorrectionPrompt asks again for an answer that broke its schema. It stands by
// itself, since a tool without sessions remembers nothing.
func CorrectionPrompt(violations, answer, schema string) string {
	if len(answer) > maxQuoted {
		answer = strings.ToValidUTF8(answer[:maxQuoted], "") + "\n[the rest is left out]"
	}
	return correctionLine + transcript.ContextRule + "It could not be used:\n" + violations + "\n\n<answer>\n" + answer + "\n</answer>\n\n" + SchemaGuide(schema)
}

func (b Brief) goal() string { return "<goal>\n" + b.Goal + "\n</goal>" }

func (b Brief) prompt(head string, parts []string) string {
	for _, message := range b.Messages {
		parts = append(parts, "The person who supervises this flow adds:\n"+message)
	}
	return head + transcript.ContextRule + strings.Join(parts, "\n\n")
}

func withResults(results []Result, parts ...string) []string {
	for _, r := range results {
		switch {
		case r.Done && len(r.Text) < r.Size:
			parts = append(parts, fmt.Sprintf("<result op=%q>\n%s\n[cut short: all %d KiB are in a file]\n</result>", r.Op, r.Text, r.Size>>10))
		case r.Done:
			parts = append(parts, fmt.Sprintf("<result op=%q>\n%s\n</result>", r.Op, r.Text))
		default:
			parts = append(parts, fmt.Sprintf("Op %s has no result (%s). %s", r.Op, r.Status, r.Text))
		}
	}
	return parts
}

// SchemaGuide asks for an answer that satisfies a schema.
func SchemaGuide(schema string) string {
	return "Your last message must be JSON alone, valid under this JSON Schema:\n" + schema
}
