package tke

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
	"github.com/nodepoold/nodepoold/internal/fields"
)

func (a *Adapter) createRequest(change *adapters.Change) (*createPoolRequest, error) {
	spec := firstSpec(change.Want.GetSpec())
	size, node := spec.GetSize(), spec.GetTke().GetNodeConfig()
	request := &createPoolRequest{
		clusterRef:               a.clusterRef(),
		Name:                     change.Ref.NativeName,
		Annotations:              []nameValue{{uidAnnotation, change.Ref.UID}, {idAnnotation, change.Ref.ID}},
		Labels:                   labelsOf(spec),
		Taints:                   taintsOf(spec),
		Tags:                     tagsOf(spec),
		EnableAutoscale:          size.GetMode() == pb.Size_AUTOSCALED,
		DeletionProtection:       spec.GetDeletionProtection(),
		InstanceAdvancedSettings: nodeSettings{UserScript: scriptOf(spec), DataDisks: mountsOf(spec)},
	}
	request.NodePoolOs, request.OsCustomizeType = osOf(spec)
	if args := node.GetKubeletArgs(); len(args) > 0 {
		request.InstanceAdvancedSettings.ExtraArgs = &extraArgs{args}
	}

	group := groupChanges(spec, []string{"allocation.zonePolicy", "tke.retryPolicy"})
	group.VpcID = change.Catalog.Facts[vpcFact]
	group.MinSize, group.MaxSize, group.DesiredCapacity = size.Min, size.Max, size.Desired
	var err error
	if group.SubnetIDs, err = a.subnetsFor(spec.GetAllocation(), change.Catalog, nil); err != nil {
		return nil, err
	}

	launch := launchChanges(spec, slices.Concat(launchFields, purchaseFields))
	launch.InstanceType = primaryType(spec)
	launch.SecurityGroupIDs = a.cfg.GetSecurityGroups()
	launch.LoginSettings = &loginSettings{KeyIDs: []string{a.cfg.GetLoginKey()}}
	if len(launch.DataDisks) == 0 {
		launch.DataDisks = nil
	}
	if hasDefaultCap(spec.GetAllocation()) {
		price, err := defaultCap(change.Want, change.Catalog)
		if err != nil {
			return nil, err
		}
		launch.InstanceMarketOptions.SpotOptions.MaxPrice = price
		request.Annotations = append(request.Annotations, nameValue{capAnnotation, price})
	}

	groupText, groupErr := json.Marshal(group)
	launchText, launchErr := json.Marshal(launch)
	request.AutoScalingGroupPara, request.LaunchConfigurePara = string(groupText), string(launchText)
	return request, cmp.Or(groupErr, launchErr)
}

// poolChanges returns the request that sets the given fields of a pool, and no others.
func poolChanges(spec *pb.NodePool, changed []string) modifyPoolRequest {
	var request modifyPoolRequest
	for _, field := range changed {
		switch field {
		case "image", "tke.osType":
			// A name without its variant would mean GENERAL.
			name, variant := osOf(spec)
			request.OsName, request.OsCustomizeType = &name, &variant
		case "size.min", "size.max":
			request.MinNodesNum, request.MaxNodesNum = new(spec.GetSize().GetMin()), new(spec.GetSize().GetMax())
		case "size.mode":
			request.EnableAutoscale = new(spec.GetSize().GetMode() == pb.Size_AUTOSCALED)
		case "labels":
			request.Labels = labelsOf(spec)
		case "taints":
			request.Taints = taintsOf(spec)
		case "tags":
			request.Tags = tagsOf(spec)
		case "deletionProtection":
			request.DeletionProtection = new(spec.GetDeletionProtection())
		case "tke.nodeConfig.bootScript":
			request.UserScript = new(scriptOf(spec))
		case "tke.nodeConfig.kubeletArgs":
			request.ExtraArgs = &extraArgs{append([]string{}, spec.GetTke().GetNodeConfig().GetKubeletArgs()...)}
		}
	}
	return request
}

// groupChanges is poolChanges for the group. It leaves out the subnets.
func groupChanges(spec *pb.NodePool, changed []string) groupParams {
	var request groupParams
	for _, field := range changed {
		switch {
		case field == "allocation.zonePolicy":
			request.MultiZoneSubnetPolicy = "PRIORITY"
			if spec.GetAllocation().GetZonePolicy() == pb.Allocation_BALANCED {
				request.MultiZoneSubnetPolicy = "EQUALITY"
			}
		case field == "tke.retryPolicy":
			request.RetryPolicy = spec.GetTke().GetRetryPolicy().String()
		case field == "tke.scalingGroupName":
			request.Name = spec.GetTke().GetScalingGroupName()
		case slices.Contains(purchaseFields, field):
			request.InstanceAllocationPolicy = allocateByLaunchConfig
			if mix := mixOf(spec.GetAllocation()); mix != nil {
				request.InstanceAllocationPolicy, request.SpotMixedAllocationPolicy = allocateMixed, mix
			}
		}
	}
	return request
}

// launchChanges is poolChanges for the launch configuration. The price is empty
// where the cap is ours to supply.
func launchChanges(spec *pb.NodePool, changed []string) launchParams {
	var request launchParams
	boot, policy := spec.GetBootDisk(), "ORIGINAL"
	if boot.GetType() == "" {
		policy = diskTypeAutomatic
	}
	for _, field := range changed {
		if fields.Within(field, "bootDisk") {
			request.SystemDisk = &systemDisk{cmp.Or(boot.GetType(), defaultDiskType), boot.GetSizeGib()}
		}
		switch {
		case field == "bootDisk.type":
			request.DiskTypePolicy = policy
		case field == "tke.nodeConfig.dataDisks":
			request.DiskTypePolicy, request.DataDisks = policy, []dataDisk{}
			for _, d := range spec.GetTke().GetNodeConfig().GetDataDisks() {
				request.DataDisks = append(request.DataDisks, dataDisk{DiskType: d.GetType(), DiskSize: d.GetSizeGib(), DeleteWithInstance: true})
			}
		case slices.Contains(purchaseFields, field):
			request.InstanceChargeType, request.InstanceMarketOptions = billingOf(spec.GetAllocation())
		}
	}
	return request
}

// keepDisks swaps each disk for the like one that is there now, if any. AS
// replaces the list whole, and a disk may have settings that a spec cannot hold.
func keepDisks(disks, current []dataDisk) {
	current = slices.Clone(current)
	for i, d := range disks {
		if j := slices.IndexFunc(current, func(c dataDisk) bool { return c.DiskType == d.DiskType && c.DiskSize == d.DiskSize }); j >= 0 {
			disks[i] = current[j]
			current = slices.Delete(current, j, j+1)
		}
	}
}

// subnetsFor returns the subnets for an allocation's zones: the configured
// ones, but where a group is now in others, as an adopted one may be, those.
// AS balances over subnets, not zones, so a balanced pool gets equally many in each.
func (a *Adapter) subnetsFor(alloc *pb.Allocation, catalog *adapters.Catalog, current []string) ([]string, error) {
	var perZone [][]string
	for _, zone := range alloc.GetZones() {
		ids := strings.Fields(catalog.Facts[subnetsFact(zone)])
		inUse := slices.DeleteFunc(slices.Clone(current), func(id string) bool { return a.zoneOf(id) != zone })
		if slices.ContainsFunc(inUse, func(id string) bool { return !slices.Contains(ids, id) }) {
			ids = inUse
		}
		if len(ids) == 0 {
			return nil, adapters.Errorf(adapters.Invalid, "none of the cluster's configured subnets is in zone %s", zone)
		}
		perZone = append(perZone, ids)
	}
	if alloc.GetZonePolicy() == pb.Allocation_BALANCED && len(perZone) > 0 {
		fewest := len(slices.MinFunc(perZone, func(x, y []string) int { return len(x) - len(y) }))
		for i := range perZone {
			perZone[i] = perZone[i][:fewest]
		}
	}
	return slices.Concat(perZone...), nil
}

// osOf returns what travels in TKE's one OS field, and the variant.
func osOf(spec *pb.NodePool) (os, variant string) {
	if id := spec.GetImage().GetId(); id != "" {
		return id, ""
	}
	return spec.GetImage().GetName(), spec.GetTke().GetOsType().String()
}

func scriptOf(spec *pb.NodePool) string {
	return base64.StdEncoding.EncodeToString([]byte(spec.GetTke().GetNodeConfig().GetBootScript()))
}

func mountsOf(spec *pb.NodePool) []mount {
	var mounts []mount
	for _, d := range spec.GetTke().GetNodeConfig().GetDataDisks() {
		if d.GetMountTarget() != "" {
			mounts = append(mounts, mount{DiskType: d.GetType(), DiskSize: d.GetSizeGib(), FileSystem: d.GetFileSystem(), MountTarget: d.GetMountTarget(), AutoFormatAndMount: true})
		}
	}
	return mounts
}

// These three never return nil: an empty list is how the last entry is removed.

func labelsOf(spec *pb.NodePool) []nameValue {
	labels := []nameValue{}
	for _, name := range slices.Sorted(maps.Keys(spec.GetLabels())) {
		labels = append(labels, nameValue{name, spec.GetLabels()[name]})
	}
	return labels
}

func tagsOf(spec *pb.NodePool) []tag {
	tags := []tag{}
	for _, key := range slices.Sorted(maps.Keys(spec.GetTags())) {
		tags = append(tags, tag{key, spec.GetTags()[key]})
	}
	return tags
}

func taintsOf(spec *pb.NodePool) []taint {
	taints := []taint{}
	for _, t := range spec.GetTaints() {
		taints = append(taints, taint{t.GetKey(), t.GetValue(), adapters.EffectName(t.GetEffect())})
	}
	return taints
}
