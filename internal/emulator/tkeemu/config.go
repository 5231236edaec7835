package tkeemu

import (
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// Config returns the config of a demo cluster. The first, tke-demo, is the main
// cluster.
func (*Cloud) Config(site sim.Site) *configpb.Cluster {
	return &configpb.Cluster{Name: cloudName + "-" + sim.DemoName(site.Cluster), Provider: &configpb.Cluster_Tke{Tke: &configpb.Tke{
		Region:    Region,
		ClusterId: demoClusterID(site.Cluster),
		Endpoint:  site.URL,
		Identity: &configpb.Tke_Credentials_{Credentials: &configpb.Tke_Credentials{
			SecretId:  site.Secret("tke-secret-id", SecretID),
			SecretKey: site.Secret("tke-secret-key", SecretKey),
		}},
		Subnets:        SubnetIDs(),
		SecurityGroups: []string{SecurityGroupID},
		LoginKey:       LoginKeyID,
	}}}
}
