package gke

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/versions"
)

// The keys of Catalog.Facts. Each is present only where it holds.
const (
	factAutopilot        = "autopilot"
	factChannel          = "releaseChannel"
	factDataplaneV2      = "dataplaneV2"
	factDiskDriver       = "diskCsiDriver"
	factRoutes           = "routesBased"
	factWorkloadIdentity = "workloadIdentity"
	factConfidential     = "confidentialNodes"

	// These are the defaults of a new pool. The subnet is a resource name.
	factPrivateNodes   = "privateNodes"
	factImageStreaming = "imageStreaming"
	factMaxPods        = "maxPodsPerNode"
	factSubnet         = "subnet"
	// factPodRanges is followed by the name of each subnet that a new pool may use.
	factPodRanges = "podRanges/"
)

const (
	imageCOS = "COS_CONTAINERD"

	// maxSkew is how many minor versions nodes may be behind the control plane.
	maxSkew = 2

	autopilotRefusal = "cluster %s is an Autopilot cluster, whose nodes and add-ons Google manages; nodepoold needs a Standard cluster"
)

// Catalog returns what the zones of the cluster's region offer.
func (a *Adapter) Catalog(ctx context.Context) (*adapters.Catalog, error) {
	listed, _, err := a.findCluster(ctx)
	var cluster *containerpb.Cluster
	if listed != nil {
		cluster, err = listed.withoutPools()
	} else if err == nil {
		cluster, err = a.getCluster(ctx)
	}
	if err != nil {
		return nil, err
	}
	server, err := share(ctx, a, a.location+"/serverConfig", func(ctx context.Context) (*containerpb.ServerConfig, error) {
		return read[containerpb.ServerConfig](ctx, a, "GetServerConfig", a.location+"/serverConfig")
	})
	if err != nil {
		return nil, err
	}
	own := sorted(cluster.GetLocations())
	others, err := a.otherZones(ctx, own)
	if err != nil {
		return nil, err
	}
	zones := sorted(slices.Concat(own, others))
	types, err := share(ctx, a, "machineTypes "+strings.Join(zones, " "), func(ctx context.Context) ([]*pb.MachineType, error) {
		offers := make([]zoneOffer, len(zones))
		calls, ctx := errgroup.WithContext(ctx)
		for i, zone := range zones {
			calls.Go(func() (err error) {
				offers[i], err = a.offer(ctx, zone)
				return err
			})
		}
		if err := calls.Wait(); err != nil {
			return nil, err
		}
		return machineTypes(offers), nil
	})
	if err != nil {
		return nil, err
	}
	return &adapters.Catalog{
		Zones:             own,
		OtherZones:        others,
		MachineTypes:      types,
		Images:            images(server.GetValidImageTypes()),
		KubernetesVersion: cluster.GetCurrentMasterVersion(),
		NodeVersions:      nodeVersions(cluster, server),
		Facts:             facts(cluster),
	}, nil
}

// otherZones returns the rest of the region's zones. Credentials that may not read the
// region get none, and can still use the cluster's own.
func (a *Adapter) otherZones(ctx context.Context, own []string) ([]string, error) {
	region := "projects/" + a.project + "/regions/" + regionOf(a.traits.Region)
	links, err := share(ctx, a, region, func(ctx context.Context) ([]string, error) {
		return twiceIfEmpty(func() ([]string, error) {
			reply, err := compute[struct{ Zones []string }](ctx, a, get(actionGetRegion, region))
			if err != nil {
				return nil, err
			}
			return reply.Zones, nil
		})
	})
	if adapters.ClassOf(err) == adapters.Auth {
		return nil, nil
	}
	var others []string
	for _, link := range links {
		if zone := path.Base(link); !slices.Contains(own, zone) {
			others = append(others, zone)
		}
	}
	return sorted(others), err
}

// regionOf takes a region, such as us-central1, or one of its zones.
func regionOf(location string) string {
	parts := strings.Split(location, "-")
	return strings.Join(parts[:min(len(parts), 2)], "-")
}

// Image finds nothing: a GKE pool takes an image type, not an image.
func (a *Adapter) Image(_ context.Context, id string) (*pb.Image, error) {
	return nil, adapters.Errorf(adapters.NotFound, "GKE takes no image ID such as %q; use image.os or image.name", id)
}

func (a *Adapter) getCluster(ctx context.Context) (*containerpb.Cluster, error) {
	return read[containerpb.Cluster](ctx, a, "GetCluster", a.cluster)
}

func (a *Adapter) offer(ctx context.Context, zone string) (zoneOffer, error) {
	in := zoneRef{a.project, zone}.path()
	machines, err := computeList[machineType](ctx, a, get(actionListMachineTypes, in+"/machineTypes"))
	if err != nil {
		return zoneOffer{}, err
	}
	accelerators, err := computeList[acceleratorType](ctx, a, get(actionListAcceleratorTypes, in+"/acceleratorTypes"))
	return zoneOffer{zone, machines, accelerators}, err
}

// images leaves out the Docker-era types and those that need an allow-listed project.
func images(imageTypes []string) []*pb.Image {
	var out []*pb.Image
	for _, name := range imageTypes {
		image := &pb.Image{Name: strings.ToUpper(name), Source: pb.Image_PUBLIC}
		switch image.GetName() {
		case imageCOS:
			image.Os = &pb.Os{Family: "cos"}
		case "UBUNTU_CONTAINERD":
			image.Os = &pb.Os{Family: "ubuntu"}
		case "WINDOWS_LTSC_CONTAINERD":
			image.Os, image.Architecture, image.Gpu = &pb.Os{Family: "windows"}, pb.Shape_X86_64, new(false)
		default:
			if !strings.HasSuffix(image.GetName(), "_CONTAINERD") || strings.HasPrefix(image.GetName(), "CUSTOM") {
				continue
			}
		}
		out = append(out, image)
	}
	return out
}

// nodeVersions returns the versions that a pool may have, newest first.
func nodeVersions(cluster *containerpb.Cluster, server *containerpb.ServerConfig) []string {
	master, valid := cluster.GetCurrentMasterVersion(), server.GetValidNodeVersions()
	for _, channel := range server.GetChannels() {
		if channel.GetChannel() == cluster.GetReleaseChannel().GetChannel() {
			valid = channel.GetValidVersions()
		}
	}
	valid = slices.DeleteFunc(append([]string{master}, valid...), func(v string) bool {
		return versions.Compare(v, master) > 0 || versions.MinorsBehind(v, master) > maxSkew
	})
	slices.SortFunc(valid, func(a, b string) int { return versions.Compare(b, a) })
	return slices.Compact(valid)
}

func facts(cluster *containerpb.Cluster) map[string]string {
	out := map[string]string{}
	for fact, holds := range map[string]bool{
		factAutopilot:        cluster.GetAutopilot().GetEnabled(),
		factDataplaneV2:      cluster.GetNetworkConfig().GetDatapathProvider() == containerpb.DatapathProvider_ADVANCED_DATAPATH,
		factDiskDriver:       cluster.GetAddonsConfig().GetGcePersistentDiskCsiDriverConfig().GetEnabled(),
		factRoutes:           !cluster.GetIpAllocationPolicy().GetUseIpAliases(),
		factWorkloadIdentity: cluster.GetWorkloadIdentityConfig().GetWorkloadPool() != "",
		factConfidential:     cluster.GetConfidentialNodes().GetEnabled(),
		factPrivateNodes:     cluster.GetNetworkConfig().GetDefaultEnablePrivateNodes() || cluster.GetPrivateClusterConfig().GetEnablePrivateNodes(), //nolint:staticcheck // older clusters have only this
		factImageStreaming:   cluster.GetNodePoolDefaults().GetNodeConfigDefaults().GetGcfsConfig().GetEnabled(),
	} {
		if holds {
			out[fact] = "true"
		}
	}
	if channel := cluster.GetReleaseChannel().GetChannel(); channel != containerpb.ReleaseChannel_UNSPECIFIED { //nolint:staticcheck // clusters with no channel still exist
		out[factChannel] = channel.String()
	}
	if pods := cluster.GetDefaultMaxPodsConstraint().GetMaxPodsPerNode(); pods > 0 {
		out[factMaxPods] = strconv.FormatInt(pods, 10)
	}
	out[factSubnet] = cluster.GetNetworkConfig().GetSubnetwork()
	for subnet, ranges := range subnetsOf(cluster) {
		out[factPodRanges+subnet] = strings.Join(ranges, " ")
	}
	return out
}
