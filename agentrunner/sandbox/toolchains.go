package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// installed are the parts of an installation beside its bin. The whole of the folder
// would be too much: ~/.cargo holds a login, and ~/go other projects.
var installed = strings.Fields("bin lib lib64 libexec include share versions installs plugins shims conf jmods release pyvenv.cfg ssl Cellar opt")

// locations are the variables that say where a toolchain or its certificates lie.
var locations = strings.Fields("GOROOT JAVA_HOME DOTNET_ROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE")

// addToolchains makes the programs on PATH readable, with what they need. It returns the paths from which programs are run outside.
func (b *Box) addToolchains(self string) (run []string) {
	l := b.layout
	for _, name := range locations {
		l.expose(b.env.get(name))
	}
	for _, file := range b.spec.Agent.Files {
		l.expose(file)
	}
	for _, program := range []string{self, b.spec.Agent.Program} {
		run = append(run, l.addProgram(program, b.home))
	}
	for _, dir := range b.env.path() {
		if within(b.spec.Place.Root, RealPath(dir)) {
			run = append(run, dir, RealPath(dir))
			continue
		}
		// The distribution's own links stay within the system, and there are thousands.
		if real := l.addPrograms(dir, b.home); real != "" && real != "/usr/bin" && real != "/usr/sbin" {
			entries, _ := os.ReadDir(real)
			for _, entry := range entries {
				if entry.Type() == fs.ModeSymlink {
					run = append(run, l.addProgram(filepath.Join(real, entry.Name()), b.home))
				}
			}
		}
	}
	return run
}

// addProgram adds a program and its installation, and returns its path without links.
func (l *layout) addProgram(path, home string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return ""
	}
	real := l.link(path)
	if real == "" || l.shows(real) {
		return real
	}
	if modules, _, ok := strings.Cut(real, "/node_modules/"); ok {
		l.expose(modules + "/node_modules")
	} else if dir := filepath.Dir(real); filepath.Base(dir) == "bin" {
		l.addPrograms(dir, home)
	}
	return l.expose(real)
}

// addPrograms adds a folder of programs and their installation, and returns its path without links.
func (l *layout) addPrograms(dir, home string) string {
	real := l.link(dir)
	if real == "" || l.shows(real) {
		return real
	} else if slices.Contains(l.hostile, real) { // it is a whole project
		return ""
	}
	l.expose(real)
	prefix, parts := filepath.Dir(real), installed
	switch name := filepath.Base(real); {
	case slices.Contains(l.hostile, prefix):
		parts = nil
	case name == ".bin" && filepath.Base(prefix) == "node_modules", exists(filepath.Join(prefix, "pkg", "tool")):
		parts = []string{"."}
	case !slices.Contains([]string{"bin", "sbin", "shims", "condabin"}, name) || within(prefix, home):
		parts = nil
	case filepath.Base(prefix) == ".local":
		parts = []string{"lib", "libexec", "include"}
	case filepath.Base(prefix) == ".cargo":
		parts = []string{"../.rustup/toolchains", "../.rustup/settings.toml"}
	}
	for _, part := range parts {
		l.expose(filepath.Join(prefix, part))
	}
	return real
}
