package mock

import (
	"fmt"
	"net/http"
	"time"

	"operator/agentrunner/demo/script"
)

// Refusal is how a request fails.
type Refusal struct {
	Status int
	// Wait, if set, is sent as retry-after.
	Wait time.Duration
	// Spent also says in the provider's own way that the account's allowance is used up until then.
	Spent   bool
	message string
}

// Refuse has every request fail, whatever its script, until it is called with the zero Refusal.
func (s *Server) Refuse(r Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = r
}

// refusalFor returns the zero Refusal unless the server or the step calls for one.
func (s *Server) refusalFor(step *script.Step) Refusal {
	s.mu.Lock()
	r := s.refusal
	s.mu.Unlock()
	switch {
	case r.Status != 0 || step == nil:
	case step.Kind == script.Fail:
		return Refusal{Status: http.StatusBadRequest, message: step.Text}
	case step.Kind == script.Status:
		r.Status = step.Code
	case step.Kind == script.Limit:
		r = Refusal{Status: http.StatusTooManyRequests, Wait: step.Interval, Spent: true}
	}
	r.message = http.StatusText(r.Status)
	return r
}

func (r Refusal) write(w http.ResponseWriter, api api) {
	if r.Wait > 0 {
		w.Header().Set("Retry-After", fmt.Sprint(int(r.Wait.Seconds())))
	}
	writeJSON(w, r.Status, api.refusal(r))
}
