// Package guard keeps a panic within the turn or job in which it happened.
package guard

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// ErrPanic is wrapped by the error that stands for a panic.
var ErrPanic = errors.New("a fault in Operator itself ended this")

// Do runs fn, and turns a panic into an error. The stack goes to the log.
func Do(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("recovered from a panic", "panic", value, "stack", string(debug.Stack()))
			err = fmt.Errorf("%w (%v); please report it, with the stack trace from the runner's log", ErrPanic, value)
		}
	}()
	return fn()
}
