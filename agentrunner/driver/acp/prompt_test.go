package acp

import (
	"testing"

	"operator/agentrunner/driver/wire"
)

func TestALoadedSessionGetsItsGuideAgainOnlyAfterAChange(t *testing.T) {
	history := wire.Tagged("old") + "hello"
	renewed := guideNews(history, "new")
	if guideNews(history, "old") != "" || renewed == "" || guideNews(history+renewed, "new") != "" || guideNews(history+renewed, "old") == "" {
		t.Errorf("after %q, a new guide gave %q", history, renewed)
	}
}
