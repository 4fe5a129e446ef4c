package views

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"operator/store"
)

// Audience is who a page is rendered for.
type Audience struct {
	store.Actor
	store.Team
	// Offers is called for each Render, since a stream outlasts what it finds out.
	Offers func(context.Context) May
	may    May
}

// May reports whether the audience may send a request to a URL.
type May func(method, url string) bool

type audienceKey struct{}

// WithAudience returns a context in which Render leaves out whatever a may not use.
func WithAudience(ctx context.Context, a Audience) context.Context {
	return context.WithValue(ctx, audienceKey{}, a)
}

func audience(ctx context.Context) Audience {
	a, _ := ctx.Value(audienceKey{}).(Audience)
	return a
}

// forOneRender returns a context whose Audience judges afresh. An owner's has nothing to judge.
func forOneRender(ctx context.Context) context.Context {
	a := audience(ctx)
	if a.Offers == nil || a.Role == store.Owner {
		return ctx
	}
	a.may = a.Offers(ctx)
	return WithAudience(ctx, a)
}

// keptFrom reports whether the reader is a member whom the sandbox keeps from working on a run.
func keptFrom(ctx context.Context, runID string) bool {
	a := audience(ctx)
	return a.Role == store.Member && a.may != nil && !a.may(http.MethodPost, runAction(ctx, runID, "turns"))
}

// needsUnconfined is a value of data-needs, which otherwise names a role. It marks what would leave the sandbox.
const needsUnconfined = "unconfined"

func (a Audience) confined() bool { return a.SandboxMembers && a.Role == store.Member }

func (a Audience) has(need string) bool {
	if need == needsUnconfined {
		return a.Role.Includes(store.Member) && !a.confined()
	}
	return need == "" || a.Role.Includes(store.Role(need))
}

// element is a piece of finished HTML, by its place in the text.
type element struct {
	tag   string
	attrs map[string]string
	// It is text[start:end], and its content text[opened:closing].
	start, opened, closing, end int
	parent                      *element
	children                    []*element
	// withheld leaves it out. readOnly turns a form into a div.
	withheld, readOnly bool
}

var (
	voidTags    = []string{"area", "base", "br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"}
	controlTags = []string{"button", "input", "select", "textarea"}
)

// withhold takes out of finished HTML what the audience may not use, so that no view needs code for roles:
//
//   - a form, button or link whose route they may not use, and what data-needs keeps from them;
//   - the dialog, fold or streamed part that held only that, and the buttons that open or submit it.
//
// data-action names the route of what is no form, or streams apart from its form.
// A form with data-readable has something to read, and loses only its controls. One with data-typed holds the reader's own text, and stays.
// The rest passes byte for byte, since a stream's fragments would not survive a parser.
func (a Audience) withhold(text string) string {
	if a.may == nil {
		return text
	}
	elements, byID := outline(text), map[string]*element{}
	for _, e := range elements {
		if id := e.attrs["id"]; id != "" {
			byID[id] = e
		}
		if _, readable := e.attrs["data-readable"]; a.offered(e) {
			e.withheld = slices.Contains(controlTags, e.tag) && e.within(func(up *element) bool { return up.readOnly })
		} else if e.readOnly = readable; !readable {
			e.withheld = true
		}
	}
	for _, e := range slices.Backward(elements) {
		e.withheld = e.withheld || e.emptied()
	}
	for _, e := range elements {
		if target := byID[cmp.Or(e.attrs["popovertarget"], e.attrs["form"])]; target != nil {
			e.withheld = e.withheld || target.within(func(up *element) bool { return up.withheld || up.readOnly })
		} else if e.attrs["popovertarget"] != "" { // its dialog is in another part of the page, and every dialog changes something
			e.withheld = e.withheld || !a.Role.Includes(store.Member)
		}
	}
	var kept strings.Builder
	elements[0].write(&kept, text)
	return kept.String()
}

func (a Audience) offered(e *element) bool {
	if _, typed := e.attrs["data-typed"]; typed {
		return true
	}
	posts := cmp.Or(e.attrs["formaction"], e.attrs["data-action"], when(e.attrs["method"] == "post", e.attrs["action"]))
	gets := when(e.tag == "a", e.attrs["href"])
	return a.has(e.attrs["data-needs"]) && (posts == "" || a.may(http.MethodPost, posts)) && (gets == "" || a.may(http.MethodGet, gets))
}

// emptied reports whether e was only there to hold what is withheld.
func (e *element) emptied() bool {
	if _, dialog := e.attrs["popover"]; !dialog && e.tag != "details" && e.tag != "hx-partial" {
		return false
	}
	return slices.ContainsFunc(e.children, func(c *element) bool { return c.withheld }) &&
		!slices.ContainsFunc(e.children, func(c *element) bool { return !c.withheld && c.tag != "summary" })
}

// within reports whether e or an element around it matches.
func (e *element) within(matches func(*element) bool) bool {
	return e != nil && (matches(e) || e.parent.within(matches))
}

func (e *element) write(out *strings.Builder, text string) {
	if e.withheld {
		return
	}
	opening, closing := text[e.start:e.opened], text[e.closing:e.end]
	if e.readOnly {
		opening, closing = "<div", "</div>"
		for _, name := range []string{"id", "class", "data-budget"} {
			if value, has := e.attrs[name]; has {
				opening += " " + name + `="` + html.EscapeString(value) + `"`
			}
		}
		opening += ">"
	}
	out.WriteString(opening)
	at := e.opened
	for _, child := range e.children {
		out.WriteString(text[at:child.start])
		child.write(out, text)
		at = child.end
	}
	out.WriteString(text[at:e.closing] + closing)
}

// outline lists the elements of well-formed HTML in order, after one that stands for all of it.
func outline(text string) []*element {
	open := &element{closing: len(text), end: len(text)}
	elements, tokens := []*element{open}, html.NewTokenizer(strings.NewReader(text))
	for at := 0; ; {
		kind, start := tokens.Next(), at
		at += len(tokens.Raw())
		switch kind {
		case html.ErrorToken:
			return elements
		case html.EndTagToken:
			if name, _ := tokens.TagName(); string(name) == open.tag {
				open.closing, open.end, open = start, at, open.parent
			}
		case html.StartTagToken, html.SelfClosingTagToken:
			token := tokens.Token()
			e := &element{tag: token.Data, attrs: map[string]string{}, start: start, opened: at, closing: len(text), end: len(text), parent: open}
			for _, attr := range token.Attr {
				e.attrs[attr.Key] = attr.Val
			}
			elements, open.children = append(elements, e), append(open.children, e)
			if kind == html.SelfClosingTagToken || slices.Contains(voidTags, e.tag) {
				e.closing, e.end = at, at
			} else {
				open = e
			}
		}
	}
}
