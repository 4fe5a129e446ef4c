package transcript

import (
	"encoding/json"
	"slices"
	"strings"
)

// maxChoices bounds each list of a Menu, which pages read with every change of its run.
const maxChoices = 500

// Bounded returns the menu as it is stored, with a short line for each description.
func (m Menu) Bounded() Menu {
	for _, list := range []*[]Choice{&m.Commands, &m.Models, &m.Efforts} {
		var kept []Choice
		for _, choice := range *list {
			if len(kept) < maxChoices && choice.Name != "" && choice.Name == Headline(choice.Name, 200) {
				kept = append(kept, Choice{Name: choice.Name, Description: Headline(choice.Description, 120)})
			}
		}
		*list = kept
	}
	return m
}

// Scan implements sql.Scanner.
func (m *Menu) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), m)
}

// Scan implements sql.Scanner.
func (m *Meter) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), m)
}

// MergeLimits replaces the limits that have newer news, since an agent may report one window at a time.
func MergeLimits(known, news []Limit) []Limit {
	merged := append([]Limit{}, known...)
	for _, limit := range news {
		limit.Window = Headline(limit.Window, 60)
		if i := slices.IndexFunc(merged, func(l Limit) bool { return l.Window == limit.Window }); i >= 0 {
			merged[i] = limit
		} else {
			merged = append(merged, limit)
		}
	}
	return merged
}

// Summary says what differs from the agent's defaults, such as "opus, high effort, plan mode".
func (s Settings) Summary() string {
	var words []string
	if s.Model != "" {
		words = append(words, s.Model)
	}
	if s.Effort != "" {
		words = append(words, s.Effort+" effort")
	}
	if s.Plan {
		words = append(words, "plan mode")
	}
	return strings.Join(words, ", ")
}
