package playbook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"operator/agentrunner/answer"
	"operator/store/plan"
)

// document is a playbook file. It has no key for permissions, a host or a
// working directory: those are for the person who runs it to choose.
type document struct {
	Name        word                `yaml:"name"`
	Description word                `yaml:"description"`
	Model       word                `yaml:"model"`
	MaxOps      int                 `yaml:"max_ops"`
	Prompt      word                `yaml:"prompt"`
	Args        map[string]argument `yaml:"args"`
	Steps       []step              `yaml:"steps"`
}

type argument struct {
	Type    word  `yaml:"type"`
	Default *word `yaml:"default"`
	Help    word  `yaml:"help"`
}

type step struct {
	ID             word  `yaml:"id"`
	Task           word  `yaml:"task"`
	DependsOn      words `yaml:"depends_on"`
	InheritContext word  `yaml:"inherit_context"`
	Tool           word  `yaml:"tool"`
	Schema         any   `yaml:"jsonSchema"`
	SchemaFile     word  `yaml:"jsonSchemaFile"`
}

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

func parse(name string, text []byte, readFile func(string) ([]byte, error)) (*Playbook, error) {
	var doc document
	raw, err := decode(text, &doc)
	if err != nil {
		return nil, err
	}
	p := &Playbook{
		Name: name, Description: doc.Description.trimmed(), Model: doc.Model.trimmed(), MaxOps: doc.MaxOps,
		Warnings: unknownKeys(raw), prompt: doc.Prompt.trimmed(),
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
		p.Args = append(p.Args, arg)
	}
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
	case a.Default != nil:
		arg.Default, err = arg.parse(string(*a.Default))
	case arg.Type == "bool":
		arg.Default = "false"
	default:
		arg.Required = true
	}
	return arg, err
}

func (s step) op(readFile func(string) ([]byte, error)) (plan.Op, error) {
	op := plan.Op{ID: s.ID.trimmed(), Task: s.Task.trimmed(), Tool: s.Tool.trimmed()}
	for _, id := range s.DependsOn {
		op.DependsOn = append(op.DependsOn, id.trimmed())
	}
	var ok bool
	if op.InheritContext, ok = booleans[cmp.Or(strings.ToLower(s.InheritContext.trimmed()), "false")]; !ok {
		return op, fmt.Errorf("inherit_context is true or false, not %q", s.InheritContext)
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
		if op.Schema, err = readFile(s.SchemaFile.trimmed()); err != nil {
			err = fmt.Errorf("jsonSchemaFile %s: %w", s.SchemaFile, err)
		}
	}
	if err == nil {
		_, err = answer.Compile(op.Schema)
	}
	return op, err
}

func unknownKeys(raw map[string]any) []string {
	warnings := unknownIn[document](raw, "")
	args, _ := raw["args"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		warnings = append(warnings, unknownIn[argument](args[name], " of argument "+name)...)
	}
	steps, _ := raw["steps"].([]any)
	for i, s := range steps {
		warnings = append(warnings, unknownIn[step](s, fmt.Sprintf(" of step %d", i+1))...)
	}
	return warnings
}

// unknownIn warns of each key in a mapping that T has no field for.
func unknownIn[T any](mapping any, where string) (warnings []string) {
	var known []string
	for field := range reflect.TypeFor[T]().Fields() {
		known = append(known, field.Tag.Get("yaml"))
	}
	keys, _ := mapping.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("unknown key %q%s is ignored; the keys are %s", key, where, strings.Join(known, ", ")))
		}
	}
	return warnings
}
