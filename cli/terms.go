package cli

import (
	"github.com/spf13/cobra"

	"operator/store"
)

// termFlag reads one of a run's terms.
type termFlag struct {
	field store.TermField
	terms *store.Terms
	// unsets is true in a command that changes stored terms, where an empty value removes one.
	unsets bool
}

func (f termFlag) Set(text string) error {
	if f.field.Personal != "" {
		if err := onlyAPerson(f.field.Personal); err != nil {
			return err
		}
	}
	if text == "" && f.field.Name == "budget" && !f.unsets {
		return errEmptyBudget
	}
	return f.field.Set(f.terms, text)
}

func (f termFlag) String() string { return f.field.Text(*f.terms) }

func (f termFlag) Type() string { return "string" }

func addTerms(cmd *cobra.Command, terms *store.Terms) {
	for _, field := range store.TermFields {
		cmd.Flags().Var(termFlag{field, terms, cmd.Name() == "set" || cmd.Name() == "edit"}, field.Flag(), field.Usage)
	}
}

// withTerms adds the names of the terms' flags to others.
func withTerms(flags ...string) []string {
	for _, field := range store.TermFields {
		flags = append(flags, field.Flag())
	}
	return flags
}
