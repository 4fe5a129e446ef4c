// Package internet tells the public internet's addresses from those that lead into this machine or its networks.
package internet

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

func prefixes(text string) (all []netip.Prefix) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParsePrefix(word))
	}
	return all
}

var (
	// reserved are the ranges, besides those that package netip knows, that do not lead to the public internet.
	reserved = prefixes("0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 ::/96 64:ff9b:1::/48 2001::/32 2002::/16 fec0::/10")
	nat64    = netip.MustParsePrefix("64:ff9b::/96")
)

// Public reports whether an address is on the internet, and none of this machine's own.
func Public(address netip.Addr, own []netip.Addr) bool {
	if address = address.Unmap().WithZone(""); nat64.Contains(address) {
		bytes := address.As16()
		address = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && !slices.Contains(own, address) &&
		!slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(address) })
}

// Own returns this machine's addresses.
func Own() (own []netip.Addr) {
	all, _ := net.InterfaceAddrs()
	for _, one := range all {
		if prefix, err := netip.ParsePrefix(one.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own
}
