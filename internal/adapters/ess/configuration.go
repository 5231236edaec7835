package ess

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

const (
	// configurationPrefix starts the names of our configurations. No others are collected.
	configurationPrefix = "nodepoold-"
	// defaultDiskSuffix ends the name of one that left the disk's size to ESS,
	// which reports the size that it chose as if it had been asked for.
	defaultDiskSuffix = "-auto"
	unlimitedCredits  = "Unlimited"
)

// defaultDiskTypes are tried in turn. ESS's own default, cloud_efficiency, does
// not suit current instance types, and cloud_essd does not suit old ones.
var defaultDiskTypes = []string{"cloud_essd", "cloud_efficiency"}

// configurationFields are the fields that only a configuration holds.
var configurationFields = []string{"shape", "image", "allocation.maxSpotPrice", "allocation.reservation", "labels", "taints", "bootDisk", "ess.creditMode"}

func (a *Adapter) readConfiguration(spec *pb.NodePool, c *configuration) {
	spec.Shape.MachineTypes = listOrOne(c.InstanceTypes.InstanceType, c.InstanceType)
	if c.ImageID != "" {
		spec.Image = adapters.ImageByID(c.ImageID)
	} else if c.ImageName != "" {
		spec.Image = &pb.ImageSelector{Selector: &pb.ImageSelector_Name{Name: c.ImageName}}
	}
	spec.Allocation.MaxSpotPrice, spec.Allocation.Reservation = a.readSpotPrice(c), readReservation(c)
	spec.Labels, spec.Taints, _ = readTrailer(c.UserData)
	spec.BootDisk = &pb.BootDisk{SizeGib: c.SystemDiskSize, Type: c.diskType()}
	if strings.HasPrefix(c.Name, configurationPrefix) && strings.HasSuffix(c.Name, defaultDiskSuffix) {
		spec.BootDisk.SizeGib = 0
	}
	if c.CreditSpecification == unlimitedCredits && earnsCredits(spec.GetShape().GetMachineTypes()) {
		spec.Ess.CreditMode = pb.EssOptions_UNLIMITED
	}
}

// diskType is empty where there is a choice.
func (c *configuration) diskType() string {
	if types := listOrOne(c.SystemDiskCategories.SystemDiskCategory, c.SystemDiskCategory); len(types) == 1 {
		return types[0]
	}
	return ""
}

// uncopyable names a setting that a copy of the configuration would lose, if any.
func (c *configuration) uncopyable() string {
	weighted := slices.ContainsFunc(c.WeightedCapacities.WeightedCapacity, func(w json.Number) bool { return w != "1" })
	switch {
	case c.PasswordSetted:
		return "a login password"
	case weighted:
		return "weighted instance types"
	case len(c.InstancePatternInfos.InstancePatternInfo) > 0:
		return "instance patterns"
	case len(c.CustomPriorities.CustomPriority) > 0:
		return "custom priorities"
	case len(c.NetworkInterfaces.NetworkInterface) > 0:
		return "network interfaces"
	case cmp.Or(c.ResourcePoolOptions.Strategy, "None") != "None":
		return "a resource pool strategy"
	case c.SecurityOptions.ConfidentialComputingMode != "":
		return "confidential computing"
	case c.SchedulerOptions.PrivateSpace != "":
		return "a managed private space"
	}
	return ""
}

// copy returns the request that would make the configuration again.
func (c *configuration) copy() (*configurationRequest, error) {
	r := &configurationRequest{
		plainSettings:        c.plainSettings,
		SpotPriceLimit:       c.SpotPriceLimit.SpotPriceModel,
		SecurityGroupIDs:     listOrOne(c.SecurityGroupIDs.List, c.SecurityGroupID),
		SystemDiskCategories: c.SystemDiskCategories.SystemDiskCategory,
		SystemDisk: systemDisk{
			Category: c.diskType(), DiskName: c.SystemDiskName, Description: c.SystemDiskDescription,
			PerformanceLevel: c.SystemDiskPerformanceLevel, AutoSnapshotPolicyID: c.SystemDiskSnapshotPolicy,
		},
	}
	r.InternetMaxBandwidthIn = max(r.InternetMaxBandwidthIn, 0)
	for _, read := range c.DataDisks.DataDisk {
		disk := read.dataDisk
		if disk.Categories = read.Categories.Category; len(disk.Categories) > 0 {
			disk.Category = ""
		}
		r.DataDisk = append(r.DataDisk, disk)
	}
	tags := c.tags()
	maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "acs:") })
	if len(tags) == 0 {
		return r, nil
	}
	text, err := json.Marshal(tags)
	r.Tags = string(text)
	return r, err
}

// nextConfiguration lays the wanted spec over a copy of the old configuration,
// so that what a spec cannot say is kept. A new pool's old one is empty.
func (a *Adapter) nextConfiguration(run *adapters.Run, old *configuration) (*configurationRequest, error) {
	r, err := old.copy()
	if err != nil {
		return nil, err
	}
	spec := run.Want.GetSpec()
	r.ScalingConfigurationName, r.ClientToken = configurationName(run), run.Key
	r.InstanceTypes = spec.GetShape().GetMachineTypes()
	r.setImage(spec.GetImage())
	r.setSpot(spec.GetAllocation(), len(run.Changed("allocation.maxSpotPrice")) == 0)
	r.setDisk(spec.GetBootDisk())
	r.setCredits(spec.GetEss().GetCreditMode())
	reservation := spec.GetAllocation().GetReservation()
	r.PrivatePoolMatch, r.PrivatePoolID = matchCriteria[reservation.GetType()], strings.Join(reservation.GetNames(), "")

	// The groups that we made follow the cluster's config.
	made := run.Kind == adapters.Create || run.Live.UID != ""
	if made {
		r.SecurityGroupIDs, r.KeyPairName, r.RAMRoleName = a.cfg.GetSecurityGroups(), a.cfg.GetLoginKey(), a.cfg.GetNodeRole()
	}
	if _, _, ours := readTrailer(old.UserData); ours || run.Kind == adapters.Create || len(run.Changed("labels", "taints")) > 0 {
		r.UserData, err = a.join.userData(run.Ref.ID, spec)
	}
	return r, err
}

func configurationName(run *adapters.Run) string {
	if run.Want.GetSpec().GetBootDisk().GetSizeGib() == 0 {
		return configurationPrefix + run.Key + defaultDiskSuffix
	}
	return configurationPrefix + run.Key
}

func (r *configurationRequest) setImage(image *pb.ImageSelector) {
	if image.GetSelector() == nil {
		return // an adopted group may follow an image family
	}
	if image.GetId() != r.ImageID && r.SecurityEnhancementStrategy == "Active" && strings.HasPrefix(image.GetId(), "m-") {
		r.SecurityEnhancementStrategy = "" // only public images can have it
	}
	r.ImageID, r.ImageName, r.ImageFamily = image.GetId(), image.GetName(), ""
}

// setSpot gives every type the spec's limit, except that with keepLimits a type
// keeps a lower one that it had.
func (r *configurationRequest) setSpot(al *pb.Allocation, keepLimits bool) {
	old := r.SpotPriceLimit
	r.SpotStrategy, r.SpotPriceLimit = marketSpot, nil
	if !hasSpot(al) {
		r.SpotStrategy, r.SpotDuration, r.SpotInterruptionBehavior = noSpot, nil, ""
		return
	}
	if al.GetMaxSpotPrice() == nil {
		return
	}
	r.SpotStrategy = cappedSpot
	for _, machineType := range r.InstanceTypes {
		limit := priceLimit{machineType, json.Number(al.GetMaxSpotPrice().GetAmount())}
		if i := slices.IndexFunc(old, func(l priceLimit) bool { return l.InstanceType == machineType }); keepLimits && i >= 0 {
			limit = old[i]
		}
		r.SpotPriceLimit = append(r.SpotPriceLimit, limit)
	}
}

func (r *configurationRequest) setDisk(disk *pb.BootDisk) {
	if disk.GetType() != r.SystemDisk.Category {
		// These belong to the old disk type.
		r.SystemDisk.PerformanceLevel, r.SystemDiskBursting, r.SystemDiskProvisionedIops = "", false, 0
	}
	r.SystemDisk.Size, r.SystemDisk.Category = disk.GetSizeGib(), disk.GetType()
	if disk.GetType() != "" {
		r.SystemDiskCategories = nil
	} else if len(r.SystemDiskCategories) < 2 {
		r.SystemDiskCategories = defaultDiskTypes
	}
}

func (r *configurationRequest) setCredits(mode pb.EssOptions_CreditMode) {
	switch {
	case !earnsCredits(r.InstanceTypes):
		r.CreditSpecification = ""
	case mode == pb.EssOptions_UNLIMITED:
		r.CreditSpecification = unlimitedCredits
	default:
		r.CreditSpecification = "Standard"
	}
}

// applyConfiguration makes a new configuration, and notes its ID for the step
// that activates it. After a lost reply it is found by name: the client token
// alone would fail if the join token had changed meanwhile.
func (a *Adapter) applyConfiguration(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	scope, done := inGroup{run.Live.NativeID}, adapters.Progress{State: adapters.Done}
	old, currentID := &configuration{}, layoutOf(run.Live).Current
	var all []*configuration
	// A new group that showed no configuration has none to find or to copy.
	if run.Kind != adapters.Create || currentID != "" {
		var err error
		if all, err = a.configurations(ctx, scope); err != nil {
			return adapters.Progress{}, err
		}
	}
	for _, c := range all {
		if c.Name == configurationName(run) {
			run.Memo[memoConfiguration] = c.ID
			return done, nil
		}
		if c.ID == currentID {
			old = c
		}
	}
	if run.Kind != adapters.Create && old.ID == "" {
		return adapters.Progress{}, adapters.Errorf(adapters.Busy, "the group's active scaling configuration changed while it was read")
	}
	request, err := a.nextConfiguration(run, old)
	if err != nil {
		return adapters.Progress{}, err
	}
	var reply configurationID
	if err := a.client.call(ctx, essAPI, createConfiguration, &reply, scope, request); err != nil {
		return adapters.Progress{}, err
	}
	run.Memo[memoConfiguration] = reply.ID
	return done, nil
}

// collectPurpose, followed by its ID, is the purpose of the step that deletes a configuration.
const collectPurpose = "collect the unused configuration "

// applyCollect leaves alone a configuration that has come into use since the plan.
func (a *Adapter) applyCollect(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	id := strings.TrimPrefix(run.Step.GetPurpose(), collectPurpose)
	if slices.Contains(layoutOf(run.Live).Unused, id) {
		err := a.client.call(ctx, essAPI, deleteConfiguration, nil, configurationID{id})
		if err != nil && adapters.ClassOf(err) != adapters.Refused {
			return adapters.Progress{}, err
		}
	}
	return adapters.Progress{State: adapters.Done}, nil
}
