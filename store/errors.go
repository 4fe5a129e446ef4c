package store

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/lib/pq"
)

// Code classifies a refusal.
type Code string

// The codes. Unavailable means that the work needs a runner that is not there.
const (
	Invalid     Code = "invalid"
	TooLarge    Code = "too_large"
	Forbidden   Code = "forbidden"
	NotFound    Code = "not_found"
	Conflict    Code = "conflict"
	Unavailable Code = "unavailable"
)

// Error is a refusal, with a message for people.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refuse makes an Error.
func Refuse(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns err's code, or "" if it is not a refusal.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

// ErrLost answers a runner's write to a turn that it no longer owns.
var ErrLost error = &Error{Code: Conflict, Message: "this runner no longer owns the turn"}

// Passing reports whether err is a database failure that may clear by itself,
// such as a restart, so that the same call is worth repeating.
func Passing(err error) bool {
	if pqErr, ok := errors.AsType[*pq.Error](err); ok {
		switch pqErr.Code.Class() {
		case "08", "40", "53", "57", "58": // connection, rollback, resources, shutdown, system
			return true
		}
		return pqErr.Code == "25P03" // see idleInTransaction
	}
	// Not net.Error, which the error of a file satisfies too.
	_, network := errors.AsType[*net.OpError](err)
	_, away := errors.AsType[unreachable](err)
	return network || away || errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrTxDone) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
