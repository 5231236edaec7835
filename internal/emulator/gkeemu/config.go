package gkeemu

import (
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// Config returns the config of a demo cluster. The first, gke-demo, is the main
// cluster.
func (*Cloud) Config(endpoint sim.Endpoint) *configpb.Cluster {
	key, err := ServiceAccountKey(endpoint.URL)
	if err != nil {
		panic(err) // only a broken source of randomness gets here
	}
	name := sim.DemoName(endpoint.Cluster)
	return &configpb.Cluster{Name: cloudName + "-" + name, Provider: &configpb.Cluster_Gke{Gke: &configpb.Gke{
		Project:   ProjectID,
		Location:  Region,
		ClusterId: name,
		Endpoint:  endpoint.URL,
		Identity: &configpb.Gke_Credentials_{Credentials: &configpb.Gke_Credentials{
			ServiceAccountKey: endpoint.Secret("gke-key.json", string(key)),
		}},
	}}}
}
