package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"operator/agentrunner/gate"
	"operator/store"
	"operator/store/cadence"
)

// setting is one key of config.toml. A "*" in key stands for any name, which
// take is given.
type setting struct {
	key, env string
	take     func(c *Config, name string, v value) error
}

// set takes a setting from the environment, where everything is a string.
func (s setting) set(c *Config, name, text string) error { return s.take(c, name, value{text: text}) }

var settings = []setting{
	{"addr", "OPERATOR_ADDR", text(func(c *Config, _, addr string) error {
		c.Addr = addr
		return CheckAddr(addr)
	})},
	{"base_url", "OPERATOR_BASE_URL", text(func(c *Config, _, base string) (err error) {
		c.BaseURL, err = ParseBaseURL(base)
		return err
	})},
	{"machine", "OPERATOR_MACHINE", text(func(c *Config, _, name string) error {
		c.Machine = name
		return store.CheckMachine(name)
	})},
	{"request_timeout", "OPERATOR_REQUEST_TIMEOUT", duration(func(c *Config) *time.Duration { return &c.RequestTimeout }, 1)},
	{"drain_timeout", "OPERATOR_DRAIN_TIMEOUT", duration(func(c *Config) *time.Duration { return &c.DrainTimeout }, 0)},
	{"session_idle", "OPERATOR_SESSION_IDLE", duration(func(c *Config) *time.Duration { return &c.SessionIdle }, 1)},
	{"max_idle_sessions", "OPERATOR_MAX_IDLE_SESSIONS", count(func(c *Config) *int { return &c.MaxIdleSessions }, 0)},
	{"retention", "OPERATOR_RETENTION", duration(func(c *Config) *time.Duration { return &c.Retention }, 1)},
	{"llm.tool", "OPERATOR_TOOL", text(func(c *Config, _, tool string) error {
		if c.Tool = store.CanonicalTool(tool); tool == "" {
			return errors.New(`it is empty; name a tool, such as "claude"`)
		}
		return nil
	})},
	{"llm.max_concurrent", "OPERATOR_MAX_CONCURRENT", count(func(c *Config) *int { return &c.MaxConcurrent }, 1)},
	{"llm.*.path", "", text(setToolPath)},
	{"permissions.allow", "", setAllow},
	{"push_hosts", "", setPushHosts},
	{"notify.*.url", "", webhookText(setWebhookURL)},
	{"notify.*.secret", "", webhookText(setWebhookSecret)},
	{"notify.*.format", "", webhookText(setWebhookFormat)},
	{"notify.*.events", "", webhook(setWebhookEvents)},
	{"hosts.*.ssh", "", text(func(c *Config, name, destination string) error {
		if destination == "" || strings.HasPrefix(destination, "-") || strings.ContainsAny(destination, " \t\n") {
			return fmt.Errorf("%q is not an alias or user@host; put ssh options in ~/.ssh/config", destination)
		}
		c.Hosts[name] = Host{SSH: destination, Workdir: c.Hosts[name].Workdir}
		return nil
	})},
	{"hosts.*.workdir", "", text(func(c *Config, name, dir string) error {
		c.Hosts[name] = Host{SSH: c.Hosts[name].SSH, Workdir: dir}
		return nil
	})},
}

func text(set func(c *Config, name, text string) error) func(*Config, string, value) error {
	return func(c *Config, name string, v value) error {
		if v.kind != kindString {
			return fmt.Errorf("%s is not a string; put it in quotes", v.text)
		}
		return set(c, name, strings.TrimSpace(v.text))
	}
}

func duration(field func(*Config) *time.Duration, least time.Duration) func(*Config, string, value) error {
	return func(c *Config, _ string, v value) error {
		d, err := cadence.ParseDuration(v.text)
		if err == nil && d < least {
			err = errors.New("it must be more than zero; leave the key out for the default")
		}
		if err == nil {
			*field(c) = d
		}
		return err
	}
}

func count(field func(*Config) *int, least int64) func(*Config, string, value) error {
	return func(c *Config, _ string, v value) error {
		n, err := strconv.ParseInt(v.text, 10, 32)
		if err != nil || n < least {
			return fmt.Errorf("%s is not a whole number of %d or more", v.text, least)
		}
		*field(c) = int(n)
		return nil
	}
}

// setToolPath refuses a relative path, which would run a file of whichever
// repository Operator happened to be started in.
func setToolPath(c *Config, tool, path string) (err error) {
	switch {
	case strings.HasPrefix(path, "/"), strings.HasPrefix(path, "~/"):
		path, err = Path(path)
	case strings.Contains(path, "/"):
		return fmt.Errorf("%q is a relative path; start it with / or ~/", path)
	}
	if path != "" {
		c.ToolPaths[store.CanonicalTool(tool)] = path
	}
	return err
}

func setAllow(c *Config, _ string, v value) error {
	notList := errors.New(`it must be a list of commands, such as ["git status", "go test"]`)
	if v.kind != kindList {
		return notList
	}
	var commands []string
	for _, item := range v.items {
		if item.kind != kindString {
			return notList
		}
		commands = append(commands, item.text)
	}
	if _, err := gate.NewAllowList(commands); err != nil {
		return err
	}
	c.Allow = commands
	return nil
}

// CheckAddr refuses what is not a host and a port.
func CheckAddr(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf(`%q is not a host and a port; write it like "127.0.0.1:8765"`, addr)
	}
	return nil
}

// ParseBaseURL returns the address that browsers use, without a final slash. It may be empty.
func ParseBaseURL(base string) (string, error) {
	u, err := url.Parse(base)
	if base != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(base, "?#")) {
		return "", fmt.Errorf(`%q is not a base URL; write it like "https://example.com/operator"`, base)
	}
	return strings.TrimRight(base, "/"), nil
}
