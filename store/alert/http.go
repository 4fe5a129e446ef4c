package alert

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"operator/store"
	"operator/store/internet"
)

var errPrivate = errors.New("not an address on the public internet")

// noRedirects keeps a signed message, and a check of its address, from being led elsewhere.
func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func openClient() *http.Client {
	return &http.Client{CheckRedirect: noRedirects, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}}
}

// guardedClient checks the address that it is about to dial, so no answer of DNS gets around it. A proxy would, so it uses none.
func guardedClient() *http.Client {
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !internet.Public(to.Addr(), internet.Own()) {
			return errPrivate
		}
		return nil
	}}
	return &http.Client{CheckRedirect: noRedirects, Transport: &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}}
}

// receiptFor is in our own words, since an error or an answer may quote the URL, which is a secret.
func receiptFor(res *http.Response, err error) (r store.Receipt) {
	if err != nil {
		return store.Receipt{Problem: problem(err)}
	}
	defer res.Body.Close()
	if res.StatusCode/100 == 2 {
		if res.ContentLength >= 0 { // so that the connection can be used again
			_, _ = io.CopyN(io.Discard, res.Body, 4096)
		}
		return r
	}
	r.Problem = strings.TrimSpace(fmt.Sprintf("It answered %d %s", res.StatusCode, http.StatusText(res.StatusCode))) + "."
	if res.StatusCode/100 == 3 {
		r.Problem += " Redirects are not followed."
	}
	asked := res.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		r.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(asked); err == nil {
		r.RetryAfter = time.Until(at)
	}
	return r
}

func problem(err error) string {
	_, dns := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	errno, system := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, errPrivate):
		return "Its address is not on the public internet. An owner can allow a push service of your own with push_hosts."
	case errors.Is(err, context.Canceled):
		return "It had not answered when the sending process exited."
	case dns:
		return "Its host name could not be looked up."
	case errors.Is(err, context.DeadlineExceeded):
		return "It did not answer in time."
	case certificate:
		return "Its TLS certificate is not valid."
	case errors.Is(err, http.ErrSchemeMismatch):
		return "It speaks HTTP, but its URL says https."
	case system:
		return "The connection failed: " + errno.Error() + "."
	}
	return "The connection ended without an answer."
}
