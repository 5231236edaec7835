package tke

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

const bootScriptField = "tke.nodeConfig.bootScript"

func (a *Adapter) create(ctx context.Context, run *adapters.Run) (adapters.Progress, error) {
	write := patience.Write(run)
	switch live := run.Live; {
	case live == nil && write.Accepted():
		return working, write.Look("the pool")
	case live == nil:
	case live.Phase == adapters.Deleting:
		return working, adapters.Errorf(adapters.Refused, "node pool %s was deleted while it was being made", live.NativeID)
	case live.Phase == adapters.Settled:
		return adapters.Progress{State: adapters.Done, NativeID: live.NativeID}, nil
	default:
		// From here on, a read that misses the pool must not lead to a second one.
		write.Accept()
		return adapters.Progress{NativeID: live.NativeID}, nil
	}
	request, err := a.createRequest(ctx, run)
	if err != nil {
		return working, err
	}
	var out poolRef
	if err := a.client.call(ctx, tkeAPI, createPool, request, &out); err != nil {
		return working, err
	}
	write.Accept()
	return adapters.Progress{NativeID: out.NodePoolID}, nil
}

// isCopy reports whether a change makes a copy of a pool whose settings are known.
func isCopy(change *adapters.Change) bool { return change.From != nil && change.From.Blueprint != nil }

// createRequest lays the changed fields over the settings to start from: the
// origin's for a copy, and otherwise the config's, with every field changed.
func (a *Adapter) createRequest(ctx context.Context, run *adapters.Run) (document, error) {
	want := run.Want.GetSpec()
	notes, err := a.claimGroupName(ctx, run, want.GetTke().GetScalingGroupName())
	if err != nil {
		return nil, err
	}
	notes = append(notes, nameValue{uidAnnotation, run.Ref.UID}, nameValue{idAnnotation, run.Ref.ID})
	d := draft{spec: emptySpec(want), settings: settings{}, changed: slices.Concat(poolFields, groupFields, launchFields, purchaseFields)}
	if isCopy(&run.Change) {
		d.origin, d.changed = run.From.Blueprint.GetSpec(), run.Fields
		if d.settings, err = a.originSettings(ctx, run.From); err != nil {
			return nil, err
		}
	}

	group, err := a.groupPara(d, run.Catalog)
	if err != nil {
		return nil, err
	}
	launch := a.launchPara(d)
	if hasDefaultCap(d.spec.GetAllocation()) {
		price, err := defaultCap(run.Want, run.Catalog)
		if err != nil {
			return nil, err
		}
		objectAt(objectAt(launch, "InstanceMarketOptions"), "SpotOptions")["MaxPrice"] = price
		notes = append(notes, nameValue{capAnnotation, price})
	}
	groupText, groupErr := json.Marshal(group)
	launchText, launchErr := json.Marshal(launch)

	request := d.poolPara()
	annotations := objectsAt(request, "Annotations")
	for _, note := range notes {
		annotations = append(annotations, asDocument(note))
	}
	return overlaid(request, document{
		"ClusterId": a.cfg.GetClusterId(), "Name": run.Ref.NativeName, "Annotations": asList(annotations),
		"AutoScalingGroupPara": string(groupText), "LaunchConfigurePara": string(launchText),
	}), cmp.Or(groupErr, launchErr)
}

// originSettings returns a blueprint's settings and, while the origin exists,
// those that only the cloud may hold.
func (a *Adapter) originSettings(ctx context.Context, from *adapters.Origin) (settings, error) {
	s, err := settingsOf(from.Blueprint)
	if err != nil || from.Live == nil {
		return s, err
	}
	v, err := a.viewWithNodes(ctx, from.Live.Ref)
	if adapters.ClassOf(err) == adapters.NotFound {
		// Going on could lose what the plan promised to copy.
		return nil, adapters.Errorf(adapters.Busy, "node pool %s, which was to be copied, has just gone", from.Live.NativeID)
	} else if err != nil {
		return nil, err
	}
	now := v.settings()
	for _, path := range from.Blueprint.GetWithheld() {
		part, name, _ := strings.Cut(path, ".")
		if now[part] == nil {
			return nil, v.lostPart()
		}
		move(now[part], name, s[part], name)
	}
	// These two are sent with a pool, but read back only from its nodes.
	if m, ok := v.newestNode(); ok {
		if m.InstanceAdvancedSettings != nil && m.InstanceAdvancedSettings.MountTarget != "" {
			s[poolPart]["MountTarget"] = m.InstanceAdvancedSettings.MountTarget
		}
		if vm := v.vms[m.InstanceID]; vm != nil && !isZero(vm.Metadata) {
			s[launchPart]["Metadata"] = vm.Metadata
		}
	}
	return s, nil
}

// draft is a pool that is about to be made.
type draft struct {
	spec *pb.NodePool
	// settings are those to start from, origin is their modelled part, and changed
	// is where spec departs from that. A pool that copies none has only changed.
	settings settings
	origin   *pb.NodePool
	changed  []string
}

func (d draft) changes(paths ...string) bool { return len(among(d.changed, paths...)) > 0 }

// poolPara returns the members of the create that are TKE's own. It describes a
// pool in one form, and takes it in another.
func (d draft) poolPara() document {
	pool := overlaid(d.settings[poolPart], asDocument(poolChanges(d.spec, among(d.changed, "labels", "taints", "tags", "tke.nodeConfig.kubeletArgs"))))
	pool = omitting(pool, "ClusterId NodePoolId ImageId DeletionProtection")
	pool["NodePoolOs"], pool["OsCustomizeType"] = osOf(d.spec)
	if d.changes(bootScriptField) || textAt(pool, "UserScript") == "" {
		pool["UserScript"] = scriptOf(d.spec)
	}
	if d.changes("tke.nodeConfig.dataDisks") {
		pool["DataDisks"] = asList(changeMounts(objectsAt(pool, "DataDisks"), mountsOf(d.origin), mountsOf(d.spec)))
	}
	for _, name := range []string{"UserScript", "PreStartUserScript"} {
		pool[name] = encodeScript(textAt(pool, name))
	}
	if args := objectAt(pool, "ExtraArgs"); args != nil {
		args["Kubelet"] = asDocument(extraArgs{append([]string{}, d.spec.GetTke().GetNodeConfig().GetKubeletArgs()...)})["Kubelet"]
	}
	runtime := objectAt(pool, "RuntimeConfig")
	move(runtime, "RuntimeType", pool, "ContainerRuntime")
	move(runtime, "RuntimeVersion", pool, "RuntimeVersion")
	maps.DeleteFunc(pool, func(_ string, value any) bool { return isZero(value) })

	advanced := document{}
	move(pool, "DesiredPodNum", advanced, "DesiredPodNumber")
	for name := range strings.FieldsSeq("UserScript PreStartUserScript ExtraArgs GPUArgs DockerGraphPath DataDisks MountTarget Unschedulable") {
		move(pool, name, advanced, name)
	}
	return overlaid(pool, document{
		"InstanceAdvancedSettings": advanced, "OsCustomizeType": textAt(pool, "OsCustomizeType"),
		"EnableAutoscale": d.spec.GetSize().GetMode() == pb.Size_AUTOSCALED, "DeletionProtection": d.spec.GetDeletionProtection(),
	})
}

// encodeScript takes a script in either of the forms that TKE returns it in.
func encodeScript(text string) string {
	if _, err := base64.StdEncoding.DecodeString(text); err == nil {
		return text
	}
	return base64.StdEncoding.EncodeToString([]byte(text))
}

// groupPara returns the body of AS's CreateAutoScalingGroup. A spot mix is left
// to a later step.
func (a *Adapter) groupPara(d draft, catalog *adapters.Catalog) (document, error) {
	group := omitting(d.settings[groupPart], "InstanceAllocationPolicy SpotMixedAllocationPolicy")
	for read, written := range map[string]string{
		"SubnetIdSet": "SubnetIds", "ZoneSet": "Zones", "TerminationPolicySet": "TerminationPolicies",
		"LoadBalancerIdSet": "LoadBalancerIds", "ForwardLoadBalancerSet": "ForwardLoadBalancers",
	} {
		move(group, read, group, written)
	}
	changes, size := groupChanges(d.spec, among(d.changed, "allocation.zonePolicy", "tke.retryPolicy")), d.spec.GetSize()
	changes.VpcID = cmp.Or(textAt(group, "VpcId"), catalog.Facts[vpcFact])
	changes.MinSize, changes.MaxSize, changes.DesiredCapacity = new(size.GetMin()), new(size.GetMax()), new(size.GetDesired())
	if d.changes("allocation.zones", "allocation.zonePolicy") {
		var current []string
		subnets, _ := group["SubnetIds"].([]any)
		for _, item := range subnets {
			id, _ := item.(string)
			current = append(current, id)
		}
		var err error
		if changes.SubnetIDs, err = a.moveSubnets(current, d.origin.GetAllocation(), d.spec.GetAllocation(), catalog); err != nil {
			return nil, err
		}
		// Zones are for groups outside a VPC, and would contradict the subnets.
		delete(group, "Zones")
	}
	return withoutBlanks(overlaid(group, asDocument(changes))), nil
}

// launchPara returns the body of AS's CreateLaunchConfiguration. TKE supplies the image.
func (a *Adapter) launchPara(d draft) document {
	base := omitting(d.settings[launchPart], "ImageId ImageFamily")
	changed := among(d.changed, slices.Concat(launchFields, purchaseFields)...)
	if isSpotPaid(d.spec.GetAllocation()) {
		changed = append(changed, "allocation.capacityType")
	}
	launch := overlaid(base, launchRequest(d.spec, changed, base))
	launch["InstanceType"] = primaryType(d.spec)
	defaults := asDocument(launchParams{SecurityGroupIDs: a.cfg.GetSecurityGroups(), LoginSettings: &loginSettings{KeyIDs: []string{a.cfg.GetLoginKey()}}})
	for name, value := range defaults {
		if isZero(launch[name]) {
			launch[name] = value
		}
	}
	// AS describes these even where they do not apply, and then refuses them.
	for name, applies := range map[string]bool{
		"InstanceChargePrepaid": textAt(launch, "InstanceChargeType") == chargeMonthly,
		"InstanceMarketOptions": textAt(launch, "InstanceChargeType") == chargeSpot,
		"HostNameSettings":      textAt(objectAt(launch, "HostNameSettings"), "HostName") != "",
		"InstanceNameSettings":  textAt(objectAt(launch, "InstanceNameSettings"), "InstanceName") != "",
	} {
		if !applies {
			delete(launch, name)
		}
	}
	return withoutBlanks(launch)
}

// withoutBlanks drops the empty texts and lists that AS returns for "not set" and
// would take for values. An empty delimiter or tag value is a value.
func withoutBlanks(doc document) document {
	prune(doc, func(name string, value any) bool {
		list, isList := value.([]any)
		return (isList && len(list) == 0) || (value == "" && name != "Value" && !strings.HasSuffix(name, "Delimiter"))
	})
	return doc
}
