package store

import (
	"slices"
	"strconv"
	"strings"

	"operator/store/transcript"
)

// OpeningLists names the lists of Openings, as forms and flags do.
var OpeningLists = []string{"read", "write", "variables", "ports"}

// Typed returns one of the OpeningLists as a person would type its entries.
func (o Openings) Typed(list string) []string {
	var ports []string
	for _, port := range o.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	return map[string][]string{"read": o.Read, "write": o.Write, "variables": o.Variables, "ports": ports}[list]
}

// With replaces those of the OpeningLists that typed has. Paths are one a line; commas and spaces part the others too.
func (o Openings) With(typed map[string][]string) (Openings, error) {
	o.Read, o.Write = typedList(typed["read"], "", o.Read), typedList(typed["write"], "", o.Write)
	o.Variables = typedList(typed["variables"], ", \t", o.Variables)
	ports := typedList(typed["ports"], ", \t", o.Typed("ports"))
	o.Ports = nil
	for _, text := range ports {
		port, err := strconv.Atoi(text)
		if err != nil {
			return o, Refuse(Invalid, "A port is a number from 1 to 65535, not %q.", transcript.Headline(text, 60))
		}
		o.Ports = append(o.Ports, port)
	}
	return o, o.check()
}

// typedList stops one past the limit, which is enough for a refusal.
func typedList(texts []string, separators string, otherwise []string) (list []string) {
	if texts == nil {
		return otherwise
	}
	for entry := range strings.FieldsFuncSeq(strings.Join(texts, "\n"), func(r rune) bool { return strings.ContainsRune("\r\n"+separators, r) }) {
		if entry = strings.TrimSpace(entry); entry != "" && len(list) <= maxOpenings && !slices.Contains(list, entry) {
			list = append(list, entry)
		}
	}
	return list
}
