package playbook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/answer"
	"operator/store/plan"
)

var (
	argName = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	// toolOrModel ends up on a command line, where it must not pass for a flag.
	toolOrModel = regexp.MustCompile(`^(\w[\w.:/@+\[\]-]*)?$`)
	argTypes    = map[string]string{
		"": "string", "str": "string", "string": "string", "int": "int", "integer": "int",
		"float": "float", "number": "float", "bool": "bool", "boolean": "bool",
	}
)

func (w word) trimmed() string { return strings.TrimSpace(string(w)) }

func parse(name, text string, readFile func(string) (string, error)) (*Playbook, error) {
	var doc document
	if err := decode(text, &doc); err != nil {
		return nil, err
	}
	p := &Playbook{
		Name: name, Description: doc.Description.trimmed(), Model: doc.Model.trimmed(), MaxOps: doc.MaxOps,
		Warnings: doc.warnings(), prompt: doc.Prompt.trimmed(), names: map[string]string{},
	}
	switch {
	case p.prompt == "" && len(doc.Steps) == 0:
		return nil, errors.New("it needs a prompt or steps")
	case p.MaxOps < 0 || p.MaxOps > plan.MaxOps:
		return nil, fmt.Errorf("max_ops must be between 1 and %d", plan.MaxOps)
	case !toolOrModel.MatchString(p.Model):
		return nil, fmt.Errorf("model %q is not the name of a tool or model", p.Model)
	}
	if stated := doc.Name.trimmed(); stated != "" && stated != name {
		p.Warnings = append(p.Warnings, fmt.Sprintf("it is run as %q, its file's name, not as %q", name, stated))
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Args)) {
		arg, err := doc.Args[name].check(name)
		if err != nil {
			return nil, err
		}
		p.declare(arg)
	}
	for _, arg := range doc.Hint.args() {
		if _, declared := p.ArgNamed(arg.Name); !declared {
			p.declare(arg)
		}
	}
	slices.SortFunc(p.Args, func(a, b Arg) int { return strings.Compare(a.Name, b.Name) })
	if len(doc.Steps) > plan.MaxOps {
		return nil, fmt.Errorf("it has more steps than the limit of %d", plan.MaxOps)
	}
	for i, s := range doc.Steps {
		op, err := s.op(readFile)
		if err != nil {
			return nil, fmt.Errorf("step %s: %w", cmp.Or(op.ID, fmt.Sprint(i+1)), err)
		}
		p.steps = append(p.steps, op)
	}
	if p.steps != nil {
		if err := plan.Validate(p.steps, p.MaxOps); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (a argument) check(name string) (Arg, error) {
	arg := Arg{Name: name, Type: argTypes[strings.ToLower(a.Type.trimmed())], Help: a.Help.trimmed()}
	var err error
	switch {
	case !argName.MatchString(name) || name == "input":
		err = fmt.Errorf("argument %q needs another name: letters, digits, _ and -, and not input", name)
	case arg.Type == "":
		err = fmt.Errorf("argument %s has type %q; use string, int, float or bool", name, a.Type)
	case a.Default.given:
		arg.Default, err = arg.parse(string(a.Default.word))
	case arg.Type == "bool":
		arg.Default = "false"
	default:
		arg.Required = true
	}
	return arg, err
}

func (s step) op(readFile func(string) (string, error)) (plan.Op, error) {
	op := plan.Op{ID: s.ID.trimmed(), Task: s.Task.trimmed(), Tool: s.Tool.trimmed()}
	for _, id := range s.DependsOn {
		op.DependsOn = append(op.DependsOn, id.trimmed())
	}
	var ok bool
	if op.InheritContext, ok = booleans[cmp.Or(strings.ToLower(s.InheritContext.trimmed()), "false")]; !ok {
		return op, fmt.Errorf("inherit_context is true or false, not %q", s.InheritContext)
	}
	if op.Check, ok = booleans[cmp.Or(strings.ToLower(s.Check.trimmed()), "false")]; !ok {
		return op, fmt.Errorf("check is true or false, not %q: a playbook can switch the project's check on, and cannot give a command", s.Check)
	}
	if !toolOrModel.MatchString(op.Tool) {
		return op, fmt.Errorf("tool %q is not the name of a tool", op.Tool)
	}

	var err error
	switch text, isText := s.Schema.(string); {
	case s.Schema == nil && s.SchemaFile == "":
		return op, nil
	case s.Schema != nil && s.SchemaFile != "":
		return op, errors.New("give jsonSchema or jsonSchemaFile, not both")
	case isText:
		op.Schema = []byte(text)
	case s.Schema != nil:
		op.Schema, err = json.Marshal(s.Schema)
	default:
		if text, err = readFile(s.SchemaFile.trimmed()); err != nil {
			err = fmt.Errorf("jsonSchemaFile %s: %w", s.SchemaFile, err)
		}
		op.Schema = []byte(text)
	}
	if err == nil {
		_, err = answer.Compile(op.Schema)
	}
	return op, err
}
