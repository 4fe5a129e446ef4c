// Package playbook finds and reads NAME.playbook.yaml files: reusable prompts
// for flows, with arguments and optionally a fixed plan.
package playbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"operator/store"
	"operator/store/plan"
)

const maxPromptBytes = 256 << 10

// Playbook is a playbook that has been read and found valid.
type Playbook struct {
	Name        string
	Description string
	Model       string // empty for the default
	MaxOps      int    // 0 for the default
	Args        []Arg  // by name
	Warnings    []string

	prompt string
	steps  []plan.Op
	names  map[string]string // of the arguments, also by their underscored spelling
}

func (p *Playbook) declare(arg Arg) {
	p.Args, p.names[arg.Name] = append(p.Args, arg), arg.Name
	if other := underscored(arg.Name); p.names[other] == "" {
		p.names[other] = arg.Name
	}
}

// ArgNamed returns the declared name of an argument, which may be written with hyphens or underscores.
func (p *Playbook) ArgNamed(written string) (name string, ok bool) {
	name = cmp.Or(p.names[written], p.names[underscored(written)])
	return cmp.Or(name, written), name != ""
}

// Arg is a value that a playbook takes and writes as {Name}.
type Arg store.PlaybookArg

// parse checks a value against the argument's type.
func (a Arg) parse(value string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(value))
	switch a.Type {
	case "int":
		if _, err := strconv.ParseInt(word, 10, 64); err != nil {
			return "", fmt.Errorf("argument %s takes a whole number, not %q", a.Name, value)
		}
	case "float":
		if n, err := strconv.ParseFloat(word, 64); err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return "", fmt.Errorf("argument %s takes a number such as 0.5, not %q", a.Name, value)
		}
	case "bool":
		on, ok := booleans[word]
		if !ok {
			return "", fmt.Errorf("argument %s takes true or false, not %q", a.Name, value)
		}
		return strconv.FormatBool(on), nil
	default:
		return value, nil
	}
	return word, nil
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

var placeholder = regexp.MustCompile(`\{[A-Za-z][\w-]*\}`)

// Render fills in {input} and the arguments. Other braces, and any in the
// values themselves, stay as they are. Input that has no placeholder is
// appended to the prompt. Steps is nil when a planner should make the plan.
func (p *Playbook) Render(input string, args map[string]string) (prompt string, steps []plan.Op, err error) {
	values, err := p.values(args)
	if err != nil {
		return "", nil, err
	}
	values["input"] = input
	placed, tooLong := false, false
	fill := func(text string) string {
		size := len(text)
		text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
			name, _ := p.ArgNamed(match[1 : len(match)-1])
			value, ok := values[name]
			placed = placed || match == "{input}"
			if !ok {
				return match
			}
			if size += len(value) - len(match); size > 2*maxPromptBytes {
				tooLong = true
				return ""
			}
			return value
		})
		tooLong = tooLong || len(text) > maxPromptBytes
		return strings.TrimSpace(text)
	}

	prompt = fill(p.prompt)
	for _, step := range p.steps {
		step.Task = fill(step.Task)
		steps = append(steps, step)
	}
	if !placed {
		prompt = strings.TrimSpace(prompt + "\n\n" + input)
	}
	if prompt == "" && steps != nil {
		prompt = cmp.Or(strings.TrimSpace(input), p.Description, p.Name)
	}
	if tooLong || len(prompt) > maxPromptBytes {
		return "", nil, errors.New("a prompt would be larger than the limit of 256 KiB")
	}
	if prompt == "" || slices.ContainsFunc(steps, func(op plan.Op) bool { return op.Task == "" }) {
		return "", nil, fmt.Errorf("playbook %s needs some text to work on; add it after the name", p.Name)
	}
	return prompt, steps, nil
}

func (p *Playbook) values(written map[string]string) (map[string]string, error) {
	values, given := map[string]string{}, map[string]string{}
	for _, spelling := range slices.Sorted(maps.Keys(written)) {
		name, _ := p.ArgNamed(spelling)
		given[name] = written[spelling]
	}
	for _, arg := range p.Args {
		value, ok := given[arg.Name]
		if !ok && arg.Required {
			return nil, fmt.Errorf("playbook %s needs the argument %s; pass --%[2]s", p.Name, arg.Name)
		} else if !ok {
			value = arg.Default
		}
		var err error
		if values[arg.Name], err = arg.parse(value); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := values[name]; !ok {
			known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(values)), ", "), "none")
			return nil, fmt.Errorf("playbook %s has no argument %s; it takes %s", p.Name, name, known)
		}
	}
	return values, nil
}
