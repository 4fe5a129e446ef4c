// Package acp drives any agent that speaks the Agent Client Protocol, among
// them Gemini CLI, opencode and the demo.
package acp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// Driver is the driver.Driver and driver.Keeper of ACP agents.
type Driver struct {
	// InstructionFiles are the names of those that the agent reads by itself.
	InstructionFiles []string
}

// Open implements driver.Driver.
func (d Driver) Open(ctx context.Context, spec driver.Spec, host driver.Host) (driver.Session, error) {
	if spec.Fork {
		return nil, fmt.Errorf("%s cannot fork a session; start a new branch instead", spec.Tool)
	}
	s := &session{spec: spec, host: host, dialect: d.dialectOf(spec.Tool), turns: make(chan *turn, 1), chores: make(chan func())}
	s.life, s.end = context.WithCancel(ctx)
	s.working.Go(host.Guarded(s.work))
	return s, nil
}

// SessionFile implements driver.Keeper. The protocol does not say where an
// agent keeps its sessions, so it is known only for some of the built-in ones.
func (d Driver) SessionFile(spec driver.Spec, getenv func(string) string) (string, error) {
	if spec.Session.ID == "" {
		return "", nil
	}
	return d.dialectOf(spec.Tool).sessionFile(spec, getenv)
}

// MCPPatience implements driver.Impatient. The protocol has no way to raise Gemini's.
func (Driver) MCPPatience(tool string) time.Duration {
	if tool == "gemini" {
		return 10 * time.Minute
	}
	return 0
}

// Error codes of the protocol.
const (
	authRequired   = -32000
	methodNotFound = -32601
)

// The protocol has no codes for what a model's API says, so agents pass on its words.
var (
	badKey    = regexp.MustCompile(`API key not valid|invalid x-api-key|Incorrect API key|\bUnauthorized\b`)
	usedUp    = regexp.MustCompile(`(?i)exhausted your (daily quota|capacity)|usage limit|credit balance is too low|exceeded your current quota`)
	tooMany   = regexp.MustCompile(`(?i)too many requests|rate.limit|resource.{1,10}exhausted|quota|\b429\b`)
	resetTime = regexp.MustCompile(`(?i)(?:reset|retry) (?:after|in) ((?:[\d.]+[hms])+)`)
)

// explain adds the fix to an error that the agent answered with.
func (s *session) explain(err error) error {
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return err
	}
	// Gemini uses the API's HTTP status as the code, which is 400 for a bad key.
	status, detail := refusal.Code, refusal.Error()
	switch {
	case status == authRequired || badKey.MatchString(detail):
		status = http.StatusUnauthorized
	case usedUp.MatchString(detail), status == http.StatusTooManyRequests && resetTime.MatchString(detail):
		var resetsAt time.Time
		if match := resetTime.FindStringSubmatch(detail); match != nil {
			if wait, err := time.ParseDuration(match[1]); err == nil {
				resetsAt = time.Now().Add(wait)
			}
		}
		return wire.Spent(s.spec.Tool, resetsAt, detail)
	case strings.Contains(detail, http.StatusText(http.StatusTooManyRequests)):
		status = http.StatusTooManyRequests
	}
	login := "run `" + s.spec.Tool + "` in a terminal and log in"
	if s.how.login != "" {
		login = "run `" + s.how.login + "`"
	}
	return wire.APIError(s.spec.Tool, login, status, detail)
}
