package claude

import (
	"context"
	"io"
	"regexp"
	"strings"

	"operator/agentrunner/driver"
)

// stub is what the model gets in place of a long output, with the file that has all of it.
var stub = regexp.MustCompile(`\A<persisted-output>\n[^\n]* saved to: (/[^\n]*/([\w-]+)/tool-results/[\w.-]+)\n`)

// readEnds prints a file, without its middle if that is large.
const readEnds = `if [ "$(wc -c <"$1")" -le 8000000 ]; then cat "$1"; else head -c 4000000 "$1"; printf '\n[...]\n'; tail -c 4000000 "$1"; fi`

func (s *session) toolResult(ctx context.Context, result block) driver.ToolResult {
	out := driver.ToolResult{ID: result.ToolUseID, Failed: result.IsError}
	var rest blocks
	for _, part := range result.Content {
		if part.Type == "image" && part.Source != nil && len(part.Source.Data) > 0 {
			out.Images = append(out.Images, driver.Image{MediaType: part.Source.MediaType, Data: part.Source.Data})
		} else {
			rest = append(rest, part)
		}
	}
	out.Output = rest.text()
	switch match := stub.FindStringSubmatch(out.Output); {
	// A command could print a stub too, so only the session's own files count.
	case match != nil && match[2] == s.id:
		if whole, err := shell(ctx, s.host, readEnds, match[1]); err == nil {
			out.Output = whole
		}
	// The CLI words these for the model, at length.
	case strings.HasPrefix(out.Output, "The user doesn't want to proceed") && s.stopping():
		out.Output = "Stopped."
	case s.tasks.startedBy(result.ToolUseID) && !out.Failed:
		out.Output = "It goes on in the background."
	}
	return out
}

// shell returns the output of a script of Operator's own, run on the host where the agent is.
func shell(ctx context.Context, host driver.Host, script string, args ...string) (string, error) {
	process, err := host.Start(ctx, driver.Command{Script: "run() { " + script + "; }; run", Args: args, Beside: true})
	if err != nil {
		return "", err
	}
	defer process.Close()
	output, err := io.ReadAll(process)
	if err != nil {
		return "", err
	}
	return string(output), process.Wait()
}
