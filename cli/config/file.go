package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"operator/agentrunner/textfile"
	"operator/store/transcript"
)

func (c *Config) readFile() error {
	file, err := os.Open(c.File())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := textfile.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File(), err)
	}
	return c.parse([]byte(text))
}

// parse applies the file key by key. A struct could not describe it: [llm] holds
// both settings and a table for each tool, and every warning names its line.
func (c *Config) parse(data []byte) error {
	if err := toml.Unmarshal(data, &struct{}{}); err != nil {
		return c.syntaxError(data, err)
	}
	var named []key
	ignored := map[string]bool{} // an unknown table warns once, not for each key in it
	for _, k := range keys(data) {
		if ignored[id(k.path[:len(k.path)-1])] {
			ignored[id(k.path)] = true
			continue
		}
		if err := c.apply(k); errors.Is(err, errUnknown) {
			c.Warnings, ignored[id(k.path)] = append(c.Warnings, fmt.Sprintf("%s: %v", c.place(k), err)), true
		} else if err != nil {
			return fmt.Errorf("%s: %w", c.place(k), err)
		}
		if len(k.path) == 2 && (k.path[0] == "hosts" || k.path[0] == "notify") {
			named = append(named, k)
		}
	}
	for _, k := range named {
		if k.path[0] == "notify" && c.Webhooks[k.path[1]].URL == "" {
			delete(c.Webhooks, k.path[1])
			return fmt.Errorf(`%s: it needs url = "https://…"`, c.place(k))
		}
		if k.path[0] == "hosts" && c.Hosts[k.path[1]].SSH == "" {
			return fmt.Errorf(`%s: it needs ssh = "ALIAS" or ssh = "USER@HOST"`, c.place(k))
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
	line := lines[max(min(row, len(lines)), 1)-1]
	if strings.ContainsRune(line, '\u00a0') {
		cause += "; the line has no-break spaces, which TOML does not take for spaces"
	}
	return fmt.Errorf("%s:%d: %s: this is not TOML: %s", c.File(), row, transcript.Headline(withoutSecrets(line), 80), cause)
}

var errUnknown = errors.New("unknown key, ignored")

func (c *Config) apply(k key) error {
	for _, s := range settings {
		pattern := strings.Split(s.key, ".")
		name, matches := match(pattern, k.path)
		switch {
		case !matches:
		case len(pattern) == len(k.path):
			return s.take(c, name, k.value)
		case k.value.kind == kindTable:
			return nil
		case name == "" || k.path[0] != "llm":
			return fmt.Errorf("it must be a table, with keys such as %s", s.key)
		}
	}
	for _, s := range settings {
		if last := k.path[len(k.path)-1]; s.key == last {
			return fmt.Errorf("%w; it belongs at the top, before any [table]", errUnknown)
		} else if home, ok := strings.CutSuffix(s.key, "."+last); ok {
			return fmt.Errorf("%w; it belongs under [%s]", errUnknown, strings.Replace(home, "*", "NAME", 1))
		}
	}
	return errUnknown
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

func (c *Config) place(k key) string {
	return fmt.Sprintf("%s:%d: %s", c.File(), k.line, strings.Join(k.path, "."))
}
