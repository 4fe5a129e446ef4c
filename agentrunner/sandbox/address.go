package sandbox

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"operator/store/internet"
)

// Host is where a connection is to go.
type Host struct {
	// Name is a host name in lower case, or an address.
	Name string
	Port uint16
}

// String writes the host as a fetch rule does, which leaves out the web's two usual ports.
func (h Host) String() string {
	text := net.JoinHostPort(h.Name, strconv.Itoa(int(h.Port)))
	if h.Port == 80 || h.Port == 443 {
		return text[:strings.LastIndex(text, ":")]
	}
	return text
}

// URL is the host as the target of a fetch.
func (h Host) URL() string {
	if h.Port == 80 {
		return "http://" + h.String()
	}
	return "https://" + h.String()
}

// hostName ends in a word, since resolvers read 2130706433 and 0x7f.1 as addresses.
var hostName = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

// parseHost accepts only spellings that a person and a resolver read alike.
func parseHost(name, port string) (Host, bool) {
	number, err := strconv.ParseUint(port, 10, 16)
	h := Host{strings.TrimSuffix(strings.ToLower(name), "."), uint16(number)}
	if address, notOne := netip.ParseAddr(name); notOne == nil {
		h.Name = address.Unmap().String()
		return h, err == nil && number > 0 && address.Zone() == ""
	}
	return h, err == nil && number > 0 && len(h.Name) <= 253 && hostName.MatchString(h.Name)
}

// literal returns the address that a host stands for without any lookup.
func (h Host) literal() (netip.Addr, bool) {
	if h.Name == "localhost" || strings.HasSuffix(h.Name, ".localhost") {
		return loopbacks[0], true
	}
	address, err := netip.ParseAddr(h.Name)
	return address, err == nil
}

// usable returns those of a host's addresses that may be dialled: the public ones, and any other that is named.
func usable(addresses, own []netip.Addr, port uint16, named func(Host) bool) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool {
		return !internet.Public(address, own) && !named(Host{address.Unmap().String(), port})
	})
}
