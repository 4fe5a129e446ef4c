package playbook

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"operator/agentrunner/textfile"
)

func decode(text string, doc *document) (err error) {
	defer func() {
		// Any repository can supply the text, so a fault in the library must not end the process.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("not valid YAML (%v)", cause)
		}
	}()
	text = textfile.PlainLines(text)
	if err := checkShape(text); err != nil {
		return err
	}
	var shared any // in which an alias costs nothing, as it does not in doc
	if err = yaml.Unmarshal([]byte(text), &shared); err == nil {
		if budget := 4 * textfile.MaxBytes; !fits(shared, &budget, 0) {
			return errors.New("its aliases expand to more than the limit of 4 MiB")
		}
		err = yaml.Unmarshal([]byte(text), doc)
	}
	if mistake, ok := errors.AsType[yaml.Error](err); ok && mistake.GetToken() != nil {
		message := mistake.GetMessage()
		if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
			message = fmt.Sprintf("expected a value of type %s", wrong.DstType.Kind())
		}
		if strings.ContainsRune(text, '\u00a0') {
			message += "; the file has no-break spaces, which YAML does not take for spaces"
		}
		return fmt.Errorf("line %d: %s", mistake.GetToken().Position.Line, message)
	}
	return err
}

// checkShape refuses what would cost the parser gigabytes, as it keeps each node's whole path.
func checkShape(text string) error {
	const maxDepth, maxWidth, maxTokens = 64, 256, 100_000
	tokens := lexer.Tokenize(text)
	depth := 0
	for i, t := range tokens {
		tooWide := false
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth = max(0, depth-1)
		case token.SequenceEntryType, token.MappingKeyType:
			tooWide = t.Position.Column > maxWidth
		case token.MappingValueType:
			tooWide = i > 0 && len(tokens[i-1].Value) > maxWidth
		}
		if depth > maxDepth || tooWide || i > maxTokens {
			return fmt.Errorf("line %d: too deeply nested, too long a key or too many values; quote text that holds a colon, and put a big schema in a jsonSchemaFile", t.Position.Line)
		}
	}
	return nil
}

// fits spends budget on a value as it would be with every alias written out.
func fits(value any, budget *int, depth int) bool {
	if *budget -= 8; depth > 1000 {
		return false
	}
	switch value := value.(type) {
	case string:
		*budget -= len(value)
	case []any:
		for _, item := range value {
			if !fits(item, budget, depth+1) {
				return false
			}
		}
	case map[string]any:
		for key, item := range value {
			if *budget -= len(key); !fits(item, budget, depth+1) {
				return false
			}
		}
	}
	return *budget >= 0
}

// word is a scalar as it was typed, so that 1.10 and 007 stay what they are.
type word string

func (w *word) UnmarshalYAML(node ast.Node) error {
	switch node := node.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		*w = word(node.GetToken().Value)
		return nil
	case *ast.MappingNode, *ast.MappingValueNode, *ast.SequenceNode:
		return &yaml.SyntaxError{Message: "expected text; put quotes around text that starts with { or [, or holds a colon", Token: node.GetToken()}
	}
	return yaml.NodeToValue(node, (*string)(w))
}

// optional is a word that is not the same absent as empty.
type optional struct {
	word  word
	given bool
}

func (o *optional) UnmarshalYAML(node ast.Node) error {
	o.given = node.Type() != ast.NullType
	return o.word.UnmarshalYAML(node)
}

// words is a list, or a single item standing for one.
type words []word

func (w *words) UnmarshalYAML(unmarshal func(any) error) error {
	var one word
	if unmarshal(&one) == nil {
		*w = words{one}
		return nil
	}
	return unmarshal((*[]word)(w))
}
