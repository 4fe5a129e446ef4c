package session

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStopwatchStandsStillWhileAnyoneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, rang := time.Now(), make(chan time.Time)
		w := startStopwatch(time.Minute, func() { rang <- time.Now() })
		time.Sleep(20 * time.Second)
		for _, resume := range []func(){w.pause(), w.pause()} {
			time.Sleep(time.Hour)
			resume()
		}
		if took := (<-rang).Sub(began); took != 2*time.Hour+time.Minute {
			t.Errorf("it rang after %s", took)
		}
	})
}
