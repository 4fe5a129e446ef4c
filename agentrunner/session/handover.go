package session

import (
	"context"
	"fmt"
	"path"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/plan"
	"operator/store/transcript"
)

// handOver writes the results that a flow's prompt was too short for to files
// where the agent runs, and names those in the prompt.
func (t *turn) handOver(ctx context.Context, spec *driver.Spec, in *driver.Input) error {
	if t.Turn.Role != transcript.RoleOp && t.Turn.Role != transcript.RoleSynthesis || t.Turn.Correction || t.Turn.FixRound > 0 {
		return nil
	}
	var files []string
	err := store.Persist(ctx, func() error {
		files = nil
		return t.service.store.LongResults(ctx, t.Turn, func(op, result string) error {
			file, err := t.session.TempFile(ctx, readableFolder+"result-"+op+".md", []byte(result))
			files = append(files, file)
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("cannot hand over the results of other ops as files: %w", err)
	}
	if files != nil {
		in.Text, spec.Readable = in.Text+plan.FileList(files), path.Dir(files[0])
	}
	return nil
}
