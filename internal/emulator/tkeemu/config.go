package tkeemu

import (
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// Config returns the config of a demo cluster. The first, tke-demo, is the main
// cluster.
func (*Cloud) Config(endpoint sim.Endpoint) *configpb.Cluster {
	return &configpb.Cluster{Name: cloudName + "-" + sim.DemoName(endpoint.Cluster), Provider: &configpb.Cluster_Tke{Tke: &configpb.Tke{
		Region:    Region,
		ClusterId: demoClusterID(endpoint.Cluster),
		Endpoint:  endpoint.URL,
		Identity: &configpb.Tke_Credentials_{Credentials: &configpb.Tke_Credentials{
			SecretId:  endpoint.Secret("tke-secret-id", SecretID),
			SecretKey: endpoint.Secret("tke-secret-key", SecretKey),
		}},
		Subnets:        SubnetIDs(),
		SecurityGroups: []string{SecurityGroupID},
		LoginKey:       LoginKeyID,
	}}}
}
