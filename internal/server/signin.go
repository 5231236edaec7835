package server

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/server/access"
)

// signIn says who is calling. Credentials are judged before the limit is, since
// behind a proxy all clients have one address, and one with a bad token must not
// lock out the rest. excess is true for a failure past the limit.
func (set *Settings) signIn(ctx context.Context, shown access.Credentials, now time.Time) (_ access.Caller, excess bool, _ error) {
	caller, err := set.policy.Authenticate(ctx, shown)
	if err == nil || set.failedSignIns.allow(sourceOf(shown.Address), now) {
		return caller, false, err
	}
	// UNAUTHENTICATED is what makes a client ask for a token or renew one.
	if shown.Authorization != "" && !errors.Is(err, access.ErrExpired) {
		err = problem.New(problem.RateLimited, "these credentials are not valid, and too many sign-ins from this address have failed; valid ones still work")
	}
	return caller, true, err
}

// sourceOf returns whom a host:port counts against. One IPv6 host has a whole /64.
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
