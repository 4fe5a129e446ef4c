package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"operator/store/localpg"
)

// Address says where a database is.
type Address struct {
	// URL is a connection string as psql takes it.
	URL string
	// Private is the server, if it is the private Postgres. The PG variables of
	// a project's shell are not about that one, and are ignored.
	Private *localpg.Server
}

// ErrNotPostgres means that a URL is for another kind of database, or for another kind of client.
var ErrNotPostgres = errors.New("it is not a Postgres URL like postgres://user:password@host/database")

var (
	asURL      = regexp.MustCompile(`^postgres(ql)?://`)
	asKeywords = regexp.MustCompile(`^([a-z_]+\s*=.*\s)?(host|hostaddr|dbname|service)\s*=`)
)

// privateDefaults outweigh the PG variables that the private Postgres's URL says nothing about.
var privateDefaults = []string{"require_auth=", "channel_binding=disable", "sslcertmode=allow",
	"sslnegotiation=postgres", "target_session_attrs=any"}

// hints are client settings that demand nothing, and that the server would refuse.
var hints = []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
	"fallback_application_name", "load_balance_hosts", "sslcompression", "gsslib", "gssdelegation",
	"binary_parameters", "disable_prepared_binary_result"}

var tlsVersions = map[string]uint16{"": 0, "TLSv1": tls.VersionTLS10, "TLSv1.0": tls.VersionTLS10,
	"TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}

// Same reports whether a URL is another spelling of the address.
func (a Address) Same(url string) bool {
	place := func(a Address) string {
		config, err := a.config()
		if err != nil {
			return a.URL
		}
		host := strings.ToLower(config.Host)
		if host == "localhost" || net.ParseIP(host).IsLoopback() || a.Private == nil && strings.HasPrefix(host, "/") {
			host = ""
		}
		return fmt.Sprintf("%s:%d/%s", host, config.Port, cmp.Or(config.Database, config.User))
	}
	return place(a) == place(Address{url, a.Private})
}

// config reads the address as psql would, and refuses what it demands that cannot be had.
func (a Address) config() (*pgconn.Config, error) {
	if !asURL.MatchString(a.URL) && !asKeywords.MatchString(a.URL) {
		return nil, ErrNotPostgres
	}
	if a.Private != nil {
		a = a.with(privateDefaults...)
	}
	config, err := pgconn.ParseConfig(a.URL)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = "the URL" // which may hold a password
		return nil, bad
	}
	if a.Private != nil {
		clear(config.RuntimeParams)
		return config, nil
	}
	// pgconn leaves the settings that it does not know among those for the server.
	params := maps.Clone(config.RuntimeParams)
	take := func(name, variable string) string {
		delete(config.RuntimeParams, name)
		return cmp.Or(params[name], os.Getenv(variable))
	}
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return slices.Contains(hints, name) })
	for name, demanded := range map[string]bool{
		"sslcrl":             take("sslcrl", "PGSSLCRL") != "",
		"sslcrldir":          take("sslcrldir", "PGSSLCRLDIR") != "",
		"requirepeer":        take("requirepeer", "PGREQUIREPEER") != "",
		"requiressl":         take("requiressl", "PGREQUIRESSL") == "1",
		"gssencmode=require": take("gssencmode", "PGGSSENCMODE") == "require",
	} {
		if demanded {
			return nil, fmt.Errorf("it demands %s, which Operator cannot honour", name)
		}
	}
	if ip := take("hostaddr", "PGHOSTADDR"); ip != "" {
		if net.ParseIP(ip) == nil {
			return nil, errors.New("its hostaddr is not one IP address")
		}
		if strings.HasPrefix(config.Host, "/") { // the default, which would beat the address
			return a.with("host=" + ip).config()
		}
		config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{ip}, nil }
	}
	least, knownLeast := tlsVersions[take("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION")]
	most, knownMost := tlsVersions[take("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION")]
	if !knownLeast || !knownMost {
		return nil, errors.New("it names a TLS version that is not like TLSv1.3")
	}
	for _, attempt := range append(config.Fallbacks, &pgconn.FallbackConfig{TLSConfig: config.TLSConfig}) {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = least, most
		}
	}
	return config, nil
}

// with adds settings, each name=value, which beat those of the URL.
func (a Address) with(settings ...string) Address {
	for _, setting := range settings {
		switch {
		case !asURL.MatchString(a.URL):
			a.URL += " " + setting
		case strings.Contains(a.URL, "?"):
			a.URL += "&" + setting
		default:
			a.URL += "?" + setting
		}
	}
	return a
}
