package playbook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// document is a playbook file. It has no key for permissions, a host or a
// working directory: those are for the person who runs it to choose.
type document struct {
	mapping
	Name, Description, Model, Prompt word
	MaxOps                           int
	Args                             map[string]argument
	Hint                             hint
	Steps                            []step
}

func (d *document) UnmarshalYAML(unmarshal func(any) error) error {
	return d.fill(unmarshal, []field{
		{"name", &d.Name}, {"description", &d.Description}, {"model", &d.Model}, {"max_ops", &d.MaxOps},
		{"prompt", &d.Prompt}, {"args", &d.Args}, {"argument-hint", &d.Hint}, {"steps", &d.Steps},
	})
}

func (d *document) warnings() []string {
	warnings := d.ignored("")
	for _, name := range slices.Sorted(maps.Keys(d.Args)) {
		warnings = append(warnings, d.Args[name].ignored(" of argument "+name)...)
	}
	for i, s := range d.Steps {
		warnings = append(warnings, s.ignored(fmt.Sprintf(" of step %d", i+1))...)
	}
	return warnings
}

type argument struct {
	mapping
	Type, Help word
	Default    optional
}

func (a *argument) UnmarshalYAML(unmarshal func(any) error) error {
	return a.fill(unmarshal, []field{{"type", &a.Type}, {"default", &a.Default}, {"help", &a.Help}})
}

type step struct {
	mapping
	ID, Task, InheritContext, Check, Tool, SchemaFile word
	DependsOn                                         words
	Schema                                            any
}

func (s *step) UnmarshalYAML(unmarshal func(any) error) error {
	return s.fill(unmarshal, []field{
		{"id", &s.ID}, {"task", &s.Task}, {"depends_on", &s.DependsOn}, {"inherit_context", &s.InheritContext},
		{"check", &s.Check}, {"tool", &s.Tool}, {"jsonSchema", &s.Schema}, {"jsonSchemaFile", &s.SchemaFile},
	})
}

// mapping takes each key however its words are joined: max_ops, max-ops or maxOps.
type mapping struct{ known, unknown []string }

// field is a key, and a pointer to where its value goes.
type field struct {
	key  string
	into any
}

// later is a value that is decoded once it is known where it goes.
type later struct{ unmarshal func(any) error }

func (l *later) UnmarshalYAML(unmarshal func(any) error) error {
	var value any
	err := unmarshal(&value)
	if value != nil {
		l.unmarshal = unmarshal
	}
	return err
}

func (m *mapping) fill(unmarshal func(any) error, fields []field) error {
	var values map[string]later
	if err := unmarshal(&values); err != nil {
		return err
	}
	m.known, m.unknown = nil, slices.Sorted(maps.Keys(values))
	for _, f := range fields {
		m.known = append(m.known, f.key)
		if i := indexOf(m.unknown, f.key); i >= 0 {
			if value := values[m.unknown[i]]; value.unmarshal != nil { // or else it is null
				if err := value.unmarshal(f.into); err != nil {
					return err
				}
			}
			m.unknown = slices.Delete(m.unknown, i, i+1)
		}
	}
	return nil
}

func (m mapping) ignored(where string) (warnings []string) {
	for _, key := range m.unknown {
		warnings = append(warnings, fmt.Sprintf("unknown key %q%s is ignored; the keys are %s", key, where, strings.Join(m.known, ", ")))
	}
	return warnings
}

var joints = strings.NewReplacer("-", "", "_", "")

// indexOf finds a key as it is spelt, or else in another spelling.
func indexOf(keys []string, key string) int {
	if i := slices.Index(keys, key); i >= 0 {
		return i
	}
	return slices.IndexFunc(keys, func(other string) bool { return strings.EqualFold(joints.Replace(other), joints.Replace(key)) })
}
