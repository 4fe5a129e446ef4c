package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"operator/store"
)

const maxFile = 1 << 20

// ReadText reads text as editors save it, with or without a byte order mark. It
// returns more than limit bytes only if there are more, and then not all of them.
func ReadText(r io.Reader, limit int64) ([]byte, error) {
	return io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder())), limit+1))
}

func (c *Config) readFile() error {
	file, err := os.Open(c.File())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := ReadText(file, maxFile)
	if err != nil {
		return err
	}
	if len(data) > maxFile {
		return fmt.Errorf("%s is larger than the limit of 1 MiB", c.File())
	}
	return c.parse(data)
}

func (c *Config) parse(data []byte) error {
	var table map[string]any
	if err := toml.Unmarshal(data, &table); err != nil {
		return c.syntaxError(data, err)
	}
	doc := document{config: c, lines: keyLines(data)}
	if err := doc.apply(nil, table); err != nil {
		return err
	}
	hosts, _ := table["hosts"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if c.Hosts[name].SSH == "" {
			return fmt.Errorf(`%s: it needs ssh = "ALIAS" or ssh = "USER@HOST"`, doc.place([]string{"hosts", name}))
		}
	}
	return nil
}

// syntaxError quotes the line, since the parser may not have come as far as a key.
func (c *Config) syntaxError(data []byte, err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	decodeErr, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %s", c.File(), cause)
	}
	row, _ := decodeErr.Position()
	lines := strings.Split(string(data), "\n")
	line := store.Headline(lines[max(min(row, len(lines)), 1)-1], 80)
	return fmt.Errorf("%s:%d: %s: this is not TOML: %s", c.File(), row, line, cause)
}

// document applies a decoded file to a Config.
type document struct {
	config *Config
	lines  map[string]int
}

func (d document) apply(path []string, table map[string]any) error {
	child := func(key string) []string { return append(slices.Clip(path), key) }
	inFileOrder := func(a, b string) int { return cmp.Or(d.line(child(a))-d.line(child(b)), strings.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(table), inFileOrder) {
		if err := d.applyKey(child(key), table[key]); err != nil {
			return err
		}
	}
	return nil
}

func (d document) applyKey(path []string, value any) error {
	table, isTable := value.(map[string]any)
	for _, s := range settings {
		pattern := strings.Split(s.key, ".")
		name, matches := match(pattern, path)
		switch {
		case !matches:
		case len(pattern) == len(path):
			if err := s.set(d.config, name, value); err != nil {
				return fmt.Errorf("%s: %w", d.place(path), err)
			}
			return nil
		case isTable:
			return d.apply(path, table)
		case name == "" || path[0] == "hosts":
			return fmt.Errorf("%s: it must be a table, with keys such as %s", d.place(path), s.key)
		}
	}
	warning := d.place(path) + ": unknown key, ignored"
	for _, s := range settings {
		if last := path[len(path)-1]; s.key == last {
			warning += "; it belongs at the top, before any [table]"
		} else if home, ok := strings.CutSuffix(s.key, "."+last); ok {
			warning += "; it belongs under [" + strings.Replace(home, "*", "NAME", 1) + "]"
		}
	}
	d.config.Warnings = append(d.config.Warnings, warning)
	return nil
}

// match reports whether pattern starts with path, and what its "*" stood for.
func match(pattern, path []string) (name string, ok bool) {
	if len(path) > len(pattern) {
		return "", false
	}
	for i, part := range path {
		if pattern[i] == "*" {
			name = part
		} else if pattern[i] != part {
			return "", false
		}
	}
	return name, true
}

func (d document) place(path []string) string {
	return fmt.Sprintf("%s:%d: %s", d.config.File(), d.line(path), strings.Join(path, "."))
}

// line gives a key inside an inline table the line of that table.
func (d document) line(path []string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line, ok := d.lines[strings.Join(path, ".")]; ok {
			return line
		}
	}
	return 1
}

// keyLines returns the line on which each dotted key first appears.
func keyLines(data []byte) map[string]int {
	lines := map[string]int{}
	var parser unstable.Parser
	var table []string
	for parser.Reset(data); parser.NextExpression(); {
		expression := parser.Expression()
		var path []string
		if expression.Kind == unstable.KeyValue {
			path = slices.Clip(table)
		}
		for parts := expression.Key(); parts.Next(); {
			path = append(path, string(parts.Node().Data))
			if key := strings.Join(path, "."); lines[key] == 0 {
				lines[key] = parser.Shape(parts.Node().Raw).Start.Line
			}
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return lines
}
