package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"
)

// maxText bounds the file that a diff shows and the output kept of a command.
const maxText = 4 << 20

// The protocol sends a command's whole output each time, so only its beginning is shown live.
const (
	maxLive       = 16 << 10
	maxLiveWrites = 200
)

func (t *turn) write(ctx context.Context, name, text string) error {
	path := filepath.Clean(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.session.dir, path)
	}
	text += "\n"
	diff := acp.ToolDiffContent(path, text)
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= maxText {
		if old, err := os.ReadFile(path); err == nil {
			diff = acp.ToolDiffContent(path, text, string(old))
		}
	}
	call := acp.StartToolCall(acp.ToolCallId(t.nextID()), name, acp.WithStartName("write"),
		acp.WithStartKind(acp.ToolKindEdit), acp.WithStartContent([]acp.ToolCallContent{diff}))
	return t.use(ctx, call, "Wrote the file.", func() (string, error) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return "", err
		}
		return "", os.WriteFile(path, []byte(text), 0o666)
	})
}

func (t *turn) run(ctx context.Context, command string) error {
	call := acp.StartToolCall(acp.ToolCallId(t.nextID()), command, acp.WithStartName("run"),
		acp.WithStartKind(acp.ToolKindExecute), acp.WithStartRawInput(map[string]string{"command": command}))
	return t.use(ctx, call, "Ran the command.", func() (string, error) {
		output := boundedOutput{show: func(text string) {
			t.progress(ctx, call.ToolCall.ToolCallId, acp.ToolCallStatusInProgress, text)
		}}
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
		cmd.Dir, cmd.Stdout, cmd.Stderr = t.session.dir, &output, &output
		// A child left in the background would otherwise hold the output open.
		cmd.WaitDelay = 100 * time.Millisecond
		err := cmd.Run()
		if cmd.ProcessState != nil && cmd.ProcessState.Success() {
			err = nil
		}
		return output.String(), err
	})
}

// use announces a tool call, asks for it, does it if allowed, and says how it went.
func (t *turn) use(ctx context.Context, call acp.SessionUpdate, done string, do func() (string, error)) error {
	id := call.ToolCall.ToolCallId
	t.update(ctx, call)
	answer, err := acp.SendRequest[acp.RequestPermissionResponse](t.server.conn, ctx, acp.ClientMethodSessionRequestPermission,
		acp.RequestPermissionRequest{
			SessionId: t.session.id,
			ToolCall:  acp.ToolCallUpdate{ToolCallId: id},
			Options: []acp.PermissionOption{
				{OptionId: "allow", Name: "Allow", Kind: acp.PermissionOptionKindAllowOnce},
				{OptionId: "deny", Name: "Deny", Kind: acp.PermissionOptionKindRejectOnce},
			},
		})
	if err != nil {
		return err
	}
	if selected := answer.Outcome.Selected; selected == nil || selected.OptionId != "allow" {
		var reason string
		_ = json.Unmarshal(answer.Meta[DenyReason], &reason)
		text := strings.TrimSpace("That was not allowed. " + reason)
		t.progress(ctx, id, acp.ToolCallStatusFailed, text)
		return t.say(ctx, text)
	}
	output, err := do()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		t.progress(ctx, id, acp.ToolCallStatusFailed, output+err.Error())
		return t.say(ctx, "That failed: "+err.Error())
	}
	t.progress(ctx, id, acp.ToolCallStatusCompleted, output)
	return t.say(ctx, done)
}

func (t *turn) progress(ctx context.Context, id acp.ToolCallId, status acp.ToolCallStatus, output string) {
	t.update(ctx, acp.UpdateToolCall(id, acp.WithUpdateStatus(status),
		acp.WithUpdateContent([]acp.ToolCallContent{acp.ToolContent(acp.TextBlock(output))})))
}

// boundedOutput keeps the first maxText bytes and counts the rest.
type boundedOutput struct {
	kept    []byte
	dropped int
	// show is given all of the output so far, while that is short.
	show   func(string)
	writes int
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	n := min(len(p), maxText-len(b.kept))
	b.kept = append(b.kept, p[:n]...)
	b.dropped += len(p) - n
	if b.writes++; len(b.kept) <= maxLive && b.writes <= maxLiveWrites {
		b.show(string(b.kept))
	}
	return len(p), nil
}

func (b *boundedOutput) String() string {
	if b.dropped > 0 {
		return fmt.Sprintf("%s\n[%d more bytes were not kept]\n", b.kept, b.dropped)
	}
	return string(b.kept)
}
