package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) queueCommand() *cobra.Command {
	var change store.QueueChange
	var prompt string
	var send, withdraw bool
	cmd := a.runCommand("queue ID", "List a run's queued messages, change one, or send a held queue on", nil)
	cmd.Example = `  operator ctl queue run_7fx
  operator ctl queue turn_k2d --position 1 --prompt "Only the parser."
  operator ctl queue run_7fx --send`
	cmd.RunE = a.existing(func(ctx context.Context, args []string) error {
		ref, err := a.store.Resolve(ctx, args[0])
		if err != nil {
			return err
		}
		if change.RunID, change.TurnID = ref.RunID, ref.TurnID; cmd.Flags().Changed("prompt") {
			change.Prompt = &prompt
		}
		switch changes := given(cmd, "prompt", "position", "delivery"); {
		case (changes != nil || withdraw) && ref.TurnID == "":
			return usage(`name the message by its turn's id, which "operator ctl queue %s" lists`, ref.RunID)
		case withdraw:
			err = a.store.Withdraw(ctx, ref.RunID, ref.TurnID)
		case changes != nil:
			err = a.store.ChangeQueued(ctx, change)
		}
		if send && err == nil {
			err = a.store.SendQueue(ctx, ref.RunID, ref.BranchID)
		}
		if err != nil {
			return err
		}
		return a.showQueue(ctx, ref.RunID)
	})
	flags := cmd.Flags()
	flags.BoolVar(&send, "send", false, "let the held messages go on")
	flags.StringVar(&prompt, "prompt", "", "replace the message's `TEXT`")
	flags.IntVar(&change.Position, "position", 0, "move the message to place `N`, from 1")
	flags.StringVar((*string)(&change.Delivery), "delivery", "", "`now` steers the live turn with the message, or starts it")
	flags.BoolVar(&withdraw, "withdraw", false, "take the message out of the queue")
	for _, other := range []string{"prompt", "position", "delivery"} {
		cmd.MarkFlagsMutuallyExclusive("withdraw", other)
	}
	return cmd
}

func (a *app) showQueue(ctx context.Context, runID string) error {
	state, err := a.store.RunState(ctx, runID)
	if err != nil {
		return err
	}
	queued, positions := []store.Turn{}, map[string]int{}
	var rows []term.Row
	for _, turn := range state.InFlight {
		if turn.Waiting {
			positions[turn.BranchID]++
			queued = append(queued, turn)
			rows = append(rows, term.Cells(term.Plain, strconv.Itoa(positions[turn.BranchID]), turn.ID, report.Waits(turn), transcript.Headline(turn.Prompt, 80)))
		}
	}
	if a.json {
		return a.stdout.JSON(queued)
	}
	if a.stdout.Table(rows...); rows == nil {
		a.stderr.Line(term.Plain, "No message is queued.")
	}
	return nil
}
