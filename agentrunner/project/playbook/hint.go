package playbook

import (
	"regexp"
	"strings"
)

// hint is a line of usage, such as "[--tabs N] [--poll]", whose flags are optional arguments.
type hint string

// UnmarshalYAML also takes [--tabs N] without quotes, which to YAML is a list.
func (h *hint) UnmarshalYAML(unmarshal func(any) error) error {
	var parts words
	if unmarshal(&parts) == nil { // any other shape is a note for people, and declares nothing
		for _, part := range parts {
			*h += hint("[" + part + "]")
		}
	}
	return nil
}

var hintedFlag = regexp.MustCompile(`--([A-Za-z][\w-]*)(?:(?:=| +)(<[^>]*>|[^-\s|\[\]][^\s\]]*))?`)

func (h hint) args() (args []Arg) {
	for _, match := range hintedFlag.FindAllStringSubmatch(string(h), -1) {
		switch name, value := match[1], match[2]; {
		case name == "input":
		case value == "":
			args = append(args, Arg{Name: name, Type: "bool", Default: "false"})
		default:
			args = append(args, Arg{Name: name, Type: "string", Help: "takes " + value})
		}
	}
	return args
}

// underscored is the same for max-tabs, as a flag has it, and max_tabs, as a placeholder does.
func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }
