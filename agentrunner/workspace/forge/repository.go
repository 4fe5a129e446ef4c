// Package forge speaks to the host of a git remote: through the user's own gh
// where that is logged in there, and otherwise by a link for them to follow.
package forge

import (
	"context"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

// Repository is a remote as its host's pages name it. The zero value is one with no pages, such as a folder.
type Repository struct {
	scheme, host string
	// path is OWNER/NAME, or longer on a host with nested groups.
	path string
}

var (
	scpLike  = regexp.MustCompile(`^((?:[^/@]+@)?[^/:]+):(.+)$`)
	hostName = regexp.MustCompile(`^\w[\w.-]*$`)
	repoPath = regexp.MustCompile(`^[\w~][\w.~-]*(/[\w.~-]+)+$`)
	sshHost  = regexp.MustCompile(`(?m)^hostname (?:(?:alt)?ssh\.)?(\S+)$`)
)

// Locate reads the first of a remote's addresses that names a host. A password in it is left behind.
func Locate(ctx context.Context, addresses ...string) Repository {
	for _, address := range addresses {
		if !strings.Contains(address, "://") {
			address = scpLike.ReplaceAllString(address, "ssh://$1/$2")
		}
		u, err := url.Parse(address)
		if err != nil || !hostName.MatchString(u.Hostname()) {
			continue
		}
		r := Repository{u.Scheme, u.Host, strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")}
		if r.scheme != "http" && r.scheme != "https" {
			r.scheme, r.host = "https", u.Hostname()
			// People with two accounts name the host by an alias, which -G looks up without connecting.
			settings, _ := exec.CommandContext(ctx, "ssh", "-G", "--", r.host).Output()
			if found := sshHost.FindSubmatch(settings); found != nil {
				r.host = string(found[1])
			}
		}
		if repoPath.MatchString(r.path) {
			return r
		}
	}
	return Repository{}
}

func (r Repository) page() string { return r.scheme + "://" + r.host + "/" + r.path }

// PullURL is the page of a pull request.
func (r Repository) PullURL(number int) string { return r.page() + "/pull/" + strconv.Itoa(number) }

func (r Repository) owner() string {
	owner, _, _ := strings.Cut(r.path, "/")
	return owner
}

// Route is the way from the git branch Head, in a repository that may be a fork, to Target.
type Route struct {
	From, To     Repository
	Head, Target string
}

func (r Route) head() string {
	if r.From.owner() != r.To.owner() && r.From.host == r.To.host {
		return r.From.owner() + ":" + r.Head
	}
	return r.Head
}

// maxLink is about what hosts take in an address.
const maxLink = 6000

// CompareURL is the page where a person can open the pull request, or "" if the remote has none.
func (r Route) CompareURL(title, body string) string {
	if r.To.host == "" {
		return ""
	}
	if len(url.QueryEscape(body)) > maxLink {
		body = ""
	}
	switch {
	case strings.Contains(r.From.host, "gitlab"):
		return r.From.page() + "/-/merge_requests/new?" + url.Values{"merge_request[source_branch]": {r.Head}, "merge_request[target_branch]": {r.Target},
			"merge_request[title]": {title}, "merge_request[description]": {body}}.Encode()
	case r.From.host == "bitbucket.org":
		return r.From.page() + "/pull-requests/new?" + url.Values{"source": {r.Head}, "dest": {r.Target}}.Encode()
	}
	compare := url.URL{Path: "/compare/" + r.Target + "..." + r.head(), RawQuery: url.Values{"expand": {"1"}, "title": {title}, "body": {body}}.Encode()}
	return r.To.page() + compare.String()
}
