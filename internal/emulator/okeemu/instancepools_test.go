package okeemu

import (
	"io"
	"strings"
	"testing"

	oke "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"
	"github.com/oracle/oci-go-sdk/v65/workrequests"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

type launchDetails = core.InstanceConfigurationLaunchInstanceDetails

// burstable describes a self-managed node, from what the cluster tells about itself.
func (f *fixture) burstable(clusterID string) *launchDetails {
	f.Helper()
	cl, err := f.oke.GetCluster(f.Context(), oke.GetClusterRequest{ClusterId: &clusterID})
	f.ok(err)
	host, _, _ := strings.Cut(*cl.Endpoints.PrivateEndpoint, ":")
	kubeconfig, err := f.oke.CreateKubeconfig(f.Context(), oke.CreateKubeconfigRequest{ClusterId: &clusterID})
	f.ok(err)
	_, ca, _ := strings.Cut(string(must(io.ReadAll(kubeconfig.Content))), "certificate-authority-data: ")
	f.ok(kubeconfig.Content.Close())
	return &launchDetails{
		CompartmentId: new(CompartmentID), Shape: new("VM.Standard.E3.Flex"),
		ShapeConfig:   &core.InstanceConfigurationLaunchInstanceShapeConfigDetails{Ocpus: new(float32(2)), MemoryInGBs: new(float32(16)), BaselineOcpuUtilization: "BASELINE_1_2"},
		SourceDetails: core.InstanceConfigurationInstanceSourceViaImageDetails{ImageId: new(imageID(newestImage))},
		Metadata:      userData("#!/bin/bash\nbash /etc/oke/oke-install.sh --apiserver-endpoint " + host + " --kubelet-ca-cert " + strings.Fields(ca)[0]),
	}
}

func (f *fixture) configuration(l *launchDetails) (*string, error) {
	r, err := f.pools.CreateInstanceConfiguration(f.Context(), core.CreateInstanceConfigurationRequest{
		CreateInstanceConfiguration: core.CreateInstanceConfigurationDetails{CompartmentId: new(CompartmentID), InstanceDetails: core.ComputeInstanceDetails{LaunchDetails: l}},
	})
	return r.Id, err
}

func (f *fixture) instancePool(l *launchDetails) core.InstancePool {
	f.Helper()
	conf, err := f.configuration(l)
	f.ok(err)
	r, err := f.pools.CreateInstancePool(f.Context(), core.CreateInstancePoolRequest{CreateInstancePoolDetails: core.CreateInstancePoolDetails{
		CompartmentId: new(CompartmentID), InstanceConfigurationId: conf, Size: new(1),
		PlacementConfigurations: []core.CreateInstancePoolPlacementConfigurationDetails{{
			AvailabilityDomain: new(Zone1), PrimaryVnicSubnets: &core.InstancePoolPlacementPrimarySubnet{SubnetId: new(SubnetID)},
		}},
	}})
	f.ok(err)
	return r.InstancePool
}

func (f *fixture) members(id *string) []core.InstanceSummary {
	f.Helper()
	r, err := f.pools.ListInstancePoolInstances(f.Context(), core.ListInstancePoolInstancesRequest{CompartmentId: new(CompartmentID), InstancePoolId: id})
	f.ok(err)
	return r.Items
}

func TestInstancePoolLifecycle(t *testing.T) {
	f := start(t)
	p := f.instancePool(f.burstable(ClusterID))
	f.equal("state", p.LifecycleState, core.InstancePoolLifecycleStateProvisioning)
	f.pass(1)
	grown, err := f.pools.UpdateInstancePool(t.Context(), core.UpdateInstancePoolRequest{InstancePoolId: p.Id, UpdateInstancePoolDetails: core.UpdateInstancePoolDetails{Size: new(2)}})
	f.ok(err)
	f.equal("state", grown.LifecycleState, core.InstancePoolLifecycleStateScaling)
	f.pass(1)
	added := f.members(p.Id)[0]
	f.equal("instance state", *added.State, "Running")
	want := sim.Node{ID: *added.Id, MachineType: "VM.Standard.E3.Flex", VCPUs: 4, MemoryGiB: 16, Image: newestImage, Zone: Zone1, Baseline: "BASELINE_1_2"}
	f.equal("added VM", f.vms()[1], want)

	_, err = f.pools.DetachInstancePoolInstance(t.Context(), core.DetachInstancePoolInstanceRequest{
		InstancePoolId: p.Id, DetachInstancePoolInstanceDetails: core.DetachInstancePoolInstanceDetails{InstanceId: added.Id},
	})
	f.ok(err)
	f.pass(1)
	f.equal("members", len(f.members(p.Id)), 1)

	deleteConfiguration := core.DeleteInstanceConfigurationRequest{InstanceConfigurationId: p.InstanceConfigurationId}
	_, err = f.pools.TerminateInstancePool(t.Context(), core.TerminateInstancePoolRequest{InstancePoolId: p.Id})
	f.ok(err)
	_, err = f.pools.DeleteInstanceConfiguration(t.Context(), deleteConfiguration)
	f.refused(err, 409, "in use")
	f.pass(1)
	_, err = f.pools.DeleteInstanceConfiguration(t.Context(), deleteConfiguration)
	f.ok(err)
	f.equal("left behind", f.cloud.Pools(), []sim.Pool{{Cloud: "oke", ID: DetachedPoolID, Name: "detached instances", Nodes: []sim.Node{want}}})

	_, err = f.compute.TerminateInstance(t.Context(), core.TerminateInstanceRequest{InstanceId: added.Id})
	f.ok(err)
	f.pass(1)
	f.equal("pools", f.cloud.Pools(), []sim.Pool{})
}

func TestBurstableIsValidated(t *testing.T) {
	f := start(t)
	for want, change := range map[string]func(*launchDetails){
		"does not support burstable": func(l *launchDetails) { l.Shape = new("VM.Optimized3.Flex") },
		"capacity reservation":       func(l *launchDetails) { l.CapacityReservationId = new(ReservationID) },
		"paravirtualized": func(l *launchDetails) {
			l.LaunchOptions = &core.InstanceConfigurationLaunchOptions{NetworkType: "VFIO"}
		},
		"preemptible": func(l *launchDetails) {
			l.PreemptibleInstanceConfig = &core.PreemptibleInstanceConfigDetails{PreemptionAction: core.TerminatePreemptionAction{}}
		},
	} {
		l := f.burstable(ClusterID)
		change(l)
		_, err := f.configuration(l)
		f.refused(err, 400, want)
	}
}

func TestRunningIsNotJoined(t *testing.T) {
	for name, clusterID := range map[string]string{"basic cluster": BasicClusterID, "no pod subnets": NativeClusterID} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			p := f.instancePool(f.burstable(clusterID))
			f.pass(5)
			f.equal("instance state", *f.members(p.Id)[0].State, "Running")
			f.equal("booted VMs", f.vms(), []sim.Node{})
		})
	}
}

func TestInstancePoolStockOut(t *testing.T) {
	f := start(t)
	f.ok(f.world.AddFault(sim.Fault{Kind: sim.StockOut}))
	p := f.instancePool(f.burstable(ClusterID))
	f.pass(0.5)
	list, err := f.work.ListWorkRequests(t.Context(), workrequests.ListWorkRequestsRequest{CompartmentId: new(CompartmentID), ResourceId: p.Id})
	f.ok(err)
	w := list.Items[0]
	errs, err := f.work.ListWorkRequestErrors(t.Context(), workrequests.ListWorkRequestErrorsRequest{WorkRequestId: w.Id})
	f.ok(err)
	f.equal("work", []any{*w.OperationType, string(w.Status), strings.Contains(*errs.Items[0].Message, "OutOfCapacity")}, []any{"LaunchInstancesInPool", "IN_PROGRESS", true})
	f.equal("members", len(f.members(p.Id)), 0)

	f.world.ClearFaults()
	f.pass(2)
	ended, err := f.work.GetWorkRequest(t.Context(), workrequests.GetWorkRequestRequest{WorkRequestId: w.Id})
	f.ok(err)
	f.equal("work", ended.Status, workrequests.WorkRequestStatusFailed)
	f.equal("VMs", len(f.vms()), 1)
}
