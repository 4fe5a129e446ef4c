// Package markup turns an agent's Markdown and code into HTML that cannot act,
// at a cost that follows the text's size. What would cost more is shown as it is.
package markup

import (
	"context"
	"errors"
	"time"
)

// Work is counted in units. One stands for a byte of memory or for about ten
// nanoseconds, so the 40 Mi units of a 256 KiB reply bound both.
const (
	// Each text has a share of its own, whatever its neighbours have spent.
	sharePerByte = 128
	maxShare     = 48 << 20
	// Dense text, such as a table of digits, borrows the rest from its page's reserve.
	loanPerByte = 1024
	minLoan     = 8 << 10
	pageReserve = 8 << 20

	// scannedPerUnit is how many bytes a plain loop reads for one unit.
	scannedPerUnit = 8
	nodeCost       = 192
	// outputCost covers the copies that HTML goes through on its way to a reader.
	outputCost = 6

	// The steps of a regular expression cannot be counted, so a page's lexers are timed too.
	pageLexingTime = 400 * time.Millisecond
)

// budget is what the texts of one page share.
type budget struct {
	reserve    int
	lexingTime time.Duration
}

type budgetKey struct{}

// WithBudget returns a context in which all that is rendered counts as one
// page, unless ctx is such a context already. It is for one goroutine.
func WithBudget(ctx context.Context) context.Context {
	if ctx.Value(budgetKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, budgetKey{}, &budget{pageReserve, pageLexingTime})
}

func budgetOf(ctx context.Context) *budget {
	return WithBudget(ctx).Value(budgetKey{}).(*budget)
}

// lend returns the meter for a text of some size, and a function that gives back what it did not use.
func (b *budget) lend(size int) (m *meter, settle func()) {
	loan := min(b.reserve, minLoan+loanPerByte*size)
	b.reserve -= loan
	m = &meter{left: min(sharePerByte*size, maxShare) + loan}
	return m, func() { b.reserve += min(m.left, loan) }
}

// meter is the work that one text may still cause.
type meter struct{ left int }

var errTooCostly = errors.New("the text costs too much to render")

// charge panics when the units are not there, as the libraries have no other way to be stopped.
func (m *meter) charge(units int) {
	if units > m.left {
		panic(errTooCostly)
	}
	m.left -= units
}

// finishes reports whether work ran to its end. It may be stopped by its meter or by a library's own panic.
func finishes(work func()) (finished bool) {
	defer func() { finished = recover() == nil }()
	work()
	return
}
