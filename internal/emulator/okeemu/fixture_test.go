package okeemu

import (
	"encoding/base64"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/oracle/oci-go-sdk/v65/common"
	oke "github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"
	"github.com/oracle/oci-go-sdk/v65/workrequests"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	delay       = time.Minute
	newestImage = "Oracle-Linux-8.10-2025.11.20-0-OKE-1.34.1-1345"
)

// fixture is an emulator on loopback, with the SDK's clients pointed at it.
type fixture struct {
	*testing.T
	world   *sim.World
	cloud   *Cloud
	oke     oke.ContainerEngineClient
	compute core.ComputeClient
	pools   core.ComputeManagementClient
	work    workrequests.WorkRequestClient
}

func start(t *testing.T) *fixture {
	t.Helper()
	return startWith(t, sim.Options{Delay: delay})
}

func startWith(t *testing.T, opts sim.Options) *fixture {
	t.Helper()
	f := &fixture{T: t, world: sim.NewWorld(opts)}
	f.cloud = New(f.world)
	server := httptest.NewServer(f.cloud)
	t.Cleanup(server.Close)
	user := common.NewRawConfigurationProvider(TenancyID, UserID, Region, Fingerprint, PrivateKeyPEM(), nil)
	f.oke = must(oke.NewContainerEngineClientWithConfigurationProvider(user))
	f.compute = must(core.NewComputeClientWithConfigurationProvider(user))
	f.pools = must(core.NewComputeManagementClientWithConfigurationProvider(user))
	f.work = must(workrequests.NewWorkRequestClientWithConfigurationProvider(user))
	for _, client := range []*common.BaseClient{&f.oke.BaseClient, &f.compute.BaseClient, &f.pools.BaseClient, &f.work.BaseClient} {
		client.Host, client.HTTPClient = server.URL, server.Client()
		client.SetCustomClientConfiguration(common.CustomClientConfiguration{RetryPolicy: new(common.NoRetryPolicy())})
	}
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks an error's "code: message" for the text.
func (f *fixture) refused(err error, status int, text string) {
	f.Helper()
	var e common.ServiceError
	if !errors.As(err, &e) {
		f.Fatalf("got %v, want %d %s", err, status, text)
	}
	if got := e.GetCode() + ": " + e.GetMessage(); e.GetHTTPStatusCode() != status || !strings.Contains(got, text) || e.GetOpcRequestID() == "" {
		f.Errorf("got %d %s (request %q), want %d %s", e.GetHTTPStatusCode(), got, e.GetOpcRequestID(), status, text)
	}
}

func (f *fixture) pass(delays float64) { f.world.Advance(time.Duration(delays * float64(delay))) }

func poolSpec(size int) oke.CreateNodePoolDetails {
	d := oke.CreateNodePoolDetails{
		CompartmentId: new(CompartmentID), ClusterId: new(ClusterID), Name: new("web"), NodeShape: new("VM.Standard.E4.Flex"),
		NodeShapeConfig:   &oke.CreateNodeShapeConfigDetails{Ocpus: new(float32(2)), MemoryInGBs: new(float32(16))},
		NodeSourceDetails: source(seedImage),
		NodeConfigDetails: &oke.CreateNodePoolNodeConfigDetails{Size: &size},
	}
	for _, zone := range Zones() {
		d.NodeConfigDetails.PlacementConfigs = append(d.NodeConfigDetails.PlacementConfigs,
			oke.NodePoolPlacementConfigDetails{AvailabilityDomain: &zone, SubnetId: new(SubnetID)})
	}
	return d
}

func source(name string) oke.NodeSourceDetails {
	return oke.NodeSourceViaImageDetails{ImageId: new(imageID(name))}
}

func userData(text string) map[string]string {
	return map[string]string{"user_data": base64.StdEncoding.EncodeToString([]byte(text))}
}

// create returns the IDs of the pool and of its work request.
func (f *fixture) create(d oke.CreateNodePoolDetails) (pool, work *string) {
	f.Helper()
	r, err := f.oke.CreateNodePool(f.Context(), oke.CreateNodePoolRequest{CreateNodePoolDetails: d})
	f.ok(err)
	return f.workRequest(r.OpcWorkRequestId).Resources[0].Identifier, r.OpcWorkRequestId
}

func (f *fixture) running(d oke.CreateNodePoolDetails) *string {
	f.Helper()
	id, _ := f.create(d)
	f.pass(1)
	return id
}

func (f *fixture) update(id *string, d oke.UpdateNodePoolDetails) error {
	_, err := f.oke.UpdateNodePool(f.Context(), oke.UpdateNodePoolRequest{NodePoolId: id, UpdateNodePoolDetails: d})
	return err
}

func resize(size int) oke.UpdateNodePoolDetails {
	return oke.UpdateNodePoolDetails{NodeConfigDetails: &oke.UpdateNodePoolNodeConfigDetails{Size: &size}}
}

func (f *fixture) get(id *string) oke.GetNodePoolResponse {
	f.Helper()
	r, err := f.oke.GetNodePool(f.Context(), oke.GetNodePoolRequest{NodePoolId: id})
	f.ok(err)
	return r
}

func (f *fixture) workRequest(id *string) oke.WorkRequest {
	f.Helper()
	r, err := f.oke.GetWorkRequest(f.Context(), oke.GetWorkRequestRequest{WorkRequestId: id})
	f.ok(err)
	return r.WorkRequest
}

// states sums up a pool: its state, then each node's error code or state.
func (f *fixture) states(id *string) string {
	f.Helper()
	p := f.get(id)
	text := string(p.LifecycleState) + ":"
	for _, n := range p.Nodes {
		if n.NodeError != nil {
			text += " " + *n.NodeError.Code
		} else {
			text += " " + string(n.LifecycleState)
		}
	}
	return text
}

// vms returns the live VMs of the first pool.
func (f *fixture) vms() []sim.Node { return f.cloud.Pools()[0].Nodes }
