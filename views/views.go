// Package views renders Operator's pages and the fragments that keep them
// current. Everything that came from an agent or a repository is data here:
// it is escaped, and never becomes markup.
package views

import (
	"bytes"
	"context"
	"net/url"
	"strings"
	"unicode"

	"github.com/a-h/templ"
)

// Page is the middle of the frame.
type Page struct {
	// Name is the page's place on the rail.
	Name  string
	Title string
	Body  templ.Component
	// Regions are the parts of Body that the tab's stream renders again.
	Regions []Region
	// Live is the query that asks the stream for this page, or nil if it never changes.
	Live url.Values
	// Refresh is the number of seconds after which a browser without JavaScript reloads, or 0.
	Refresh int
}

// Region is an element that is rendered again from state. Content's root has the ID.
type Region struct {
	ID      string
	Content templ.Component
}

// Scope prefixes element ids, since the dock and the page may show the same run.
type Scope string

// The scopes.
const (
	InPage Scope = "p"
	InDock Scope = "d"
)

func (s Scope) id(name string) string { return string(s) + "-" + name }

type baseKey struct{}

// WithBase returns a context whose URLs start with a sub-path, such as "/operator".
func WithBase(ctx context.Context, base string) context.Context {
	return context.WithValue(ctx, baseKey{}, base)
}

// URL builds every URL of ours. query alternates names and values; empty values are left out.
func URL(ctx context.Context, path string, query ...string) string {
	base, _ := ctx.Value(baseKey{}).(string)
	if values := Query(query...); len(values) > 0 {
		return base + path + "?" + values.Encode()
	}
	return base + path
}

// Query makes a query of alternating names and values, without the empty values.
func Query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

// RunURL is the URL of a run's page.
func RunURL(ctx context.Context, runID string, query ...string) string {
	return URL(ctx, "/runs/"+runID, query...)
}

func runAction(ctx context.Context, runID, action string) string {
	return URL(ctx, "/runs/"+runID+"/"+action)
}

// Render returns the HTML of components, made Printable and fitted to the Audience.
func Render(ctx context.Context, components ...templ.Component) (string, error) {
	var html bytes.Buffer
	ctx = forOneRender(ctx)
	err := templ.Join(components...).Render(WithBudget(ctx), &html)
	return audience(ctx).withhold(Printable(html.String())), err
}

// Printable replaces control characters other than tab and line feed. curl
// would hand an escape sequence to a terminal, and a carriage return would cut
// an SSE message.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || !unicode.IsControl(r):
			return r
		case r == '\r':
			return '\n'
		case r < ' ':
			return '␀' + r
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
