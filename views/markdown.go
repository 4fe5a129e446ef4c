package views

import (
	"context"
	"io"

	"github.com/a-h/templ"

	"operator/views/markup"
)

// WithBudget makes all that is rendered with the context share the bounds of one page.
func WithBudget(ctx context.Context) context.Context { return markup.WithBudget(ctx) }

func markdown(text string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		_, err := io.WriteString(w, markup.Markdown(ctx, text))
		return err
	})
}

// codeBlock is for a page that shows one file, so it has a page's bounds to itself.
func codeBlock(language, source string) string {
	return markup.CodeBlock(context.Background(), language, source)
}
