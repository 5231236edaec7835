package daemon_test

import (
	"context"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters/adaptertest"
	"github.com/nodepoold/nodepoold/internal/config/configpb"
	"github.com/nodepoold/nodepoold/internal/daemon"
	"github.com/nodepoold/nodepoold/internal/emulator/sim"
	"github.com/nodepoold/nodepoold/internal/problem"
	"github.com/nodepoold/nodepoold/internal/store"
	"github.com/nodepoold/nodepoold/internal/store/pgtest"
)

const (
	small     = adaptertest.Small
	protected = `{"deletionProtection": true}`
)

// rig is a service whose config has the first of a cloud's two clusters. Each has a
// pool of another tool's, by the same name.
type rig struct {
	*adaptertest.Harness
	first, second *configpb.Cluster
}

func start(t *testing.T, provider, databaseURL string) *rig {
	t.Helper()
	r := &rig{}
	r.Harness = adaptertest.Start(t, provider, adaptertest.Options{
		Clusters: 2, ForeignPools: 1,
		Config: func(c *configpb.Config) { r.first, r.second, c.Clusters = c.Clusters[0], c.Clusters[1], c.Clusters[:1] },
		Daemon: func(o *daemon.Options) { o.DatabaseURL = databaseURL },
	})
	return r
}

func eachCloud(t *testing.T, run func(*testing.T, *rig)) {
	t.Parallel()
	for _, provider := range configpb.ProviderNames() {
		t.Run(provider, func(t *testing.T) {
			adaptertest.Simulate(t, func(t *testing.T) { run(t, start(t, provider, "")) })
		})
	}
}

func named(name string, cluster *configpb.Cluster) *configpb.Cluster {
	cluster = proto.CloneOf(cluster)
	cluster.Name = name
	return cluster
}

func (r *rig) config(clusters ...*configpb.Cluster) *configpb.Config {
	config := proto.CloneOf(r.Start.Config)
	config.Clusters = clusters
	return config
}

// reload and restart leave the helpers acting on the first of the clusters.
func (r *rig) reload(clusters ...*configpb.Cluster) {
	r.T.Helper()
	r.Start.Config, r.Cluster = r.config(clusters...), "clusters/"+clusters[0].GetName()
	must(r.T, r.Daemon.Reload(r.T.Context(), r.Start.Config))
}

func (r *rig) restart(clusters ...*configpb.Cluster) {
	r.T.Helper()
	r.Start.Config, r.Cluster = r.config(clusters...), "clusters/"+clusters[0].GetName()
	r.Restart()
}

// refused wants a config refused at reload and at start, and the old one to go on.
func (r *rig) refused(mention string, clusters ...*configpb.Cluster) {
	r.T.Helper()
	before, bad := r.Daemon.Service.Clusters(), r.Start
	bad.Config = r.config(clusters...)
	wantMention(r.T, r.Daemon.Reload(r.T.Context(), bad.Config), mention)
	if r.Daemon.Service.Clusters() != before {
		r.T.Error("a refused reload changed the clusters")
	}
	must(r.T, r.Sync())
	r.Stop()
	d, err := daemon.Start(r.T.Context(), bad)
	if err == nil {
		must(r.T, d.Stop(r.T.Context()))
	}
	wantMention(r.T, err, mention)
	r.Restart()
}

// adopt takes over the cluster's one pool, and returns its ID.
func (r *rig) adopt() string {
	r.T.Helper()
	name := r.List()[0].GetName()
	r.Do(&pb.AdoptNodePoolRequest{Name: name})
	return path.Base(name)
}

// stored returns the names of all records, also of clusters that the config lacks.
func (r *rig) stored() (names []string) {
	r.T.Helper()
	pools, err := r.Daemon.Service.Store.Pools(r.T.Context())
	must(r.T, err)
	for _, pool := range pools {
		names = append(names, pool.GetSpec().GetName())
	}
	slices.Sort(names)
	return names
}

func TestANameCannotBePointedAtAnotherCluster(t *testing.T) {
	eachCloud(t, func(t *testing.T, r *rig) {
		id, name := r.adopt(), r.first.GetName()
		r.refused("give the other cluster a name of its own", named(name, r.second))
		r.refused("in one step", named(name, r.second), named("moved", r.first))
		r.Settled(id)

		// It is remembered while the name is out of the config, too.
		r.restart(r.second)
		r.refused("the managed pool "+id, named(name, r.second))
		r.restart(r.first)
		r.Settled(id)

		// The way out that the error gives.
		r.reload(named("moved", r.first))
		r.reload(named(name, r.second), named("moved", r.first))
		must(t, r.Sync())
		if pools := r.List(); len(pools) != 1 || pools[0].GetStatus().GetManaged() {
			t.Errorf("the name's new cluster shows %v, want one pool that is not managed", pools)
		}
		r.Cluster = "clusters/moved"
		r.Settled(id)
	})
}

func TestTwoNamesForOneClusterAreRefused(t *testing.T) {
	eachCloud(t, func(_ *testing.T, r *rig) { r.refused("and twin are both", r.first, named("twin", r.first)) })
}

func TestAnAliasIsNoOtherCluster(t *testing.T) {
	t.Parallel()
	r := start(t, "gke", "")
	twin := named("twin", r.first)
	twin.GetGke().Endpoint = strings.Replace(twin.GetGke().GetEndpoint(), "127.0.0.1", "localhost", 1)
	r.refused("are both", r.first, twin)
	twin.GetGke().Project = "123456789012"
	r.refused("write the project's ID", r.first, twin)
}

func TestAGroupOnSharedVSwitchesHasOneOwner(t *testing.T) {
	t.Parallel()
	r := start(t, "ess", "")
	id, neighbour := r.adopt(), named("neighbour", r.first)
	neighbour.GetEss().ClusterId = "neighbour"
	r.reload(neighbour, r.first)
	must(t, r.Sync())
	r.Refused(&pb.AdoptNodePoolRequest{Name: r.Name(id)}, problem.AlreadyExists, "another cluster")
}

func TestANameWithNoManagedPoolsMayBeReused(t *testing.T) {
	t.Parallel()
	r := start(t, "tke", "")
	nativeID := func() string { return r.List()[0].GetStatus().GetNativeId() }
	a, b, ofFirst := r.first.GetName(), r.second.GetName(), nativeID()
	r.reload(named(a, r.second))
	must(t, r.Sync())
	ofSecond := nativeID()
	if len(r.List()) != 1 || ofSecond == ofFirst {
		t.Fatalf("the old cluster's pool still shows: %v", r.List())
	}
	r.reload(named(b, r.first), named(a, r.second))
	must(t, r.Sync())
	r.restart(named(b, r.second), named(a, r.first))
	if got := nativeID(); got != ofSecond {
		t.Errorf("after a swap %s shows %s, want %s", b, got, ofSecond)
	}
}

func TestPoolsFollowARename(t *testing.T) {
	eachCloud(t, func(t *testing.T, r *rig) {
		r.Create("safe", small, protected)
		r.Create("busy", small)
		before, count := r.Get("safe"), len(r.stored())
		r.Fault(sim.Fault{Kind: sim.Busy})
		resize := &pb.ResizeNodePoolRequest{Name: r.Name("busy"), Desired: new(int32(6)), RequestId: "resize"}
		op := r.Begin(resize)

		r.restart(named("between", r.first))
		r.reload(named("prod", r.first))
		r.Emulator.ClearFaults()
		must(t, r.Finish(op))
		if target, vms := r.Metadata(op).GetTarget(), len(r.VMs("busy")); target != r.Name("busy") || vms != 6 {
			t.Errorf("the resize ended on %s with %d VMs", target, vms)
		}
		if retry := r.Begin(resize); retry.GetName() != op.GetName() {
			t.Errorf("a retry made %s", retry.GetName())
		}
		history, err := r.Operations.ListOperations(t.Context(), &longrunningpb.ListOperationsRequest{Filter: `target = "` + r.Name("safe") + `"`})
		must(t, err)
		if len(history.GetOperations()) != 1 {
			t.Errorf("the pool's history is %v", history)
		}

		must(t, r.Sync())
		if after := r.Settled("safe"); after.GetUid() != before.GetUid() || after.GetEtag() != before.GetEtag() {
			t.Errorf("got %v, was %v", after, before)
		}
		if p := r.Plan("safe", small, protected); p.GetSpecChanged() || len(p.GetSteps()) > 0 {
			t.Errorf("the same spec plans %v", p)
		}
		r.Refused(&pb.DeleteNodePoolRequest{Name: r.Name("safe"), AllowDisruption: true}, problem.DeletionProtected)
		if names := r.stored(); len(names) != count || slices.ContainsFunc(names, func(n string) bool { return !strings.HasPrefix(n, "clusters/prod/") }) {
			t.Errorf("the store has %v, want %d pools of prod", names, count)
		}
	})
}

func TestWatchersSeeARename(t *testing.T) {
	t.Parallel()
	r := start(t, "ess", "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watch := func(token string) (changes []string, next string) {
		stream, err := r.API.WatchNodePools(ctx, &pb.WatchNodePoolsRequest{Parent: "clusters/-", ResumeToken: token})
		must(t, err)
		for {
			event, err := stream.Recv()
			must(t, err)
			if event.GetType() == pb.WatchNodePoolsResponse_CURRENT {
				return changes, event.GetResumeToken()
			}
			changes = append(changes, event.GetType().String()+" "+event.GetNodePool().GetName())
		}
	}
	id := r.adopt()
	want := []string{"REMOVED " + r.Name(id), "CHANGED clusters/prod/nodePools/" + id}
	_, token := watch("")
	r.reload(named("prod", r.first))
	if got, _ := watch(token); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAReplicaWithTheOldConfigLeavesTheClusterAlone(t *testing.T) {
	t.Parallel()
	r := start(t, "gke", pgtest.Start(t).Database())
	r.Create("safe", small, protected)
	old := *r.Harness
	old.Daemon = nil
	old.Restart()
	t.Cleanup(old.Stop)
	leftAlone := func(mention string) {
		t.Helper()
		want := r.stored()
		old.WantError(old.Sync(), problem.CloudUnavailable, mention)
		for _, req := range []proto.Message{
			old.CreateRequest("fresh", small),
			&pb.AdoptNodePoolRequest{Name: old.Name("safe")},
			&pb.DeleteNodePoolRequest{Name: old.Name("safe"), AllowDisruption: true},
		} {
			if _, err := old.Send(req); err == nil {
				t.Errorf("the old replica accepted %v", req)
			}
		}
		if got := r.stored(); !slices.Equal(got, want) {
			t.Errorf("the store has %v, want %v", got, want)
		}
	}

	r.reload(named("prod", r.first))
	leftAlone("renamed to clusters/prod")
	if stale := old.Daemon.Service.Inventory.Stale(old.Cluster); !strings.Contains(stale.GetMessage(), "renamed to clusters/prod") {
		t.Errorf("the old replica says %v of the cluster", stale)
	}

	renames, err := store.Inspect(t.Context(), "", r.Start.DatabaseURL, old.Daemon.Service.Clusters().Identities())
	must(t, err)
	if want := []store.Rename{{From: r.Cluster, To: old.Cluster}}; !slices.Equal(renames, want) {
		t.Errorf("a check of the old config finds %v, want %v", renames, want)
	}

	// Now the old name means another cluster.
	r.reload(named(r.first.GetName(), r.second), named("prod", r.first))
	must(t, r.Sync())
	leftAlone("renamed to clusters/prod")

	// The old replica would make this pool in the cluster that it means by the name.
	r.Fault(sim.Fault{Kind: sim.Busy})
	op := r.Begin(r.CreateRequest("new", small))
	old.Emulator.ClearCalls()
	_, err = old.Daemon.Service.Engine.Turn(t.Context(), path.Base(op.GetName()), time.Now())
	old.WantError(err, problem.CloudUnavailable, "old config")
	for _, call := range old.Emulator.Calls() {
		if strings.Contains(string(call.Request), "/clusters/"+r.first.GetGke().GetClusterId()+"/nodePools/new") {
			t.Errorf("the old replica called %s in its own cluster", call.Action)
		}
	}
	r.Emulator.ClearFaults()
	must(t, r.Finish(op))
	r.Settled("new")
}

func wantMention(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want an error that says %q", err, mention)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
