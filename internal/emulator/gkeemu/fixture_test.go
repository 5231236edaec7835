package gkeemu_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	container "cloud.google.com/go/container/apiv1"
	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/oauth2/google"
	"golang.org/x/oauth2/jwt"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/nodepoold/nodepoold/internal/emulator/gkeemu"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

const (
	// delay is so long that only Advance makes work fall due.
	delay = time.Hour

	region     = "projects/" + gkeemu.ProjectID + "/locations/" + gkeemu.Region
	cluster    = region + "/clusters/" + gkeemu.Cluster
	oldCluster = "projects/" + gkeemu.ProjectID + "/locations/" + gkeemu.ZoneA + "/clusters/" + gkeemu.OldCluster
	pool       = cluster + "/nodePools/p"
	zoneA      = "/compute/v1/projects/" + gkeemu.ProjectID + "/zones/" + gkeemu.ZoneA
)

type fixture struct {
	*testing.T
	world *sim.World
	cloud *gkeemu.Cloud
	url   string
	jwt   *jwt.Config
	http  *http.Client
	gke   *container.ClusterManagerClient
}

func start(t *testing.T) *fixture { return startWith(t, sim.Options{Delay: delay}) }

func startWith(t *testing.T, opts sim.Options) *fixture {
	t.Helper()
	f := &fixture{T: t, world: sim.NewWorld(opts)}
	f.cloud = gkeemu.New(f.world)
	server := httptest.NewServer(f.cloud)
	t.Cleanup(server.Close)
	f.url = server.URL
	key, err := gkeemu.ServiceAccountKey(f.url)
	f.check(err)
	f.jwt, err = google.JWTConfigFromJSON(key, "https://www.googleapis.com/auth/cloud-platform")
	f.check(err)
	f.http = f.jwt.Client(t.Context())
	f.gke, err = container.NewClusterManagerRESTClient(t.Context(), option.WithEndpoint(f.url), option.WithHTTPClient(f.http))
	f.check(err)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks the HTTP code of an error, and that its body holds the text.
func (f *fixture) refused(err error, code int, text string) {
	f.Helper()
	e, ok := errors.AsType[*googleapi.Error](err)
	if !ok || e.Code != code || !strings.Contains(e.Body, text) {
		f.Errorf("got %v, want a %d with %q", err, code, text)
	}
}

func parse[M proto.Message](f *fixture, m M, text string) M {
	f.Helper()
	f.check(protojson.Unmarshal([]byte(text), m))
	return m
}

// call sends a raw request and decodes the reply into out, unless that is nil.
func (f *fixture) call(method, path, body string, out any) error {
	f.Helper()
	req, err := http.NewRequestWithContext(f.Context(), method, f.url+path, strings.NewReader(body))
	f.check(err)
	resp, err := f.http.Do(req)
	if err != nil {
		return err
	}
	defer func() { f.check(resp.Body.Close()) }()
	if err := googleapi.CheckResponse(resp); err != nil || out == nil {
		return err
	}
	raw, err := io.ReadAll(resp.Body)
	f.check(err)
	return json.Unmarshal(raw, out)
}

// create starts making the pool "p" from the members of a JSON object.
func (f *fixture) create(members string) (*pb.Operation, error) {
	f.Helper()
	spec := parse(f, &pb.NodePool{}, "{"+members+"}")
	if spec.Name == "" {
		spec.Name = "p"
	}
	return f.gke.CreateNodePool(f.Context(), &pb.CreateNodePoolRequest{Parent: cluster, NodePool: spec})
}

func (f *fixture) update(members string) (*pb.Operation, error) {
	f.Helper()
	return f.gke.UpdateNodePool(f.Context(), parse(f, &pb.UpdateNodePoolRequest{}, `{"name":"`+pool+`",`+members+"}"))
}

func (f *fixture) updateCluster(name, members string) (*pb.Operation, error) {
	f.Helper()
	return f.gke.UpdateCluster(f.Context(), &pb.UpdateClusterRequest{Name: name, Update: parse(f, &pb.ClusterUpdate{}, "{"+members+"}")})
}

// end moves the clock past the operation's end, and returns its last state.
func (f *fixture) end(op *pb.Operation, err error) *pb.Operation {
	f.Helper()
	f.check(err)
	f.world.Advance(100 * delay)
	op, err = f.gke.GetOperation(f.Context(), &pb.GetOperationRequest{Name: region + "/operations/" + op.Name})
	f.check(err)
	f.equal("operation status", op.Status, pb.Operation_DONE)
	return op
}

func (f *fixture) succeed(op *pb.Operation, err error) {
	f.Helper()
	if op = f.end(op, err); op.Error != nil {
		f.Fatalf("the operation failed: %v", op.Error)
	}
}

func (f *fixture) pool() *pb.NodePool {
	f.Helper()
	p, err := f.gke.GetNodePool(f.Context(), &pb.GetNodePoolRequest{Name: pool})
	f.check(err)
	return p
}

func (f *fixture) nodes() []sim.Node { return f.cloud.Pools()[0].Nodes }

// types counts the running VMs by machine type.
func (f *fixture) types() map[string]int {
	counts := map[string]int{}
	for _, n := range f.nodes() {
		counts[n.MachineType]++
	}
	return counts
}

func groupPath(link string) string { return strings.TrimPrefix(link, "https://www.googleapis.com") }

func (f *fixture) targetSize() int {
	f.Helper()
	total := 0
	for _, link := range f.pool().InstanceGroupUrls {
		var group struct{ TargetSize int }
		f.check(f.call(http.MethodGet, groupPath(link), "", &group))
		total += group.TargetSize
	}
	return total
}

type member struct {
	ID, Instance, CurrentAction string
	Version                     struct{ InstanceTemplate string }
	LastAttempt                 struct {
		Errors struct{ Errors []struct{ Code string } }
	}
}

func (f *fixture) members(link string) []member {
	f.Helper()
	var reply struct{ ManagedInstances []member }
	f.check(f.call(http.MethodPost, groupPath(link)+"/listManagedInstances", "", &reply))
	return reply.ManagedInstances
}
