package rule

import "strings"

// HostSet is a ready choice of hosts for a project's sandboxes to reach.
type HostSet struct {
	Name, Label string
	Hosts       []string
}

// HostSets are the sets that a project's page offers.
var HostSets = []HostSet{
	{"registries", "The usual package registries", strings.Fields(`registry.npmjs.org registry.yarnpkg.com proxy.golang.org sum.golang.org
		pypi.org files.pythonhosted.org crates.io index.crates.io static.crates.io rubygems.org index.rubygems.org repo.maven.apache.org repo1.maven.org
		plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org api.nuget.org repo.packagist.org repo.hex.pm pub.dev conda.anaconda.org`)},
	{"github", "GitHub", strings.Fields("github.com api.github.com codeload.github.com *.githubusercontent.com")},
}

// Rules returns the rules that allow the set's hosts.
func (s HostSet) Rules() (rules []Rule) {
	for _, host := range s.Hosts {
		rules = append(rules, Rule{Effect: Allow, Kind: Fetch, Pattern: host})
	}
	return rules
}
