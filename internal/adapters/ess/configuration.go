package ess

import (
	"context"
	"fmt"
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

// scriptFields are the fields that only the user data holds.
var scriptFields = []string{"labels", "taints"}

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

// usesTemplate reports whether a new configuration gets its user data from the cluster's template.
func usesTemplate(change *adapters.Change, origin blueprint) bool {
	// A script that went with its group is lost, and the nodes still have to join.
	scriptGone := change.From != nil && change.From.Live == nil && slices.Contains(origin.withheld, lostScript)
	return origin.OwnScript || scriptGone || origin.writes(change, scriptFields...)
}

// nextConfiguration returns a copy of the origin's configuration with the change
// laid over it. A pool that has no origin starts from the cluster's config.
func (a *Adapter) nextConfiguration(ctx context.Context, run *adapters.Run, known []*configuration) (params, error) {
	origin := originOf(&run.Change)
	if origin.fresh() {
		origin.Launch = params{}
		origin.Launch.setList("SecurityGroupIds", a.cfg.GetSecurityGroups())
		origin.Launch.set("KeyPairName", a.cfg.GetLoginKey())
		origin.Launch.set("RamRoleName", a.cfg.GetNodeRole())
	}
	origin.overlay(&run.Change)
	p := origin.Launch
	p.dropRanksOutside(layoutOf(run.Live).VSwitches)
	p["ScalingConfigurationName"], p["ClientToken"] = configurationName(run), run.Key
	var err error
	switch {
	case usesTemplate(&run.Change, origin):
		p["UserData"], err = a.join.userData(run.Ref.ID, run.Want.GetSpec())
	case !slices.Contains(origin.withheld, lostScript):
	case run.Kind == adapters.Create:
		if known, err = a.configurations(ctx, inGroup{run.From.Live.NativeID}); err == nil {
			p["UserData"], err = scriptOf(run.From.Live, known)
		}
	default:
		p["UserData"], err = scriptOf(run.Live, known)
	}
	return p, err
}

func scriptOf(pool *adapters.Pool, configurations []*configuration) (string, error) {
	for _, c := range configurations {
		if c.ID == layoutOf(pool).Current {
			return c.UserData, nil
		}
	}
	return "", errConfigurationMoved()
}

func errConfigurationMoved() error {
	return adapters.Errorf(adapters.Busy, "the group's active scaling configuration changed while it was read")
}

func configurationName(run *adapters.Run) string {
	if run.Want.GetSpec().GetBootDisk().GetSizeGib() == 0 {
		return configurationPrefix + run.Key + defaultDiskSuffix
	}
	return configurationPrefix + run.Key
}

// launchDigest changes when another configuration becomes a group's current one,
// or a setting of it other than the user data is edited.
func launchDigest(pool *adapters.Pool) string {
	origin := originOf(&adapters.Change{Kind: adapters.Update, Live: pool})
	return digest(fmt.Sprint(layoutOf(pool).Current, origin.Launch, origin.withheld))
}

// applyConfiguration makes a new configuration, and notes its ID for the step
// that activates it. After a lost reply it is found by name: the client token
// alone would fail if the join token had changed meanwhile.
func (a *Adapter) applyConfiguration(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	scope, creates := inGroup{run.Live.NativeID}, run.Kind == adapters.Create
	var all []*configuration
	// A new group that showed no configuration has none to find.
	if !creates || layoutOf(run.Live).Current != "" {
		var err error
		if all, err = a.configurations(ctx, scope); err != nil {
			return adapters.Progress{}, err
		}
		if len(all) == 0 || !creates && originOf(&run.Change).Launch == nil {
			return adapters.Progress{}, errConfigurationMoved()
		}
	}
	for _, c := range all {
		if c.Name == configurationName(run) {
			configurationMemo.Set(run, c.ID)
			return doneIf(true, nil)
		}
	}
	return doneIf(patience.Write(run).Try(func() error {
		request, err := a.nextConfiguration(ctx, run, all)
		if err != nil {
			return err
		}
		if !creates {
			sourceMemo.Set(run, launchDigest(run.Live))
		}
		var reply configurationID
		err = a.client.call(ctx, essAPI, createConfiguration, &reply, scope, request)
		configurationMemo.Set(run, reply.ID)
		return err
	}))
}

// applyCollect deletes one of our configurations that nothing uses, if one is left.
func (a *Adapter) applyCollect(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	unused, collected := without(layoutOf(run.Live).Unused, configurationMemo.Get(run)), collectedMemo.ForStep(run)
	if !collected.Has(run) && len(unused) > 0 {
		collected.Set(run, unused[0])
	}
	if id := collected.Get(run); slices.Contains(unused, id) {
		err := a.client.call(ctx, essAPI, deleteConfiguration, nil, configurationID{id})
		if err != nil && adapters.ClassOf(err) != adapters.Refused {
			return adapters.Progress{}, err
		}
	}
	return doneIf(true, nil)
}
