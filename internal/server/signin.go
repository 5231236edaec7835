package server

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// signIn authenticates a caller. It checks the credentials before the limit on
// failed sign-ins, because behind a proxy all clients have one address, and one
// with a bad token must not lock out the rest. overLimit is true for a failure
// past the limit.
func (set *Settings) signIn(ctx context.Context, creds access.Credentials, now time.Time) (_ access.Caller, overLimit bool, _ error) {
	caller, err := set.policy.Authenticate(ctx, creds)
	if err == nil || set.failedSignIns.allow(sourceOf(creds.Address), now) {
		return caller, false, err
	}
	// Missing and expired credentials keep UNAUTHENTICATED, since that is what
	// makes a client ask for a token or renew one.
	if creds.Authorization != "" && !errors.Is(err, access.ErrExpired) {
		err = problem.New(problem.RateLimited, "these credentials are not valid, and too many sign-ins from this address have failed; valid ones still work")
	}
	return caller, true, err
}

// sourceOf returns the key under which a host:port counts against limits: its
// IPv4 address, or its IPv6 /64, since one host can use a whole /64.
func sourceOf(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return address
	}
	ip := parsed.Addr().Unmap()
	if ip.Is4() {
		return ip.String()
	}
	return netip.PrefixFrom(ip, 64).Masked().String()
}
