package acp

import (
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// carryOut takes a turn to its end. An error ends the session, and the turn with it.
func (s *session) carryOut(t *turn) error {
	s.endMessage()
	s.turn.stop()
	s.turn = t
	if err := s.awaitRoused(); err != nil {
		return err
	}
	blocks, err := s.begin(t.in)
	for {
		if err == nil && t.ctx.Err() == nil {
			err = s.prompt(blocks)
		}
		if s.broken {
			return err
		}
		if err = wire.Outcome(t.ctx, s.explain(err)); err != nil {
			s.offer(true)
			s.mu.Lock()
			s.live = nil
			s.mu.Unlock()
			break
		}
		if blocks = s.sequel(); blocks == nil {
			break
		}
	}
	t.stop()
	s.turn = newTurn(s.life, driver.Input{})
	s.host.Emit(driver.TurnEnded{Result: t.result, Err: err})
	return nil
}

// begin applies a message's settings, and returns its prompt.
func (s *session) begin(in driver.Input) ([]sdk.ContentBlock, error) {
	if err := s.apply(in.Settings); err != nil {
		return nil, err
	}
	blocks, err := s.compose(in)
	if err == nil && s.turn.ctx.Err() == nil {
		s.announce()
	}
	return blocks, err
}

// sequel returns a prompt with what the agent has yet to be told. If there is nothing, the turn takes no more messages.
//
// The protocol has no way to speak during a prompt, nor a place for the reason of a denial.
func (s *session) sequel() (blocks []sdk.ContentBlock) {
	t := s.turn
	s.offer(true)
	s.mu.Lock()
	steers := t.steers
	if t.steers = nil; len(steers)+len(t.denials) == 0 {
		s.live = nil
	}
	s.mu.Unlock()
	for _, denial := range t.denials {
		blocks = append(blocks, sdk.TextBlock(denial+"\n"))
	}
	if t.denials = nil; len(steers) > 0 {
		blocks = append(blocks, note("The user sent the following while you worked. A call that you had just made may not have been run: make it again if it is still wanted."))
	}
	for _, in := range steers {
		blocks = append(blocks, s.blocksOf(in)...)
		s.host.Emit(driver.Delivered{ID: in.ID})
	}
	return blocks
}

func (s *session) prompt(blocks []sdk.ContentBlock) error {
	t, tool := s.turn, s.spec.Tool
	var response sdk.PromptResponse
	s.prompted, t.prompting, t.cancelled, t.answered = true, true, false, false
	err := s.call(sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: s.id, Prompt: blocks}, &response)
	t.prompting = false
	s.withdraw(func(*request) bool { return true })
	s.endMessage()
	heard := t.answered || t.metered.InputTokens+valueOf(response.Usage).TotalTokens > 0
	if s.settle(response.Usage); t.answered && s.preface.sent {
		s.preface = preface{}
	}
	if t.cancelled && !s.broken {
		// Some agents answer a cancelled prompt with an error.
		return nil
	} else if err != nil {
		return err
	}
	switch response.StopReason {
	case sdk.StopReasonMaxTokens:
		return fmt.Errorf("%s ran out of tokens; ask for less, or start a new conversation", tool)
	case sdk.StopReasonMaxTurnRequests:
		return fmt.Errorf("%s reached its limit of steps for one turn; send a follow-up to continue", tool)
	case sdk.StopReasonRefusal:
		return fmt.Errorf("%s refused the prompt; reword it", tool)
	case sdk.StopReasonCancelled:
		return fmt.Errorf("%s cancelled the turn itself; send a follow-up to continue", tool)
	}
	if !heard {
		return s.how.silence
	}
	return nil
}

// cancelPrompt tells the agent to drop its prompt, if it has one.
func (s *session) cancelPrompt() {
	if t := s.turn; t.prompting && !t.cancelled {
		t.cancelled = true
		// Told in the other order, the agent takes the answers for denials and carries on.
		s.rpc.Notify(sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: s.id})
		s.withdraw(func(*request) bool { return true })
	}
}
