package server

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/rs/cors"

	"github.com/nodepoold/nodepoold/internal/access"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
)

// The defaults of the config's limits. docs/access.md lists them.
const (
	defaultRequestsPerSecond = 1000
	defaultWatchers          = 10000
	defaultWatchersPerCaller = 2000
	defaultSlowClient        = 30 * time.Second
)

// Settings are the part of a config that the server acts on, with its files read.
type Settings struct {
	policy *access.Policy
	// tls is nil without TLS.
	tls     *certificates
	origins []string
	cors    *cors.Cors
	// rates is nil if there is no limit.
	rates                       *rates
	watchers, watchersPerCaller int
	slowClient                  time.Duration
}

// NewSettings checks a config's access, TLS and limits.
func NewSettings(config *configpb.Config) (*Settings, error) { return newSettings(config, nil) }

func newSettings(config *configpb.Config, previous *access.Policy) (_ *Settings, err error) {
	limits := config.GetLimits()
	set := &Settings{
		origins:    config.GetAccess().GetCorsOrigins(),
		watchers:   cmp.Or(int(limits.GetMaxWatchers()), defaultWatchers),
		slowClient: cmp.Or(limits.GetSlowClientTimeout().AsDuration(), defaultSlowClient),
	}
	set.cors = newCORS(set.origins)
	var authorities []*x509.Certificate
	if config.GetTls() != nil {
		if set.tls, err = loadCertificates(config.GetTls()); err != nil {
			return nil, err
		}
		authorities = set.tls.authorities
	}
	if set.policy, err = access.NewPolicy(config, authorities, previous); err != nil {
		return nil, err
	}
	// Without authentication there is in effect one caller, who has no others to starve.
	perSecond, perCaller := 0, set.watchers
	if set.policy.Enabled() {
		perSecond, perCaller = defaultRequestsPerSecond, defaultWatchersPerCaller
	}
	if limits != nil && limits.RequestsPerSecond != nil {
		perSecond = int(limits.GetRequestsPerSecond())
	}
	set.rates, set.watchersPerCaller = newRates(perSecond), cmp.Or(int(limits.GetMaxWatchersPerCaller()), perCaller)
	return set, nil
}

// mayListen refuses an address that others could reach, if nothing says who they are.
func (set *Settings) mayListen(addr *net.TCPAddr) error {
	if !addr.IP.IsLoopback() && !set.policy.Enabled() {
		return fmt.Errorf("%s is not a loopback address, and the config has no authentication", addr)
	}
	return nil
}

// Prepare returns the settings of a new config, unless the running server cannot
// take them. It changes nothing.
func (s *Server) Prepare(config *configpb.Config) (*Settings, error) {
	old := s.settings.Load()
	set, err := newSettings(config, old.policy)
	if err != nil {
		return nil, err
	}
	if (set.tls == nil) != (old.tls == nil) {
		return nil, errors.New("tls: turning it on or off takes a restart")
	}
	for _, addr := range s.addresses {
		if err := set.mayListen(addr); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// Apply puts prepared settings in force. By the time it returns, the watches and
// waits that they or the service's fleet no longer allow have been told to end.
func (s *Server) Apply(set *Settings) {
	s.held.mu.Lock()
	defer s.held.mu.Unlock()
	s.settings.Store(set)
	for c := range s.held.calls {
		s.review(c, set)
	}
}
