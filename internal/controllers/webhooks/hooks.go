// Package webhooks tells other systems what has happened.
//
// An event is a job in the store's queue, added in the transaction that makes it true, so
// neither is stored without the other. Each webhook has a queue of its own, and one that
// hangs uses up only its own workers.
package webhooks

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/filter"
	"github.com/nodepoold/nodepoold/internal/problem"
)

// The types of event.
const (
	operationFailed    = "operation.failed"
	operationSucceeded = "operation.succeeded"
	poolDegraded       = "pool.degraded"
	poolRecovered      = "pool.recovered"
	poolDrifted        = "pool.drifted"
	poolMissing        = "pool.missing"
	fleetShort         = "fleet.short"
	rolloutStopped     = "rollout.stopped"
	// testEvent is sent only by Hook.Test.
	testEvent = "test"
)

var (
	defaultEvents = []string{operationFailed, poolDegraded, poolRecovered, poolDrifted, poolMissing, fleetShort, rolloutStopped}
	allEvents     = append([]string{operationSucceeded}, defaultEvents...)
)

// minKeyBytes is the least that Standard Webhooks allows.
const minKeyBytes = 24

// Hook is one webhook of the config. Its URL may hold a secret, so only its name is shown.
type Hook struct {
	Name   string
	config *configpb.Webhook
	format format
	match  func(*pb.Event) bool
}

// Parse checks a config's webhooks. An error names the key at fault.
func Parse(config *configpb.Config) (hooks []*Hook, _ error) {
	for i, c := range config.GetWebhooks() {
		hook, key, err := parse(c, hooks)
		if err != nil {
			return nil, fmt.Errorf("webhooks[%d].%s: %w", i, key, err)
		}
		hooks = append(hooks, hook)
	}
	return hooks, nil
}

func parse(c *configpb.Webhook, others []*Hook) (_ *Hook, key string, _ error) {
	h := &Hook{config: c}
	if (c.GetUrl() == "") == (c.GetUrlFrom() == nil) {
		return nil, "url", errors.New("give either it or urlFrom")
	}
	target, err := h.url()
	if err != nil && c.GetUrlFrom() != nil {
		return nil, "urlFrom", err
	} else if err != nil {
		return nil, "url", err
	}
	var known bool
	if h.format, known = formats[strings.ToLower(cmp.Or(c.GetFormat(), "cloudevents"))]; !known {
		return nil, "format", errors.New("use cloudevents or slack")
	}
	if signer, err := h.signer(); err != nil {
		return nil, "secret", err
	} else if signer == nil && h.format.needsSecret {
		return nil, "secret", errors.New("say where the signing key is; `echo whsec_$(openssl rand -base64 32)` makes one")
	}
	if i := slices.IndexFunc(c.GetEvents(), func(event string) bool { return !slices.Contains(allEvents, event) }); i >= 0 {
		return nil, fmt.Sprintf("events[%d]", i), fmt.Errorf("there is no event %q; there are %s", c.GetEvents()[i], strings.Join(allEvents, ", "))
	}
	if h.match, err = filter.Compile[*pb.Event](c.GetFilter()); err != nil {
		return nil, "filter", errors.New(problem.From(err).Violations[0].GetDescription())
	}
	taken := func(name string) bool {
		return slices.ContainsFunc(others, func(other *Hook) bool { return other.Name == name })
	}
	if h.Name = c.GetName(); taken(h.Name) {
		return nil, "name", fmt.Errorf("%s is there twice", h.Name)
	}
	for n := 0; h.Name == "" || taken(h.Name); n++ {
		h.Name = defaultName(target, c, n)
	}
	return h, "", nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// defaultName goes by what the config says, so a secret URL can change under the same name.
func defaultName(target *url.URL, c *configpb.Webhook, n int) string {
	const longestHost = 32
	host := notInName.ReplaceAllString(strings.ToLower(target.Hostname()), "-")
	hash := sha256.Sum256(fmt.Append(nil, c.GetUrl(), c.GetUrlFrom().Origin(), n))
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", strings.Trim(host[:min(len(host), longestHost)], "-"), hash[:3]), "-")
}

// url reads its source at each call, as signer does, so that it can be rotated.
func (h *Hook) url() (*url.URL, error) {
	text, err := h.config.GetUrlFrom().Read()
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(cmp.Or(text, h.config.GetUrl()))
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return nil, errors.New("it is not a URL such as https://example.com/hook")
	}
	return parsed, nil
}

// signer returns nil if the webhook has no secret.
func (h *Hook) signer() (*standardwebhooks.Webhook, error) {
	text, err := h.config.GetSecret().Read()
	if text == "" {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return nil, fmt.Errorf("it must be whsec_ and at least %d bytes in base64; `echo whsec_$(openssl rand -base64 32)` makes one", minKeyBytes)
	}
	return standardwebhooks.NewWebhookRaw(key)
}

func (h *Hook) wants(event *pb.Event) bool {
	types := h.config.GetEvents()
	if len(types) == 0 {
		types = defaultEvents
	}
	return slices.Contains(types, event.GetType()) && h.match(event)
}
