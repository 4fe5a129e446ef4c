package views

import (
	"io"
	"maps"
	"net/url"
	"slices"

	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"
)

// Sent is a form as a browser without JavaScript posted it.
type Sent struct {
	Action string
	Fields url.Values
	// From is the page that the form is on.
	From string
	// Cause says why it was refused, if it was.
	Cause string
}

// FromField names the page in the forms of one that was refilled, since its own URL is that of a post.
const FromField = "from"

// Refill puts what was sent back into its form on a page, and brings that into
// view. It works on the finished page so that no form needs code for it. The
// result is empty if the page has no form that can hold all that was sent.
func Refill(page io.Reader, sent Sent) string {
	doc, err := goquery.NewDocumentFromReader(page)
	if err != nil {
		return ""
	}
	for _, form := range doc.Find("form[method=post]").EachIter() {
		if !postsTo(form, sent.Action) || !fill(form.Clone(), sent.Fields) {
			continue
		}
		fill(form, sent.Fields)
		reveal(form, sent)
		doc.Find("form[method=post]").AppendHtml(`<input type="hidden" name="`+FromField+`">`).
			ChildrenFiltered("[name="+FromField+"]").SetAttr("value", sent.From)
		doc.Find("head noscript, .refreshing").Remove() // a refresh would take the text away
		whole, _ := doc.Html()
		return whole
	}
	return ""
}

func postsTo(form *goquery.Selection, action string) bool {
	others := form.Find("[formaction]").Map(func(_ int, button *goquery.Selection) string { return button.AttrOr("formaction", "") })
	return slices.Contains(append(others, form.AttrOr("action", "")), action)
}

// fill gives each value to a field, and reports whether none is left over.
func fill(form *goquery.Selection, fields url.Values) bool {
	left := maps.Clone(fields)
	delete(left, FromField)
	take := func(name, value string) bool {
		i := slices.Index(left[name], value)
		if i >= 0 {
			left[name] = slices.Concat(left[name][:i], left[name][i+1:])
		}
		return i >= 0
	}
	for _, field := range form.Find("[name]").EachIter() {
		name, value, kind := field.AttrOr("name", ""), field.AttrOr("value", ""), field.AttrOr("type", goquery.NodeName(field))
		switch {
		case kind == "checkbox", kind == "radio":
			setFlag(field, "checked", take(name, value))
		case kind == "select" && fields.Has(name):
			for _, option := range field.Find("option").EachIter() {
				setFlag(option, "selected", take(name, option.AttrOr("value", option.Text())))
			}
		// These tell one form from another with the same action.
		case kind == "button", kind == "hidden" && name != "key" && name != "back":
			take(name, value)
		case len(left[name]) == 0:
		case kind == "textarea":
			field.SetText("").AppendNodes(&html.Node{Type: html.TextNode, Data: Printable(left[name][0])})
			take(name, left[name][0])
		default:
			field.SetAttr("value", Printable(left[name][0]))
			take(name, left[name][0])
		}
	}
	return len(slices.Concat(slices.Collect(maps.Values(left))...)) == 0
}

func setFlag(element *goquery.Selection, name string, on bool) {
	if element.RemoveAttr(name); on {
		element.SetAttr(name, "")
	}
}

// reveal opens what the form is folded into, and says why it was refused.
func reveal(form *goquery.Selection, sent Sent) {
	form.ParentsFiltered("details").SetAttr("open", "")
	// Markup cannot open a popover, so it becomes a plain box whose Cancel is a link.
	dialog := form.ParentsFiltered("[popover]").RemoveAttr("popover").AddClass("returned")
	dialog.Find("[popovertargetaction=hide]").ReplaceWithHtml(`<a class="button" data-cancel>Cancel</a>`)
	dialog.Find("[data-cancel]").SetAttr("href", sent.From)
	if sent.Cause == "" {
		return
	}
	slot := form.Find("[data-refusal]")
	if slot.Length() == 0 {
		slot = form.Closest("article, #dock-body, main").PrependHtml(`<p class="problem" role="alert"></p>`).Children()
	}
	form.Closest("body").Find("[autofocus]").RemoveAttr("autofocus")
	slot.First().SetText(Printable(sent.Cause)).SetAttr("tabindex", "-1").SetAttr("autofocus", "")
}
