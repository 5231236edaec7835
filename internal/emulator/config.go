package emulator

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"buf.build/go/protoyaml"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/kubeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	syncInterval    = time.Second
	minPollInterval = 100 * time.Millisecond
	// requestsPerSecond makes up for polling and syncing some thirty times as
	// often as the real clouds' limits were chosen for.
	requestsPerSecond = 500
)

// Config returns a config for the demo clusters of the given providers, and
// writes their credentials and kubeconfigs into dir.
func (e *Emulator) Config(dir string, providers ...string) (*configpb.Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	errs := []error{os.MkdirAll(dir, 0o700)}
	written := map[string]bool{}
	endpoint := sim.Endpoint{URL: e.URL, Secret: func(name, value string) *configpb.Secret {
		file := filepath.Join(dir, name)
		if !written[name] {
			written[name], errs = true, append(errs, os.WriteFile(file, []byte(value), 0o600))
		}
		return &configpb.Secret{Source: &configpb.Secret_File{File: file}}
	}}
	config := &configpb.Config{PollInterval: durationpb.New(max(e.Delay/10, minPollInterval)), SyncInterval: durationpb.New(syncInterval)}
	for _, provider := range providers {
		cloud, err := e.cloud(provider)
		if err != nil {
			return nil, err
		}
		for endpoint.Cluster = range e.Clusters {
			cluster := cloud.Config(endpoint)
			cluster.RateLimit = &configpb.RateLimit{RequestsPerSecond: requestsPerSecond}
			if e.Kubernetes {
				cluster.Kubeconfig = endpoint.Secret(cluster.GetName()+".kubeconfig", kubeemu.Kubeconfig(e.URL, sim.ClusterRef{Cloud: provider, Cluster: endpoint.Cluster}))
			}
			config.Clusters = append(config.Clusters, cluster)
		}
	}
	return config, errors.Join(errs...)
}

// WriteConfig writes a config for all the clouds, with its credentials in a
// folder beside it. The file appears whole, so a script may wait for it.
func (e *Emulator) WriteConfig(path string) error {
	dir := path + ".secrets"
	config, err := e.Config(dir, e.providers...)
	if err != nil {
		return err
	}
	// ESS's emulator bills in yuan. The rate is as made-up as the prices.
	config.ExchangeRates = map[string]float64{"USD": 1, "CNY": 0.14}
	data, err := protoyaml.MarshalOptions{Indent: 2}.Marshal(config)
	if err != nil {
		return err
	}
	draft := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
