package oke

import (
	"cmp"
	"context"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	ce "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// memoConfiguration holds the instance configuration that this change made.
const memoConfiguration = "configuration"

type launchDetails = core.InstanceConfigurationLaunchInstanceDetails

// template is the part of a spec that an instance configuration holds.
type template struct {
	id          string
	spec        *pb.NodePool
	stamp       string
	takesTaints bool
}

// template reads a pool's instance configuration. One never changes, so the
// pool's last view serves for as long as it names the same.
func (a *Adapter) template(ctx context.Context, pool, id string) (*template, error) {
	if old := a.cache.get(pool); old != nil && old.template.id == id {
		return old.template, nil
	}
	details, err := a.instanceDetails(ctx, id)
	if err != nil {
		return nil, err
	}
	launch := details.LaunchDetails
	size := val(launch.ShapeConfig)
	source, _ := launch.SourceDetails.(core.InstanceConfigurationInstanceSourceViaImageDetails)
	spec := &pb.NodePool{
		Shape:             readShape(val(launch.Shape), size.Ocpus, size.MemoryInGBs),
		Image:             adapters.ImageByID(val(source.ImageId)),
		BootDisk:          &pb.BootDisk{SizeGib: int32(val(source.BootVolumeSizeInGBs))},
		KubernetesVersion: launch.Metadata[metaVersion],
		Labels:            adapters.ParseLabels(launch.Metadata[metaLabels]),
		Taints:            readTaints(launch.Metadata),
		Oke:               &pb.OkeOptions{PodNetwork: readPodMetadata(launch.Metadata)},
	}
	spec.Shape.CpuBaseline = baselineOf(size.BaselineOcpuUtilization)
	return &template{id: id, spec: spec, stamp: launch.Metadata[metaStamp], takesTaints: takesTaints(launch.Metadata)}, nil
}

// readPodMetadata returns the VCN-native pod network in an instance's metadata,
// or nil.
func readPodMetadata(metadata map[string]string) *pb.OkeOptions_PodNetwork {
	if metadata[metaNativePods] != "true" {
		return nil
	}
	list := func(key string) []string {
		return sorted(strings.FieldsFunc(metadata[key], func(r rune) bool { return r == ',' }))
	}
	pods, _ := strconv.ParseInt(metadata[metaMaxPods], 10, 32)
	return &pb.OkeOptions_PodNetwork{SubnetIds: list(metaPodSubnets), NsgIds: list(metaPodNSGs), MaxPodsPerNode: cmp.Or(int32(pods), podsPerVNIC)}
}

// instanceDetails reads a configuration. Its LaunchDetails are never nil.
func (a *Adapter) instanceDetails(ctx context.Context, id string) (core.ComputeInstanceDetails, error) {
	reply, err := call(ctx, &a.clients, a.pools.GetInstanceConfiguration, core.GetInstanceConfigurationRequest{InstanceConfigurationId: &id})
	details, _ := reply.InstanceDetails.(core.ComputeInstanceDetails)
	details.LaunchDetails = cmp.Or(details.LaunchDetails, &launchDetails{})
	return details, err
}

// createConfiguration makes a new pool's configuration, or an edited copy of a
// live pool's. The retry token makes a repeat return the first.
func (a *Adapter) createConfiguration(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	if run.Memo[memoConfiguration] != "" {
		return done, nil
	}
	base, changes := a.liveInstanceDetails, fieldsOf(run.Step)
	if run.Kind == adapters.Create {
		base, changes = a.newInstanceDetails, everyField
	}
	details, err := base(ctx, run)
	if err != nil {
		return working, err
	}
	if err := editLaunch(details.LaunchDetails, run.Want.GetSpec(), changes); err != nil {
		return working, err
	}
	reply, err := call(ctx, &a.clients, a.pools.CreateInstanceConfiguration, core.CreateInstanceConfigurationRequest{
		OpcRetryToken: &run.Key,
		CreateInstanceConfiguration: core.CreateInstanceConfigurationDetails{
			CompartmentId: &a.cfg.CompartmentId, DisplayName: &run.Ref.NativeName, FreeformTags: a.ownTags(run.Ref), InstanceDetails: details,
		},
	})
	if err != nil {
		return working, err
	}
	run.Memo[memoConfiguration] = val(reply.Id)
	return done, nil
}

// ownTags mark an instance pool or configuration as ours, and as the cluster's.
func (a *Adapter) ownTags(ref adapters.Ref) map[string]string {
	tags := markerTags(ref.Marker)
	tags[clusterTag] = a.cfg.GetClusterId()
	return tags
}

// newInstanceDetails holds what comes from the cluster rather than the spec.
func (a *Adapter) newInstanceDetails(ctx context.Context, _ *adapters.Run) (core.ComputeInstanceDetails, error) {
	host, ca, err := a.apiServer(ctx)
	if err != nil {
		return core.ComputeInstanceDetails{}, err
	}
	metadata := map[string]string{metaAPIServer: host, metaClusterCA: ca, metaUserData: encode(selfManagedScript(host, ca))}
	if key := a.cfg.GetLoginKey(); key != "" {
		metadata[metaLoginKey] = key
	}
	return core.ComputeInstanceDetails{LaunchDetails: &launchDetails{
		CompartmentId:     &a.cfg.CompartmentId,
		Metadata:          metadata,
		CreateVnicDetails: &core.InstanceConfigurationCreateVnicDetails{AssignPublicIp: new(false), NsgIds: a.cfg.GetSecurityGroups()},
		// A burstable VM cannot use SR-IOV, which an image may default to.
		LaunchOptions: &core.InstanceConfigurationLaunchOptions{NetworkType: core.InstanceConfigurationLaunchOptionsNetworkTypeParavirtualized},
	}}, nil
}

func (a *Adapter) liveInstanceDetails(ctx context.Context, run *adapters.Run) (core.ComputeInstanceDetails, error) {
	pool, err := a.getInstancePool(ctx, run.Live.NativeID)
	if err != nil {
		return core.ComputeInstanceDetails{}, err
	}
	return a.instanceDetails(ctx, val(pool.InstanceConfigurationId))
}

// editLaunch writes the changed fields of a spec into launch details.
func editLaunch(launch *launchDetails, spec *pb.NodePool, changes fieldSet) error {
	if changes(pathShape) {
		shape := spec.GetShape()
		launch.Shape = new(shapeName(shape))
		// Memory is always sent: its default shrinks with the baseline.
		launch.ShapeConfig = &core.InstanceConfigurationLaunchInstanceShapeConfigDetails{
			Ocpus: new(ocpusOf(shape)), MemoryInGBs: new(float32(shape.GetMemoryGib())),
			BaselineOcpuUtilization: core.InstanceConfigurationLaunchInstanceShapeConfigDetailsBaselineOcpuUtilizationEnum(shape.GetCpuBaseline().String()),
		}
	}
	if changes(pathImage, pathBootSize) {
		source, _ := launch.SourceDetails.(core.InstanceConfigurationInstanceSourceViaImageDetails)
		wanted := nodeSource(spec)
		source.ImageId, source.BootVolumeSizeInGBs = wanted.ImageId, wanted.BootVolumeSizeInGBs
		launch.SourceDetails = source
	}
	metadata := map[string]string{}
	maps.Copy(metadata, launch.Metadata)
	launch.Metadata = metadata
	if changes(pathVersion) {
		metadata[metaVersion] = spec.GetKubernetesVersion()
	}
	if changes(pathLabels) {
		metadata[metaLabels] = adapters.FormatLabels(spec.GetLabels())
	}
	if pods := spec.GetOke().GetPodNetwork(); changes(pathPodNetwork) && pods != nil {
		metadata[metaNativePods] = "true"
		metadata[metaMaxPods] = strconv.Itoa(int(pods.GetMaxPodsPerNode()))
		metadata[metaPodSubnets] = strings.Join(pods.GetSubnetIds(), ",")
		metadata[metaPodNSGs] = strings.Join(pods.GetNsgIds(), ",")
	}
	if changes(stampPaths...) {
		metadata[metaStamp] = stampOf(spec)
	}
	if changes(pathTaints) {
		return writeTaints(metadata, spec.GetTaints())
	}
	return nil
}

// apiServer returns what a self-managed node needs to join: the API server's
// private address, and its CA certificate in base64.
func (a *Adapter) apiServer(ctx context.Context) (host, ca string, err error) {
	cluster, err := a.cluster(ctx)
	if err != nil {
		return "", "", err
	}
	if host, _, err = net.SplitHostPort(val(val(cluster.Endpoints).PrivateEndpoint)); err != nil {
		return "", "", adapters.Errorf(adapters.Refused, "the cluster has no private endpoint for self-managed nodes to join")
	}
	reply, err := call(ctx, &a.clients, a.engine.CreateKubeconfig, ce.CreateKubeconfigRequest{
		ClusterId: &a.cfg.ClusterId,
		CreateClusterKubeconfigContentDetails: ce.CreateClusterKubeconfigContentDetails{
			TokenVersion: new("2.0.0"), Endpoint: ce.CreateClusterKubeconfigContentDetailsEndpointPrivateEndpoint,
		},
	})
	if err != nil {
		return "", "", err
	}
	var kubeconfig struct {
		Clusters []struct {
			Cluster struct {
				CA string `yaml:"certificate-authority-data"`
			} `yaml:"cluster"`
		} `yaml:"clusters"`
	}
	// The decoder's error is dropped, since it quotes the file.
	if yaml.NewDecoder(reply.Content).Decode(&kubeconfig) != nil || len(kubeconfig.Clusters) == 0 || kubeconfig.Clusters[0].Cluster.CA == "" {
		return "", "", adapters.Errorf(adapters.Refused, "the cluster's kubeconfig holds no CA certificate")
	}
	return host, kubeconfig.Clusters[0].Cluster.CA, nil
}

// deleteConfigurations removes the configurations that were made for the pool,
// except the one that it uses. There is more than one only if an earlier change
// stopped half way.
func (a *Adapter) deleteConfigurations(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	var inUse string
	if run.Live != nil {
		pool, err := a.getInstancePool(ctx, run.Live.NativeID)
		if err != nil {
			return working, err
		}
		inUse = val(pool.InstanceConfigurationId)
	}
	all, err := everyPage(func(page *string) ([]core.InstanceConfigurationSummary, *string, error) {
		reply, err := call(ctx, &a.clients, a.pools.ListInstanceConfigurations, core.ListInstanceConfigurationsRequest{
			CompartmentId: &a.cfg.CompartmentId, Limit: new(pageSize), Page: page,
		})
		return reply.Items, reply.OpcNextPage, err
	})
	if err != nil {
		return working, err
	}
	for _, c := range all {
		if val(c.Id) != inUse && val(c.DisplayName) == run.Ref.NativeName && c.FreeformTags[clusterTag] == a.cfg.GetClusterId() {
			if err := a.deleteConfiguration(ctx, val(c.Id)); err != nil {
				return working, err
			}
		}
	}
	return done, nil
}

func (a *Adapter) deleteConfiguration(ctx context.Context, id string) error {
	_, err := call(ctx, &a.clients, a.pools.DeleteInstanceConfiguration, core.DeleteInstanceConfigurationRequest{InstanceConfigurationId: &id})
	return err
}
