package transcript

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// Past these bounds, JSON reads no better as fields, and stays as written.
const (
	maxFields     = 1000
	maxFieldDepth = 6
)

// Field is a part of a call's input or output as people read it. It has a Value or
// Fields. One without a Name is text that was no JSON, as written.
type Field struct {
	Name   string
	Value  string
	Fields []Field
}

// Fields puts into words each JSON object that has whole lines of text to itself.
// Nothing is left out or reordered, since a card must show all that it grants.
func Fields(text string) (fields []Field) {
	plain := func(part string) {
		if part = strings.Trim(part, "\n"); part != "" {
			fields = append(fields, Field{Value: part})
		}
	}
	for room := maxFields; ; {
		start := strings.Index("\n"+text, "\n{")
		if start < 0 {
			break
		}
		decoder := json.NewDecoder(strings.NewReader(text[start:]))
		decoder.UseNumber()
		object, err := readField(decoder, 0, &room)
		rest := text[start+int(decoder.InputOffset()):]
		if err != nil || object.Fields == nil || rest != "" && rest[0] != '\n' {
			break
		}
		plain(text[:start])
		fields, text = append(fields, object.Fields...), rest
	}
	plain(text)
	return fields
}

func readField(decoder *json.Decoder, depth int, room *int) (f Field, err error) {
	if *room--; *room < 0 || depth > maxFieldDepth {
		return f, errors.ErrUnsupported
	}
	token, err := decoder.Token()
	switch value := token.(type) {
	case string:
		f.Value = cmp.Or(value, "(empty)")
	case json.Number:
		f.Value = value.String()
	case bool:
		f.Value = strconv.FormatBool(value)
	case nil:
		f.Value = "(none)"
	case json.Delim:
		for decoder.More() {
			name := strconv.Itoa(len(f.Fields) + 1)
			if value == '{' {
				if token, err = decoder.Token(); err != nil {
					return f, err
				}
				name, _ = token.(string)
			}
			part, err := readField(decoder, depth+1, room)
			if err != nil {
				return f, err
			}
			part.Name = cmp.Or(spaced(name), "(unnamed)")
			f.Fields = append(f.Fields, part)
		}
		if _, err = decoder.Token(); f.Fields == nil {
			f.Value = "(empty)"
		}
	}
	return f, err
}

// spaced turns file_path into two words. An underscore at either end may matter, and stays.
func spaced(name string) string {
	if strings.Trim(name, "_") != name {
		return name
	}
	return strings.ReplaceAll(name, "_", " ")
}

// InputFields is a call's Input in words. A launch's is a prompt, which stays as written.
func (c Call) InputFields() []Field {
	if c.Action == ActionLaunch && c.Input != "" {
		return []Field{{Value: c.Input}}
	}
	return Fields(c.Input)
}

// Outline writes fields as indented lines.
func Outline(fields []Field) string {
	var lines []string
	for _, f := range fields {
		switch value := f.Value + Outline(f.Fields); {
		case f.Name == "":
			lines = append(lines, value)
		case f.Fields == nil && !strings.Contains(value, "\n"):
			lines = append(lines, f.Name+": "+value)
		default:
			lines = append(lines, f.Name+":\n  "+strings.ReplaceAll(value, "\n", "\n  "))
		}
	}
	return strings.Join(lines, "\n")
}
