package proc

import "time"

// SetSilenceLimit shortens the host's wait for a heartbeat.
func (s *SSH) SetSilenceLimit(limit time.Duration) { s.silenceLimit = limit }
