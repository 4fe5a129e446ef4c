package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"operator/store/filelock"
)

// Agent is what an agent's CLI needs inside. All of it comes from the user's own settings, never from a repository.
type Agent struct {
	Name string
	// Program is the path of the CLI, if it is known.
	Program string
	// Hosts are the URLs or names of its model API and sign-in, which pass unasked. Unneeded
	// are the names of those that it calls by itself and works without, which are refused unasked.
	Hosts, Unneeded []string
	// Variables, Read and Write add to the Spec's. Env is set inside.
	Variables, Read, Write, Env []string
	// Files are further paths of its own to read, if they exist.
	Files []string

	// Folder is where the CLI keeps its state. Inside it is a private one, which lasts for the project.
	// The other paths are relative to it.
	Folder string
	// Settings are the user's own, read-only.
	Settings []string
	// Seeds are written afresh for each sandbox, and never come out.
	Seeds map[string][]byte
	// Logins are JSON files that go both ways.
	Logins []string
	// Memory is a folder whose Markdown files go both ways. The CLI may have another name for it inside.
	Memory, MemoryInside string
	// Sessions holds the files of its sessions.
	Sessions string
	// getenv is the environment that Folder was found by.
	getenv func(string) string
}

func (a Agent) hosts() (hosts []Host) {
	for _, text := range a.Hosts {
		if !strings.Contains(text, "://") {
			text = "https://" + text
		}
		if u, err := url.Parse(text); err == nil {
			if host, ok := parseHost(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])); ok {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// carrier copies files between an agent's real folder and its private one. Sharing
// the real one would let a link that was planted there lead the agent astray outside.
type carrier struct {
	Agent
	// home holds our record, and under root the private folder at the real one's path.
	home, root    string
	real, private tree
	settings      []string
	// sessions has the digest of each session's file as both sides last had it.
	sessions sync.Map
}

func newCarrier(spec Spec, l *layout) (*carrier, error) {
	a := spec.Agent
	if a.Folder == "" {
		return nil, nil
	}
	c := &carrier{Agent: a, home: folder(spec.StateDir, "agent", spec.Place.Checkout+"\x00"+a.Folder)}
	c.root = filepath.Join(c.home, "root")
	c.private = tree(filepath.Join(c.root, a.Folder))
	if err := cmp.Or(os.MkdirAll(string(c.private), 0o700), os.MkdirAll(a.Folder, 0o700)); err != nil {
		return nil, err
	}
	inside := l.link(a.Folder)
	if inside == "" {
		return nil, fmt.Errorf("%s is reached by a link that a sandbox could change", a.Folder)
	}
	c.real = tree(inside)
	l.add(private, inside, string(c.private))
	for _, name := range a.Settings {
		real, _, err := l.follow(filepath.Join(inside, name))
		if err != nil {
			_ = c.private.remove(name)
			continue
		}
		l.add(readable, filepath.Join(inside, name), real)
		c.settings = append(c.settings, real)
		entries, _ := os.ReadDir(real)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				l.expose(filepath.Join(real, entry.Name()))
			}
		}
	}
	for name, data := range a.Seeds {
		if err := c.private.write(name, data); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// shows reports whether a path without links is among the user's settings.
func (c *carrier) shows(real string) bool {
	return c != nil && slices.ContainsFunc(c.settings, func(path string) bool { return within(path, real) })
}

// maxNotes bounds the files of an agent's memory.
const maxNotes = 1000

// exchange copies each login, and with memory each note, from the side where it has changed. If both have, the outside wins.
func (c *carrier) exchange(ctx context.Context, memory bool) error {
	if c == nil || len(c.Logins) == 0 && c.Memory == "" {
		return nil
	}
	lock, err := filelock.Folder(ctx, c.home)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	record, agreed := filepath.Join(c.home, "agreed.json"), map[string]string{}
	if err := load(record, &agreed); err != nil {
		return err
	}
	before := maps.Clone(agreed)
	for _, name := range c.Logins {
		err = errors.Join(err, c.carry(agreed, name, name, func(old, now []byte) bool {
			// Only a refreshed login comes out: none where there was none, none of another type, and nothing that would sign the user out.
			var was, is map[string]json.RawMessage
			return json.Unmarshal(old, &was) == nil && json.Unmarshal(now, &is) == nil && len(is) > 0 && bytes.Equal(is["type"], was["type"]) &&
				!slices.ContainsFunc(slices.Collect(maps.Keys(was)), func(key string) bool { return is[key] == nil })
		}))
	}
	if memory && c.Memory != "" {
		inside, _ := readFolder(filepath.Join(string(c.private), c.MemoryInside))
		outside, _ := os.ReadDir(filepath.Join(string(c.real), c.Memory))
		for _, entry := range slices.Concat(outside, inside[:min(len(inside), maxNotes)]) {
			if name := entry.Name(); filepath.Ext(name) == ".md" {
				err = errors.Join(err, c.carry(agreed, filepath.Join(c.Memory, name), filepath.Join(c.MemoryInside, name), func(_, _ []byte) bool { return true }))
			}
		}
	}
	if !maps.Equal(before, agreed) {
		err = errors.Join(err, save(record, agreed))
	}
	return err
}

func (c *carrier) carry(agreed map[string]string, outer, inner string, fit func(old, now []byte) bool) (err error) {
	real := RealPath(filepath.Join(string(c.real), outer))
	outside, outErr := os.ReadFile(real)
	inside, inErr := c.private.read(inner, 1<<20)
	switch out, in := digest(outside, outErr), digest(inside, inErr); {
	case out == in:
		agreed[inner] = out
	case out == agreed[inner] && in != "":
		// One that is unfit may be half written, and is left for the next time.
		if fit(outside, inside) {
			if err = writeOutside(real, inside); err == nil {
				agreed[inner] = in
			}
		}
	case out == "":
		agreed[inner], err = "", c.private.remove(inner)
	default:
		if err = c.private.write(inner, outside); err == nil {
			agreed[inner] = out
		}
	}
	return err
}

// digest is empty for a file that could not be read.
func digest(data []byte, err error) string {
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func writeOutside(path string, data []byte) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), tree(filepath.Dir(path)).write(filepath.Base(path), data))
}

// Locator is a driver.Keeper's SessionFile for one session.
type Locator func(getenv func(string) string) (string, error)

// sessionPaths returns a session's real file, and its name in the private folder. A session's
// name comes from the agent, so one that leads to anything but a session is refused.
func (b *Box) sessionPaths(locate Locator) (real, name string, err error) {
	c := b.carrier
	if c == nil || c.Sessions == "" {
		return "", "", nil
	}
	if real, err = locate(c.getenv); real == "" || err != nil {
		return "", "", err
	}
	private, err := locate(func(key string) string {
		if value := c.getenv(key); value != "" {
			return c.root + value
		}
		return ""
	})
	if err == nil && (!within(filepath.Join(c.Folder, c.Sessions), real) || !within(filepath.Join(string(c.private), c.Sessions), private) || filepath.Ext(real) != ".jsonl") {
		err = fmt.Errorf("%s is not where the agent keeps its sessions", real)
	}
	return real, strings.TrimPrefix(private, string(c.private)+"/"), err
}

// SessionIn copies a session's file into the sandbox, for the agent to resume. After a
// crash the sandbox has lines that never came out, and then it copies the other way.
func (b *Box) SessionIn(locate Locator) error {
	real, name, err := b.sessionPaths(locate)
	if real == "" || err != nil {
		return err
	}
	outside, err := os.ReadFile(real)
	if ignoreMissing(err) != nil {
		return err
	}
	switch inside, _ := b.carrier.private.read(name, maxCopied); {
	case len(inside) > len(outside) && bytes.HasPrefix(inside, outside):
		outside, err = inside, writeOutside(real, inside)
	case err == nil && !bytes.Equal(inside, outside):
		err = b.carrier.private.write(name, outside)
	}
	b.carrier.sessions.Store(real, digest(outside, err))
	return ignoreMissing(err)
}

// SessionOut copies a session's file out to where the agent keeps it otherwise, so that it
// can be resumed in a terminal. It leaves a file that has changed there meanwhile.
func (b *Box) SessionOut(locate Locator) error {
	real, name, err := b.sessionPaths(locate)
	if real == "" || err != nil {
		return err
	}
	inside, err := b.carrier.private.read(name, maxCopied)
	now := digest(inside, err)
	agreed, _ := b.carrier.sessions.LoadOrStore(real, "")
	if err != nil || now == agreed || digest(os.ReadFile(real)) != agreed {
		return ignoreMissing(err)
	}
	if err = writeOutside(real, inside); err == nil {
		b.carrier.sessions.Store(real, now)
	}
	return err
}
